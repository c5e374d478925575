// Keeps the trace of subagents at work current. Their steps are not in the stream that the page follows.

import { fragment } from "../api.js";
import { merge } from "./entries.js";
import { byId } from "../page.js";

const EVERY_MS = 1000;

export async function followSubagents() {
  const since = byId("entries").querySelector("[data-working]")?.dataset.working;
  // The stream's reader reports a lost connection.
  const content = since && !document.hidden && (await fragment("entries", { since }).catch(() => null));
  if (content) {
    merge(content);
    byId("totals").replaceWith(content.getElementById("totals"));
    document.dispatchEvent(new CustomEvent("session:rendered", { detail: { moved: false } }));
  }
  setTimeout(followSubagents, EVERY_MS);
}
