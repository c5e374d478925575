// Sends a message once, however often its sender or the network makes it try.

import { newKey } from "./requests.js";

export class Outbox {
  /** `api(method, route, body, headers, files)` calls the agent, and `unconfirmed` is a stored value. */
  constructor(api, unconfirmed) {
    this.api = api;
    this.unconfirmed = unconfirmed;
    this.attempt = unconfirmed.read();
  }

  /** With no `sessionId` it starts a session. `whenBusy` is left out to answer a question. */
  async deliver(sessionId, content, files, whenBusy) {
    // A message that got no answer may have arrived, so it is repeated exactly, under its first key.
    const described = files.map((file) => [file.name, file.size, file.lastModified]);
    const fingerprint = JSON.stringify([sessionId, content, described]);
    if (this.attempt?.fingerprint !== fingerprint) this.attempt = { fingerprint, whenBusy, key: newKey() };
    this.unconfirmed.write(this.attempt);
    try {
      const accepted = await this.#post(sessionId, content, files, this.attempt);
      this.#forget();
      return accepted;
    } catch (error) {
      // A 401 says nothing of what became of an earlier try.
      if (error.status >= 400 && error.status < 500 && error.status !== 401) this.#forget();
      throw error;
    }
  }

  #forget() {
    this.attempt = null;
    this.unconfirmed.clear();
  }

  async #post(sessionId, content, files, { key, whenBusy }, tries = 3) {
    const headers = { "Idempotency-Key": key };
    if (!sessionId) return this.api("POST", "/session", content, headers, files);
    const route = `/session/${sessionId}`;
    const { continuationToken } = await this.api("GET", route);
    try {
      return await this.api("POST", route, { ...content, continuationToken, whenBusy }, headers, files);
    } catch (error) {
      if (error.code !== "stale_token" || tries === 1) throw error;
      return this.#post(sessionId, content, files, { key, whenBusy }, tries - 1); // Another tab sent one just now.
    }
  }
}
