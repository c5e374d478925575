// Holds real AI SDK chats and AG-UI agents, and does with them what each line of input says.

import { createInterface } from "node:readline";
import { setTimeout as pause } from "node:timers/promises";

import { HttpAgent } from "@ag-ui/client";
import * as ai7 from "ai";
import * as ai6 from "ai6";

/** What `useChat` does, with a plain object in place of React's state. */
function aiSdkChat(ai, { url, headers, id, messages = [], automatic = true, onlyLatest = false }) {
  let requests = 0;
  const state = {
    status: "ready",
    messages,
    pushMessage: (message) => (state.messages = [...state.messages, structuredClone(message)]),
    popMessage: () => (state.messages = state.messages.slice(0, -1)),
    replaceMessage: (index, message) => (state.messages = state.messages.with(index, structuredClone(message))),
    snapshot: (value) => structuredClone(value),
  };
  const transport = new ai.DefaultChatTransport({
    api: url,
    headers,
    fetch: (...given) => ((requests += 1), fetch(...given)),
    prepareSendMessagesRequest: onlyLatest ? ({ id, messages }) => ({ body: { id, message: messages.at(-1) } }) : undefined,
  });
  const sendAutomaticallyWhen = automatic ? ai.lastAssistantMessageIsCompleteWithApprovalResponses : undefined;
  const chat = new (class extends ai.AbstractChat {})({ id, state, transport, sendAutomaticallyWhen });
  return {
    client: chat,
    // A decision is posted after its method has returned.
    async idle() {
      do await pause(5);
      while (["submitted", "streaming"].includes(chat.status));
    },
    state: () => ({ messages: chat.messages, status: chat.status, error: chat.error?.message, requests }),
  };
}

function agUiAgent({ url, headers, id, messages = [] }) {
  const agent = new HttpAgent({ url, headers, threadId: id, initialMessages: messages });
  let events = [];
  agent.subscribe({
    onRunInitialized: () => void (events = []),
    onEvent: ({ event }) => void events.push(event),
  });
  return {
    client: agent,
    idle() {},
    state: () => ({ messages: agent.messages, interrupts: agent.pendingInterrupts, events }),
  };
}

const makers = {
  ai6: (options) => aiSdkChat(ai6, options),
  ai7: (options) => aiSdkChat(ai7, options),
  "ag-ui": agUiAgent,
};
const opened = new Map();

async function obey({ name, open, method, args, wait }) {
  if (open) opened.set(name, makers[open.kind](open));
  const held = opened.get(name);
  if (method) {
    held.thrown = undefined;
    held.running = (async () => held.client[method](...args))().catch((error) => (held.thrown = error.message));
  }
  if (wait) {
    await held.running;
    await held.idle();
  }
  return { ...held.state(), thrown: held.thrown };
}

// A client warns of what it had to repair or drop, and that is a fault of the server.
let warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));
console.log = console.error;

for await (const line of createInterface({ input: process.stdin })) {
  const state = await obey(JSON.parse(line));
  process.stdout.write(`${JSON.stringify({ ...state, warnings })}\n`);
  warnings = [];
}
process.exit();
