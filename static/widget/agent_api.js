// Calls the agent as the page's user. A token that has expired is replaced, and the request repeated.

import { Refused, parseJson, pause, request, respond, unanswered, withBody } from "../agentserve/chat/requests.js";
import { stored } from "../agentserve/chat/stored.js";

const ANSWER_MS = 30_000;
const UPLOAD_MS = 600_000;
// A stream has a heartbeat every 15 seconds, so one that is silent for this long is dead.
const SILENT_MS = 40_000;
const PATIENCE_MS = 60_000;

export const VISITOR = "visitor:";

/** Whether a lost connection or a restart would explain it. */
export const isPassing = ({ status, code }) => [0, 502, 503, 504].includes(status) && !code?.startsWith("agent_");

/** The pauses differ, so that a restarted server does not get every page's request at once. */
export const backOff = (failures) => pause(Math.min(250 * 2 ** failures, 4000) * (0.5 + Math.random()));

/** Repeat what does no harm when repeated, until it is answered or a minute has passed. */
export async function persist(attempt, onFailure = () => {}) {
  const deadline = Date.now() + PATIENCE_MS;
  for (let failures = 0; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      if (!isPassing(error) || Date.now() > deadline) throw error;
      onFailure();
    }
    await backOff(failures);
  }
}

/** Ask the site's own route for a token. It takes GET, or else says that it wants POST. */
export function tokenFrom(url) {
  const ask = (method) => request(url, { method, cache: "no-store", signal: AbortSignal.timeout(ANSWER_MS) });
  return async () => {
    try {
      return JSON.parse(await ask("GET").catch((error) => (error.status === 405 ? ask("POST") : Promise.reject(error))));
    } catch (error) {
      // A page where JSON was expected is the site's login form.
      throw error instanceof SyntaxError || error.status === 403 ? new Refused(401, error) : error;
    }
  };
}

export class AgentApi {
  /** Whose token this is: an id, `VISITOR`, or undefined if the site does not say. */
  userId;
  #token;
  #visitor;

  /** Without `getToken` the user is a visitor. `onOtherUser` is called if a new token is someone else's. */
  constructor(url, getToken, onOtherUser) {
    Object.assign(this, { url, getToken, onOtherUser });
    this.#visitor = stored("localStorage", url, "visitor");
    if (!getToken) this.userId = VISITOR;
  }

  /** A visitor gets no token until they first write. */
  get isStranger() {
    return !this.getToken && !this.#token && !this.#visitor.read();
  }

  /** Learn who the user is. Resolve with true if they have taken over a visitor's conversations. */
  async identify() {
    if (!this.getToken) return false;
    await this.#currentToken();
    const visitorToken = this.#visitor.read();
    if (!visitorToken) return false;
    try {
      await this.call("POST", "/visitors/sign-in", { visitorToken });
      this.#visitor.clear();
      return true;
    } catch (error) {
      if (error.status === 403) this.#visitor.clear(); // Otherwise the next page tries again.
      return false;
    }
  }

  call = async (method, route, body, headers = {}, files = []) => {
    const signal = AbortSignal.timeout(files.length ? UPLOAD_MS : ANSWER_MS);
    const response = await this.#respond(route, { ...withBody(method, body, headers, files), signal });
    return parseJson(await response.text().catch(unanswered));
  };

  /** Send a message with `stream`. Resolve with its `accepted`, the `events` so far, and the `rest`, which `stop` ends. */
  async sendForStream(route, body, headers) {
    const stop = new AbortController();
    const rest = this.lines(route, stop.signal, withBody("POST", { ...body, stream: true }, headers));
    for (let batch; !(batch = await rest.next()).done; ) {
      const [accepted, ...events] = batch.value;
      if (accepted) return { accepted, events, rest, stop };
    }
    unanswered();
  }

  async download(fileId) {
    return (await this.#respond(`/files/${encodeURIComponent(fileId)}`, {})).blob().catch(unanswered);
  }

  /** Yield the events of a stream in batches. The first is empty, and says that it is open. */
  async *lines(route, signal, options = {}) {
    const stop = new AbortController();
    const abort = () => stop.abort();
    let silence = setTimeout(abort, SILENT_MS);
    signal.addEventListener("abort", abort);
    try {
      signal.throwIfAborted();
      const { body } = await this.#respond(route, { ...options, signal: stop.signal });
      const reader = body.pipeThrough(new TextDecoderStream()).getReader();
      yield [];
      for (let rest = "", read; !(read = await reader.read().catch(unanswered)).done; ) {
        clearTimeout(silence);
        silence = setTimeout(abort, SILENT_MS);
        const lines = (rest + read.value).split("\n");
        rest = lines.pop();
        yield lines.filter(Boolean).map(parseJson);
      }
    } finally {
      clearTimeout(silence);
      signal.removeEventListener("abort", abort);
      abort();
    }
  }

  async #respond(route, options, mayRenew = true) {
    const asked = this.#currentToken();
    const token = await asked;
    const headers = { ...options.headers, Authorization: `Bearer ${token}` };
    try {
      return await respond(`${this.url}/v1${route}`, { ...options, headers, credentials: "omit" });
    } catch (error) {
      if (error.status !== 401 || !mayRenew) throw error;
      if (this.#token === asked) this.#token = null;
      if (this.#visitor.read() === token) this.#visitor.clear();
      return this.#respond(route, options, false);
    }
  }

  #currentToken() {
    this.#token ??= (this.getToken ? this.#userToken() : this.#visitorToken()).catch((error) => {
      this.#token = null;
      throw error;
    });
    return this.#token;
  }

  async #userToken() {
    const { token, userId } = (await this.getToken()) ?? {};
    if (!token) throw new Refused(401, { message: "The site gave no token." });
    if (this.userId !== undefined && this.userId !== userId) {
      // What one user wrote must never be sent as another.
      this.onOtherUser();
      throw new Refused(401, { message: "Another user has signed in." });
    }
    this.userId = userId;
    return token;
  }

  async #visitorToken() {
    if (this.#visitor.read()) return this.#visitor.read();
    const options = { method: "POST", credentials: "omit", signal: AbortSignal.timeout(ANSWER_MS) };
    const { token } = JSON.parse(await request(`${this.url}/v1/visitors`, options));
    if (!this.#visitor.read()) this.#visitor.write(token); // Another tab may have been quicker.
    return this.#visitor.read() ?? token;
  }
}
