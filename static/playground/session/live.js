// Follows the open session. The WebSocket says what happened, and the server renders it.
// Both resume from the index of the last render, so a reconnection has no gap and no repeat.

import { keepingTheEndInView } from "../../agentserve/chat/dom.js";
import { pause } from "../../agentserve/chat/requests.js";
import { fragment } from "../api.js";
import { merge, showDeltas } from "./entries.js";
import { announce, byId, page, toast } from "../page.js";

const RENDER_EVERY_MS = 400;
const LONGEST_RETRY_MS = 3000;
const SPOKEN = {
  "turn.completed": (data) => data.result,
  "turn.failed": (data) => data.message,
  "turn.progress": (data) => data.text,
  "file.unreadable": (data) => data.message,
  "approval.requested": (data) => `${data.toolName} needs approval`,
  "question.requested": (data) => data.question,
};

const rendered = () => Number(byId("session-status").dataset.nextIndex);
const scroller = byId("scroller");

export async function follow() {
  byId("earlier").addEventListener("click", () => showEarlier().catch((e) => toast(e.message)));
  if (page.view === "chat") scrollToEnd();
  for (let failures = 0; ; failures++) {
    try {
      // A failed handshake does not say why, and this request does.
      if (failures) await render();
      await listen(() => (failures = 0));
    } catch (error) {
      if ([401, 403, 404].includes(error.status)) return giveUp(error);
    }
    byId("connection").textContent = "Reconnecting…";
    await pause(Math.min(200 * 2 ** failures, LONGEST_RETRY_MS));
  }
}

export function scrollToEnd() {
  scroller.scrollTop = scroller.scrollHeight;
}

function giveUp(error) {
  byId("connection").textContent =
    error.status === 404 ? "This session was deleted." : "Your access has ended. Reload the page to sign in.";
}

/** Resolve when the connection is lost. */
function listen(onOpen) {
  const url = new URL(`${page.prefix}/v1/session/${page.session}/ws`, location);
  url.protocol = url.protocol.replace("http", "ws");
  url.search = `startIndex=${rendered()}`;
  const socket = new WebSocket(url);
  let heard = 0;
  let deltas = [];
  let urgent = false;
  let rendering = false;
  let hurry = () => {};

  const paint = () => {
    deltas = deltas.filter((event) => event.index >= rendered());
    return page.view !== "chat" || keepingTheEndInView(scroller, () => showDeltas(deltas));
  };

  async function catchUp() {
    rendering = true;
    while (heard > rendered() && socket.readyState === WebSocket.OPEN) {
      urgent = false;
      const began = performance.now();
      await render();
      paint();
      // A long reply takes longer to render, so it is rendered less often.
      const rest = Math.max(RENDER_EVERY_MS, 4 * (performance.now() - began));
      if (!urgent) await Promise.race([pause(rest), new Promise((wake) => (hurry = wake))]);
    }
    rendering = false;
  }

  socket.onopen = () => {
    byId("connection").replaceChildren();
    onOpen();
  };
  socket.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    if (!event.type) return; // A refusal, after which the server closes.
    heard = event.index + 1;
    if (event.type in SPOKEN) announce(SPOKEN[event.type](event.data));
    const isDelta = event.type.endsWith(".appended");
    if (isDelta) deltas.push(event);
    if (!isDelta || !paint()) {
      urgent = true;
      hurry();
    }
    if (!rendering) catchUp().catch(() => socket.close());
  };
  return new Promise((resolve) => (socket.onclose = resolve));
}

async function render() {
  const content = await fragment("entries", { since: rendered() });
  const sessionStatus = content.getElementById("session-status");
  if (Number(sessionStatus.dataset.nextIndex) <= rendered()) return;
  const moved = sessionStatus.dataset.status !== byId("session-status").dataset.status;
  keepingTheEndInView(scroller, () => {
    merge(content);
    byId("session-status").replaceWith(sessionStatus);
    byId("totals")?.replaceWith(content.getElementById("totals"));
  });
  document.dispatchEvent(new CustomEvent("session:rendered", { detail: { moved } }));
}

async function showEarlier() {
  const content = await fragment("entries", { before: byId("entries").firstElementChild.id });
  const fromEnd = scroller.scrollHeight - scroller.scrollTop;
  merge(content);
  byId("earlier").hidden = content.getElementById("earlier").hidden;
  scroller.scrollTop = scroller.scrollHeight - fromEnd;
}
