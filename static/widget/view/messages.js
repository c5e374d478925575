// Draws the transcript. An item's node is made again only when its state has changed.

import { element, keepingTheEndInView } from "../../agentserve/chat/dom.js";
import { filled } from "../../agentserve/chat/picked_files.js";
import { wordsFor } from "../labels.js";
import { showMarkdown } from "../markdown/blocks.js";
import { approvalCard, stateOf, titleOf } from "./approval.js";
import { citations } from "./citations.js";
import { arrange, box, button, icon, inWords, spoken } from "./controls.js";
import { feedback } from "./feedback.js";
import { fileButton } from "./files.js";

export class Messages {
  #drawn = new WeakMap();
  #list = box("list");
  #activity = element("span");

  constructor(view) {
    this.view = view;
    this.node = element("div", { className: "messages", role: "log", ariaLive: "off", tabIndex: 0 }, this.#list);
    this.node.ariaLabel = view.labels.messages;
    this.greeting = this.#reply(view.labels.greeting);
    this.working = box("working", box("dots", element("i"), element("i"), element("i")), this.#activity);
  }

  draw() {
    const { chat, labels } = this.view;
    if (chat.isLoading) return arrange(this.#list, []);
    keepingTheEndInView(this.node, () => {
      const turns = [...chat.transcript.turns.values()].filter((turn) => turn.begun);
      const nodes = turns.flatMap((turn, n) => this.#turn(turn, turns[n - 1], turns[n + 1]));
      const { outgoing } = chat;
      if (outgoing) nodes.push(this.#node(outgoing, "", () => this.#said(outgoing, labels.sending)));
      arrange(this.#list, labels.greeting ? [this.greeting, ...nodes] : nodes);
    });
  }

  scrollToEnd() {
    this.node.scrollTop = this.node.scrollHeight;
  }

  /** What a screen reader is told of an item that has just changed. A reply is read once, when it is whole. */
  wordsOf(item) {
    const { labels } = this.view;
    switch (item.kind) {
      case "reply":
        return item.whole && item.text && this.#plain(item.text);
      case "question":
        return !item.outcome && [item.request.question, ...item.request.options].join(" ");
      case "approval":
        return `${stateOf(labels, item)}: ${titleOf(item)}`;
      case "file":
        return filled(labels.download, item.file);
      case "note":
        return item.text;
      case "failure":
        return wordsFor(labels, item.data);
    }
  }

  #turn(turn, before, after) {
    const { chat, labels } = this.view;
    const hidden = [this.#isRetry(before, turn) && turn.said, this.#isRetry(turn, after) && turn.end];
    const shown = turn.items.filter((item) => !hidden.includes(item) && !(item.kind === "reply" && !item.text));
    const [running] = chat.transcript.openTurns;
    const isQueued = !turn.started && !turn.end && turn !== running;
    const nodes = shown.map((item) => this.#item(item, isQueued, !after && !chat.outgoing));
    const isWriting = shown.at(-1)?.kind === "reply" && !shown.at(-1).whole;
    if (turn !== running || isWriting || !chat.transcript.isWorking) return nodes;
    this.#activity.textContent = turn.progress ?? (turn.tool ? filled(labels.usingTool, { tool: inWords(turn.tool) }) : labels.working);
    return [...nodes, this.working];
  }

  /** Retry sends the message again in the same session, where the model sees what its tools have already done. */
  #retryText(turn) {
    return turn.said?.text || this.view.labels.retryMessage;
  }

  #isRetry(failed, next) {
    return failed?.end?.kind === "failure" && next?.said?.text === this.#retryText(failed) && !next.said.files.length;
  }

  #item(item, isQueued, isLast) {
    const { view } = this;
    const drawn = (state, make) => this.#node(item, state, make);
    switch (item.kind) {
      case "said":
        return drawn(isQueued, () => this.#said(item, isQueued && view.labels.queued));
      case "reply":
        return drawn(item.text, (node) => this.#reply(item.text, node));
      case "file":
        return drawn("", () => box("files", fileButton(view, item.file)));
      case "note":
        return drawn("", () => box("note", item.text));
      case "approval":
        return drawn(item.outcome, () => approvalCard(view, item));
      case "question": {
        const asks = item === view.chat.transcript.question && !view.chat.outgoing;
        return drawn(asks, () => this.#question(item.request, asks));
      }
      case "ending":
        return drawn("", () => box("ending", ...citations(view, item.data.citations), feedback(view, item.turn.id)));
      case "failure":
        return drawn(isLast, () => this.#failure(item, isLast));
    }
  }

  #node(item, state, make) {
    const drawn = this.#drawn.get(item);
    if (drawn && drawn.state === state) return drawn.node;
    this.#drawn.set(item, { state, node: make(drawn?.node) });
    return this.#drawn.get(item).node;
  }

  #said({ text, files }, state) {
    const chip = (file) => (file.id ? fileButton(this.view, file) : box("file", element("span", {}, icon("file"), file.name)));
    const node = box("said", spoken(`${this.view.labels.you}: `));
    if (files.length) node.append(box("files", ...files.map(chip)));
    if (text) node.append(element("p", { dir: "auto" }, text));
    if (state) node.append(element("small", {}, state));
    return node;
  }

  #reply(text, node = box("reply", spoken(`${this.view.labels.agent}: `), element("div", { className: "markdown", dir: "auto" }))) {
    showMarkdown(node.lastChild, text);
    return node;
  }

  /** A reply's words without its marks, and with a space between its blocks. */
  #plain(text) {
    const node = this.#reply(text);
    for (const block of node.querySelectorAll("p, pre, th, td, h3, h4, br")) block.after(" ");
    return node.textContent;
  }

  #question({ question, options }, asks) {
    const node = this.#reply(question);
    const buttons = options.map((option) => button("plain", () => this.view.say(option), option));
    if (asks && options.length) node.append(box("choices", ...buttons));
    return node;
  }

  #failure({ data, turn }, mayRetry) {
    const { labels, say } = this.view;
    const node = box(data.code === "interrupted" ? "note" : "note failed", element("span", {}, wordsFor(labels, data)));
    if (mayRetry) node.append(button("plain", () => say(this.#retryText(turn)), labels.retry));
    return node;
  }
}
