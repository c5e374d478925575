// Requests to the server. A failure is an error whose message is fit to show.

import { page } from "./page.js";
import { doubleSubmitHeader } from "./double_submit.js";

class Refused extends Error {
  constructor(status, { code, message }) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

/** Parse JSON without rounding the integers that a double cannot hold. */
export function parseJson(text) {
  return JSON.parse(text, (_, value, context) =>
    context && Number.isInteger(value) && !Number.isSafeInteger(value)
      ? JSON.rawJSON(context.source)
      : value,
  );
}

async function request(url, options) {
  let response, text;
  try {
    response = await fetch(url, options);
    text = await response.text();
  } catch {
    throw new Refused(0, { message: "The server did not answer." });
  }
  if (response.ok) return text;
  // A proxy's error is not the envelope.
  const enveloped = response.headers.get("Content-Type")?.startsWith("application/json");
  const error = enveloped && JSON.parse(text).error;
  throw new Refused(response.status, error || { message: `The server answered ${response.status}.` });
}

/** The body of a request with files. It has no `Content-Type`, because the browser adds the boundary. */
function multipart(body, files) {
  const form = new FormData();
  form.append("json", JSON.stringify(body));
  for (const file of files) form.append("attachments", file);
  return form;
}

let moreHeaders = async () => ({});

/** The editor's chat uses this to send its messages to the draft. */
export const addHeadersWith = (provider) => (moreHeaders = provider);

export async function api(method, route, body, headers = {}, files = []) {
  const once = method === "GET" || headers["Idempotency-Key"] ? {} : doubleSubmitHeader(method, route, body);
  const type = files.length ? {} : { "Content-Type": "application/json" };
  const options = {
    method,
    body: files.length ? multipart(body, files) : body && JSON.stringify(body),
    headers: { ...type, "X-CSRFToken": page.csrf, ...once, ...headers, ...(await moreHeaders(method, route)) },
  };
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
