// Puts entries into the page in their order, and shows streamed text until the server has rendered it.

import { carryOver } from "./approvals.js";
import { byId, element, localiseTimes } from "../page.js";

export function merge(content) {
  localiseTimes(content);
  const list = byId("entries");
  for (const entry of [...content.getElementById("entries").children]) {
    const shown = byId(entry.id);
    if (!shown) insert(list, entry);
    else if (Number(entry.dataset.version) > Number(shown.dataset.version)) replace(shown, entry);
  }
}

function insert(list, entry) {
  let after = list.lastElementChild;
  while (after && after.id > entry.id) after = after.previousElementSibling;
  if (after) after.after(entry);
  else list.prepend(entry);
}

function replace(shown, entry) {
  const focused = shown.contains(document.activeElement);
  if (shown.querySelector("details[open]")) entry.querySelector("details")?.setAttribute("open", "");
  carryOver(shown, entry);
  shown.replaceWith(entry);
  if (focused) (entry.querySelector("summary, a") ?? byId("view")).focus({ preventScroll: true });
}

/** Show the deltas that came after the last render, as plain text. Return whether all had a place. */
export function showDeltas(events) {
  for (const tail of byId("entries").querySelectorAll(".streamed")) tail.remove();
  const tails = new Map();
  for (const { type, data } of events) {
    const reply = byId("entries").querySelector(`[data-live="${CSS.escape(data.messageId)}"]`);
    const part = reply?.querySelector(type === "message.appended" ? ".markdown" : ".reasoning p");
    if (!part) return false;
    if (!tails.has(part)) tails.set(part, addTail(part));
    tails.get(part).append(data.delta);
  }
  return true;
}

function addTail(part) {
  let block = part;
  while (block.lastElementChild?.matches("p, ul, ol, li, blockquote, pre, pre > code, h1, h2, h3")) {
    block = block.lastElementChild;
  }
  const space = block.matches("code") ? "" : (part.dataset.trailingSpace ?? "");
  return block.appendChild(element("span", { className: "streamed" }, space));
}
