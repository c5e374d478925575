// Requests to the server. A failure is an error whose message is fit to show.

export class Refused extends Error {
  constructor(status, { code, message }) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

// `crypto.randomUUID` is missing on plain HTTP.
export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Parse JSON without rounding the integers that a double cannot hold. */
export function parseJson(text) {
  return JSON.parse(text, (_, value, context) =>
    context && Number.isInteger(value) && !Number.isSafeInteger(value)
      ? JSON.rawJSON(context.source)
      : value,
  );
}

export function unanswered() {
  throw new Refused(0, { message: "The server did not answer." });
}

/** Resolve with a successful response, whose body has not been read. */
export async function respond(url, options) {
  const response = await fetch(url, options).catch(unanswered);
  if (response.ok) return response;
  // A proxy's error is not the envelope.
  const { error } = (await response.json().catch(() => null)) ?? {};
  throw new Refused(response.status, error?.message ? error : { message: `The server answered ${response.status}.` });
}

export const request = async (url, options) => (await respond(url, options)).text().catch(unanswered);

/** The options of `fetch` for a JSON body. With files it is a form, whose type the browser sets. */
export function withBody(method, body, headers, files = []) {
  if (!files.length) {
    return { method, body: body && JSON.stringify(body), headers: { "Content-Type": "application/json", ...headers } };
  }
  const form = new FormData();
  form.append("json", JSON.stringify(body));
  for (const file of files) form.append("attachments", file);
  return { method, body: form, headers };
}
