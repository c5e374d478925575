// What the server says about this page, and the ways to tell its reader something.

export { element } from "../agentserve/chat/dom.js";

export const byId = (id) => document.getElementById(id);
export const page = byId("app").dataset;

export const sessionUrl = (id) => `${page.chatPath ?? `${page.prefix}/playground`}?sessionId=${id}`;

export function announce(text) {
  byId("announcer").textContent = text;
}

let toastTimer;

export function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), 8000);
}

export async function copy(text, button) {
  // Browsers give the clipboard only to HTTPS and loopback pages.
  if (!navigator.clipboard) return void prompt("Copy this:", text);
  await navigator.clipboard.writeText(text);
  const icon = button.querySelector("use");
  icon.setAttribute("href", "#i-check");
  setTimeout(() => icon.setAttribute("href", "#i-copy"), 1500);
  announce("Copied");
}

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

export function localiseTimes(root) {
  const today = new Date().toDateString();
  for (const time of root.querySelectorAll("time")) {
    const at = new Date(time.dateTime);
    const day = at.toDateString() === today ? "" : `${DAY.format(at)}, `;
    time.textContent = day + CLOCK.format(at);
    time.title = at.toString();
  }
}
