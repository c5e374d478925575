// The playground's requests, which go with the page's cookie.

import { parseJson, request, withBody } from "../agentserve/chat/requests.js";
import { page } from "./page.js";
import { doubleSubmitHeader } from "./double_submit.js";

export { parseJson };

let moreHeaders = async () => ({});

/** The editor's chat uses this to send its messages to the draft. */
export const addHeadersWith = (provider) => (moreHeaders = provider);

export async function api(method, route, body, headers = {}, files = []) {
  const once = method === "GET" || headers["Idempotency-Key"] ? {} : doubleSubmitHeader(method, route, body);
  const all = { "X-CSRFToken": page.csrf, ...once, ...headers, ...(await moreHeaders(method, route)) };
  const options = withBody(method, body, all, files);
  return parseJson(await request(`${page.prefix}/v1${route}`, options));
}

/** Fetch a part of this page, which the server has rendered and escaped. */
export async function fragment(name, changes) {
  const query = new URLSearchParams(location.search);
  for (const [key, value] of Object.entries(changes)) query.set(key, value);
  const template = document.createElement("template");
  template.innerHTML = await request(`${page.prefix}/playground/${name}?${query}`);
  return template.content;
}
