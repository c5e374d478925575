// One user's chat with one agent: the open conversation, its stream, and the message on its way. It has no view.

import { Outbox } from "../agentserve/chat/outbox.js";
import { stored } from "../agentserve/chat/stored.js";
import { VISITOR, backOff, persist } from "./agent_api.js";
import { Transcript } from "./transcript.js";

const NOT_KEPT = { read: () => null, write() {}, clear() {} };

export class Chat {
  sessionId = "";
  transcript = new Transcript();
  /** The message that is on its way, until it is in the transcript: `{ text, files, since }`. */
  outgoing = null;
  /** From a send until the server has answered it. */
  isSending = false;
  isOffline = false;
  isLoading = false;
  #started;
  #isWatched = false;
  #following;
  #liveFrom;
  /** The stream that came with the answer to a first message, until it is followed. */
  #answer;

  /** `on` has `change()`, `news(item)` for what has just happened, `problem(error)` and `unsent(text, files)`. */
  constructor(api, on) {
    this.api = api;
    this.on = on;
  }

  /** What a user wrote is kept only under their own id, since someone else may sign in next. */
  kept(area, name) {
    return this.api.userId === undefined ? NOT_KEPT : stored(area, this.api.url, this.api.userId, name);
  }

  /** Go on where this tab, or else this browser, left off. After a failure it may be called again. */
  start() {
    this.#started ??= this.#restore().catch((error) => {
      this.#started = null;
      throw error;
    });
    return this.#started;
  }

  async #restore() {
    const wasVisitor = await this.#persist(() => this.api.identify());
    this.outbox = new Outbox(this.#call, this.kept("sessionStorage", "unconfirmed"));
    const last = (userId) => this.#places(userId).reduce((id, place) => id ?? place.read(), null);
    const visited = wasVisitor && last(VISITOR);
    if (wasVisitor) for (const place of this.#places(VISITOR)) place.clear();
    this.open(this.api.isStranger ? "" : visited || (last(this.api.userId) ?? ""));
    const { text, since, hasFiles } = this.kept("sessionStorage", "outgoing").read() ?? {};
    if (hasFiles) {
      this.kept("sessionStorage", "outgoing").clear();
      this.on.unsent(text, []);
      this.on.problem({ label: "attachAgain" });
    } else if (text) this.send(text, [], since); // The outbox has its key, so it cannot arrive twice.
  }

  /** Only a new conversation has no stream yet. An upload may be silent for longer than a stream may. */
  #call = async (method, route, body, headers, files) => {
    if (route !== "/session" || files.length) return this.api.call(method, route, body, headers, files);
    this.#answer = await this.api.sendForStream(route, body, headers);
    return this.#answer.accepted;
  };

  #places(userId) {
    return ["sessionStorage", "localStorage"].map((area) => stored(area, this.api.url, userId, "conversation"));
  }

  /** With "" the next message starts a conversation. */
  open(sessionId) {
    this.#unfollow();
    this.transcript = new Transcript();
    this.outgoing = null;
    this.#liveFrom = undefined;
    this.isLoading = Boolean(sessionId);
    this.#enter(sessionId);
  }

  #enter(sessionId) {
    this.sessionId = sessionId;
    for (const place of this.#places(this.api.userId)) {
      if (sessionId || !this.api.isStranger) place.write(sessionId);
    }
    this.#changed();
  }

  /** Say whether anybody can see the chat. */
  watch(isWatched) {
    this.#isWatched = isWatched;
    this.#changed();
  }

  close() {
    this.isClosed = true;
    this.#unfollow();
  }

  async send(text, files = [], since = this.transcript.next) {
    if (this.isSending) return;
    const record = this.kept("sessionStorage", "outgoing");
    const whenBusy = this.transcript.question ? undefined : "queue";
    const outgoing = (this.outgoing = { text, files, since });
    this.isSending = true;
    record.write({ text, since, hasFiles: files.length > 0 });
    this.#changed();
    try {
      const accepted = await this.#persist(() => this.outbox.deliver(this.sessionId, { message: text }, files, whenBusy));
      if (this.isClosed) return this.#unfollow();
      outgoing.index = accepted.startIndex + (this.sessionId ? 0 : 1);
      if (!this.sessionId) this.#liveFrom = 0;
      this.#enter(accepted.sessionId);
    } catch (error) {
      if (this.isClosed) return;
      this.outgoing = null;
      this.on.unsent(text, files);
      this.#report(error);
    }
    record.clear();
    this.isSending = false;
    this.#changed();
  }

  stop() {
    return this.#post("stop");
  }

  /** A decision that got no answer may have arrived, and the stream then shows it. */
  async decide(callId, decision, input) {
    const route = `approvals/${encodeURIComponent(callId)}`;
    await this.#post(route, { decision, input }).catch((error) => error.code === "already_resolved" || Promise.reject(error));
  }

  /** The server does not say how a turn was rated, so the browser remembers the latest ratings. */
  async rate(turnId, rating, comment) {
    await this.#post("feedback", { turnId, rating, comment });
    const ratings = this.kept("localStorage", "ratings");
    ratings.write([...(ratings.read() ?? []).slice(-200), [turnId, rating]]);
  }

  ratingOf(turnId) {
    return new Map(this.kept("localStorage", "ratings").read()).get(turnId);
  }

  async conversations(cursor = "") {
    await this.start();
    if (this.api.isStranger) return { sessions: [] };
    return this.api.call("GET", `/sessions?${new URLSearchParams({ limit: 30, cursor })}`);
  }

  #post(route, body) {
    const path = `/session/${this.sessionId}/${route}`;
    return this.#persist(() => this.api.call("POST", path, body));
  }

  async #persist(attempt) {
    const unlessClosed = () => (this.isClosed ? Promise.reject(new Error("The chat was closed.")) : attempt());
    try {
      return await persist(unlessClosed, () => this.#setOffline(true));
    } finally {
      this.#setOffline(false);
    }
  }

  #setOffline(isOffline) {
    this.isOffline = isOffline;
    this.on.change();
  }

  #report(error) {
    if (error.status !== 404 || !this.sessionId) return this.on.problem(error);
    this.open("");
    this.on.problem({ label: "gone" });
  }

  /** A browser has few connections to a host, so a chat that nobody sees holds one only while a reply is due. */
  #changed() {
    const { outgoing, transcript } = this;
    if (outgoing && (transcript.next > outgoing.index || transcript.has(outgoing.text, outgoing.since))) this.outgoing = null;
    const isWanted = this.sessionId && !this.isClosed && (this.#isWatched || this.outgoing || transcript.isWorking);
    if (!isWanted) this.#unfollow();
    else if (!this.#following) this.#follow((this.#following = new AbortController()).signal);
    this.on.change();
  }

  #unfollow() {
    this.#following?.abort();
    this.#answer?.stop.abort();
    this.#following = this.#answer = null;
  }

  async #followAnswer({ events, rest, stop }, signal) {
    signal.addEventListener("abort", () => stop.abort());
    this.#add(events);
    for await (const batch of rest) if (!signal.aborted) this.#add(batch);
  }

  /** Each stream starts at the transcript's next index, so a break leaves no gap and no repeat. */
  async #follow(signal) {
    const [route, answer] = [`/session/${this.sessionId}`, this.#answer];
    this.#answer = null;
    // Whether it ends or breaks, the usual stream goes on from there.
    if (answer) await this.#followAnswer(answer, signal).catch(() => {});
    for (let failures = 0; !signal.aborted; await backOff(failures++)) {
      try {
        const { nextIndex } = await this.api.call("GET", route);
        if (signal.aborted) return;
        if (nextIndex < this.transcript.next) this.transcript = new Transcript(); // A backup was restored.
        this.#liveFrom ??= nextIndex;
        for await (const events of this.api.lines(`${route}/stream?startIndex=${this.transcript.next}`, signal)) {
          if (signal.aborted) return;
          [failures, this.isOffline] = [0, false];
          this.#add(events);
        }
      } catch (error) {
        if (signal.aborted) return;
        if ([401, 403, 404].includes(error.status)) {
          this.#unfollow();
          this.isLoading = this.isOffline = false;
          return this.#report(error);
        }
        this.#setOffline(true);
      }
    }
  }

  #add(events) {
    for (const event of events) {
      const item = this.transcript.add(event);
      if (item && event.index >= this.#liveFrom) this.on.news(item);
    }
    this.isLoading = this.transcript.next < this.#liveFrom && this.isLoading;
    this.#changed();
  }
}
