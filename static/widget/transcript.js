// Folds the events that an end user is sent into turns, each with its items.

export class Transcript {
  /** The index of the next event. */
  next = 0;
  turns = new Map();
  #items = new Map();

  get openTurns() {
    return [...this.turns.values()].filter((turn) => turn.begun && !turn.end);
  }

  /** The requests that hold a turn up, oldest first. */
  get waits() {
    return this.openTurns.flatMap((turn) => turn.items.filter((item) => item.holds && !item.outcome));
  }

  get question() {
    return this.waits.find((item) => item.kind === "question");
  }

  get isWorking() {
    return this.openTurns.length > 0 && !this.waits.length;
  }

  /** Whether the user has said this since an index. */
  has(text, since) {
    return [...this.#items.values()].some((item) => item.kind === "said" && item.index >= since && item.text === text);
  }

  /** Return the item that the event is about, if there is one. */
  add({ index, type, turnId, data }) {
    if (index < this.next) return;
    this.next = index + 1;
    if (!turnId) return;
    if (!this.turns.has(turnId)) this.turns.set(turnId, { id: turnId, items: [] });
    const turn = this.turns.get(turnId);
    const create = (key, fields) => {
      this.#items.set(key, { key, index, ...fields });
      turn.items.push(this.#items.get(key));
      return this.#items.get(key);
    };
    const reply = () => this.#items.get(data.messageId) ?? create(data.messageId, { kind: "reply", text: "" });
    const settle = (fields) => Object.assign(this.#items.get(data.callId) ?? {}, fields);
    switch (type) {
      case "message.received":
        turn.begun = true;
        return (turn.said = create(index, { kind: "said", text: data.text, files: data.attachments ?? [] }));
      case "turn.queued":
        return void (turn.begun = true);
      case "turn.started":
        return void (turn.begun = turn.started = true);
      case "message.appended":
        return Object.assign(reply(), { text: reply().text + data.delta });
      case "message.discarded":
        return Object.assign(reply(), { text: "" });
      case "message.completed":
        return Object.assign(reply(), { text: data.text, whole: true });
      case "action.started":
        return void (turn.tool = data.toolName);
      case "action.progress":
        return void (turn.progress = data.text);
      case "action.result":
        turn.tool = turn.progress = null;
        return void settle({ outcome: this.#items.get(data.callId)?.outcome ?? "cancel" });
      case "file.created":
        return create(index, { kind: "file", file: data });
      case "file.unreadable":
        return create(index, { kind: "note", text: data.message });
      case "approval.requested":
        return create(data.callId, { kind: "approval", request: data, holds: data.policy?.wait !== false });
      case "approval.resolved":
        return settle({ outcome: data.decision, edited: data.input });
      case "question.requested":
        return create(data.callId, { kind: "question", request: data, holds: true });
      case "question.answered":
        settle({ outcome: "answer" });
        return "answer" in data ? create(index, { kind: "said", text: data.answer, files: data.attachments ?? [] }) : undefined;
      case "question.cancelled":
        return settle({ outcome: "cancel" });
      case "turn.completed":
      case "turn.failed":
        return this.#end(turn, type === "turn.failed", data, (fields) => create(`${index}.${fields.kind}`, fields));
    }
  }

  #end(turn, failed, data, create) {
    for (const item of turn.items) {
      if (item.holds) item.outcome ??= "cancel";
      if (item.kind === "reply" && !item.whole) item.text = "";
    }
    const text = failed ? data.partialText : data.result;
    const shown = turn.items.filter((item) => item.kind === "reply" && item.text);
    if (text && (failed ? shown.at(-1)?.text !== text : !shown.length)) create({ kind: "reply", text, whole: true });
    return (turn.end = create({ kind: failed ? "failure" : "ending", turn, data }));
  }
}
