// Gives each submission a key. The server carries out the requests of one key once.

import { newKey } from "../agentserve/chat/requests.js";

const DOUBLE_CLICK_MS = 500;

let last;

/** The header for a request that acts. The same request again at once gets the same key. */
export function doubleSubmitHeader(...request) {
  const [what, at] = [JSON.stringify(request), Date.now()];
  if (last?.what !== what || at - last.at > DOUBLE_CLICK_MS) last = { what, at, name: newKey() };
  return { "X-Agent-Press": last.name };
}
