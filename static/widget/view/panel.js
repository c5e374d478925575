// The chat's window: its header, the messages or the earlier conversations, and the composer.

import { element, touchOnly } from "../../agentserve/chat/dom.js";
import { Chat } from "../chat.js";
import { wordsFor } from "../labels.js";
import { Composer } from "./composer.js";
import { box, iconButton } from "./controls.js";
import { conversationList } from "./conversations.js";
import { Messages } from "./messages.js";

const SPOKEN_MS = 10_000;

/** Its parts are given it as their `view`. */
export class Panel {
  #announcer = element("div", { className: "spoken", ariaLive: "polite" });
  #status = element("div", { className: "status", role: "status" });
  #problem = element("div", { className: "problem", role: "alert" });
  #earlier = element("nav", { className: "conversations", hidden: true, tabIndex: -1 });
  #frame;
  #couldNotStart = false;

  /** `onClose` is left out where it cannot be closed. `onNews` is called when the agent has said something. */
  constructor(api, labels, locale, onClose, onNews) {
    Object.assign(this, { labels, locale });
    this.chat = new Chat(api, {
      change: () => this.#drawSoon(),
      problem: this.complain,
      unsent: (text, files) => this.composer.giveBack(text, files),
      news: (item) => {
        const words = this.messages.wordsOf(item);
        if (!words) return;
        this.announce(words);
        onNews();
      },
    });
    this.node = box("panel");
    this.messages = new Messages(this);
    this.composer = new Composer(this, this.node);
    this.#earlier.ariaLabel = labels.conversations;
    this.list = iconButton("clock", labels.conversations, () => this.#toggleList());
    this.fresh = iconButton("add", labels.newConversation, () => this.#open(""));
    const close = onClose ? [iconButton("close", labels.close, onClose)] : [];
    const header = box("header", element("h2", {}, labels.heading), this.list, this.fresh, ...close);
    this.node.append(header, this.#status, this.messages.node, this.#earlier, this.#problem, this.composer.node, this.#announcer);
    this.#showList(false);
    this.#draw();
  }

  /** Nothing is asked of any server until somebody can see the chat. */
  async watch(isWatched) {
    this.chat.watch(isWatched);
    if (!isWatched) return;
    // The user may have signed in since a start failed, and then the complaint is out of date.
    this.#couldNotStart = !(await this.attempt(() => this.chat.start(), this.#couldNotStart));
    if (!this.#couldNotStart) this.composer.restore();
  }

  /** On a touch screen the focus would bring up the keyboard, over what there is to read. */
  focus = () => (touchOnly ? this.messages.node : this.composer.box).focus();

  say = (text, files) => {
    this.complain({ message: "" });
    if (!this.composer.box.matches(":focus")) this.focus();
    this.chat.send(text, files);
    this.#draw();
    this.messages.scrollToEnd();
  };

  complain = (error) => {
    this.#problem.textContent = error.label ? this.labels[error.label] : wordsFor(this.labels, error);
    this.#drawSoon();
  };

  /** Resolve with whether it worked. If not, the user is told why. */
  attempt = async (action, clears = true) => {
    if (clears) this.complain({ message: "" });
    try {
      await action();
      return true;
    } catch (error) {
      this.complain(error);
      return false;
    }
  };

  announce = (text) => {
    const line = element("p", {}, text);
    this.#announcer.append(line);
    setTimeout(() => line.remove(), SPOKEN_MS);
  };

  #drawSoon() {
    this.#frame ??= requestAnimationFrame(() => {
      this.#frame = null;
      this.#draw();
    });
  }

  #draw() {
    const status = this.chat.isOffline ? this.labels.reconnecting : "";
    if (this.#status.textContent !== status) this.#status.textContent = status;
    this.list.disabled = this.fresh.disabled = this.chat.isSending;
    this.messages.draw();
    this.composer.draw();
  }

  async #open(sessionId) {
    if (!(await this.attempt(() => this.chat.start()))) return;
    this.chat.open(sessionId);
    this.#showList(false);
    this.focus();
  }

  async #toggleList() {
    if (!this.#earlier.hidden) return this.#showList(false);
    const fill = async () => this.#earlier.replaceChildren(...(await conversationList(this, (id) => this.#open(id))));
    if (!(await this.attempt(fill))) return;
    this.#showList(true);
    this.#earlier.focus();
  }

  #showList(isShown) {
    this.list.ariaExpanded = isShown;
    this.#earlier.hidden = !isShown;
    this.messages.node.hidden = this.composer.node.hidden = isShown;
    this.messages.scrollToEnd();
  }
}
