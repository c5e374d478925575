// The chat box. Its text is kept until the server has confirmed it.

import { submitOnEnter, touchOnly } from "../../agentserve/chat/dom.js";
import { Outbox } from "../../agentserve/chat/outbox.js";
import { api } from "../api.js";
import { attachStored, attachments, hasAttachments, removeAttachments, setUpAttachments } from "./attachments.js";
import { isCommand, runCommand, setUpCommands } from "./commands.js";
import { scrollToEnd } from "../session/live.js";
import { draftOf, storage } from "../storage.js";
import { sendAs, setUpSendAs } from "./send_as.js";
import { byId, page, sessionUrl } from "../page.js";

const sessionStatus = () => byId("session-status")?.dataset.status ?? "idle";

export function setUpComposer(form) {
  const { message: box, send, stop, interrupt, dryRun, pinned, asOf } = form.elements;
  const draft = draftOf(page.session);
  // Apart from the draft, because they outlast the text and hold for the next session too.
  const settings = storage("settings");
  const outbox = new Outbox(api, storage("unconfirmed", page.session));
  const greeting = box.placeholder;
  const complain = (error) => (byId("composer-error").textContent = error.message);
  let sending = false;
  let saved = true;
  let settingsSaved = true;

  function draw() {
    const busy = !["idle", "question"].includes(sessionStatus());
    const action = { idle: "Send", question: "Answer" }[sessionStatus()] ?? "Queue";
    send.firstElementChild.textContent = isCommand(box.value) ? "Run" : action;
    send.disabled = sending || !(box.value.trim() || hasAttachments());
    stop.hidden = sessionStatus() === "idle";
    interrupt.hidden = !busy || send.disabled || isCommand(box.value);
    box.placeholder = { Send: greeting, Answer: "Answer the question" }[action] ?? "Queue a follow-up";
    if (asOf) asOf.disabled = !pinned.checked;
    box.style.height = "auto";
    box.style.height = `${box.scrollHeight}px`;
  }

  function save() {
    saved = true;
    if (box.value) saved = draft.write({ text: box.value });
    else draft.clear();
    draw();
  }

  function saveSettings() {
    settingsSaved = settings.write({ dryRun: dryRun.checked, pinned: pinned.checked, asOf: asOf.value });
  }

  function restore() {
    const { text = "", files } = draft.read() ?? {};
    box.value ||= text;
    if (files?.length) attachStored(files);
    const chosen = dryRun && (settings.read() ?? draft.read());
    if (chosen) [dryRun.checked, pinned.checked, asOf.value] = [chosen.dryRun, chosen.pinned, chosen.asOf ?? ""];
  }

  function content(text) {
    const fields = { message: text, sendAs: sendAs(form) };
    if (dryRun?.checked) fields.dryRun = true;
    if (pinned?.checked) fields.asOf = new Date(asOf.value).toISOString();
    return fields;
  }

  /** Remove what was sent, and keep what was typed meanwhile. */
  function takeAway(text) {
    if (box.value.startsWith(text)) box.value = box.value.slice(text.length);
  }

  async function sendMessage(text, whenBusy) {
    const files = await attachments();
    if (!text.trim() && !files.length) return;
    const { sessionId } = await outbox.deliver(page.session, content(text), files, whenBusy);
    removeAttachments(files);
    takeAway(text);
    if (page.session) return;
    draft.clear();
    addEventListener("pagehide", () => {
      if (box.value) draftOf(sessionId).write({ text: box.value });
      draft.clear();
    });
    location.assign(sessionUrl(sessionId));
    await new Promise(() => {}); // Sending again before the page has gone would start another session.
  }

  async function submit(whenBusy) {
    const text = box.value;
    if (sending) return;
    sending = true;
    complain({ message: "" });
    draw();
    try {
      if (!isCommand(text)) await sendMessage(text, whenBusy);
      else if (await runCommand(text)) takeAway(text);
      scrollToEnd();
    } catch (error) {
      const unsure = error.status === 0 && !isCommand(text);
      complain(unsure ? { message: `${error.message} Your text is kept, and it is safe to send again.` } : error);
    }
    sending = false;
    save();
    box.focus();
  }

  setUpAttachments(form, complain);
  setUpCommands(box);
  setUpSendAs(form);
  form.addEventListener("input", save);
  form.addEventListener("attachments:changed", draw);
  for (const control of [dryRun, pinned, asOf]) control?.addEventListener("input", saveSettings);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    submit(sessionStatus() === "question" ? undefined : "queue");
  });
  interrupt.addEventListener("click", () => submit("interrupt"));
  submitOnEnter(box);
  document.addEventListener("session:rendered", draw);
  addEventListener("beforeunload", (event) => {
    if (hasAttachments() || (box.value && !saved) || !settingsSaved) event.preventDefault();
  });

  restore();
  draw();
  // Beside the editor, the chat must not take the focus from the form.
  if (!touchOnly && (window === top || document.hasFocus())) box.focus();
}
