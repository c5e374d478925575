// The box in which the user writes, with its files, Send and Stop.

import { element, submitOnEnter } from "../../agentserve/chat/dom.js";
import { PickedFiles, filled } from "../../agentserve/chat/picked_files.js";
import { SETTINGS } from "../served.js";
import { box, icon, iconButton } from "./controls.js";

export class Composer {
  #chips = element("ul", { className: "chips" });

  /** Files may be dropped anywhere on `zone`. */
  constructor(view, zone) {
    const { labels } = (this.view = view);
    this.box = element("textarea", { name: "message", rows: 1, dir: "auto", ariaLabel: labels.message });
    this.send = Object.assign(iconButton("send", labels.send, null, "icon primary"), { type: "submit" });
    this.stop = iconButton("stop", labels.stop, () => this.#stop(), "icon stop");
    const attach = Object.assign(iconButton("attach", labels.attach), { name: "attach" });
    const picker = element("input", { type: "file", name: "files", multiple: true, hidden: true });
    this.node = element("form", { className: "composer" }, this.#chips, box("row", attach, picker, this.box, this.stop, this.send));
    this.picked = new PickedFiles(SETTINGS, (added) => this.#drawFiles(added), (message) => view.complain({ message }), labels);
    this.picked.listen(this.node, zone);
    submitOnEnter(this.box);
    this.box.oninput = () => this.#edited();
    this.node.onsubmit = (event) => {
      event.preventDefault();
      this.#submit();
    };
  }

  get #draft() {
    return this.view.chat.kept("sessionStorage", "draft");
  }

  get #isEmpty() {
    return !this.box.value.trim() && !this.picked.files.length;
  }

  restore() {
    this.box.value ||= this.#draft.read() ?? "";
    this.#edited();
  }

  /** Give back a message that was not sent, before whatever has been typed since. */
  giveBack(text, files) {
    this.box.value = [text, this.box.value || this.#draft.read()].filter(Boolean).join("\n");
    this.picked.files.unshift(...files);
    this.#drawFiles();
    this.#edited();
  }

  draw() {
    const { chat, labels } = this.view;
    const hadFocus = this.stop.matches(":focus");
    this.stop.hidden = !chat.transcript.isWorking;
    this.send.hidden = !this.stop.hidden && this.#isEmpty;
    this.send.disabled = this.#isEmpty || chat.isSending;
    this.box.placeholder = chat.transcript.question ? labels.answerPlaceholder : labels.placeholder;
    if (hadFocus && this.stop.hidden) this.view.focus();
  }

  #edited() {
    if (this.box.value) this.#draft.write(this.box.value);
    else this.#draft.clear();
    this.box.style.height = "auto";
    if (this.box.value && this.box.scrollHeight) this.box.style.height = `${this.box.scrollHeight}px`;
    this.draw();
  }

  async #submit() {
    const { chat, attempt, say } = this.view;
    if (!(await attempt(() => chat.start()))) return;
    const files = await this.picked.whenRead();
    if (this.#isEmpty || chat.isSending) return;
    const text = this.box.value.trim();
    this.box.value = "";
    this.picked.remove(files);
    this.#edited();
    say(text, files);
  }

  #stop() {
    this.view.focus();
    this.view.attempt(() => this.view.chat.stop());
  }

  #drawFiles(added) {
    const { labels, announce } = this.view;
    if (added) announce(filled(labels.attached, added));
    const chip = (file) => {
      const remove = iconButton("close", filled(labels.remove, file), () => {
        this.picked.remove([file]);
        this.box.focus();
      });
      return element("li", {}, icon("file"), element("bdi", {}, file.name), remove);
    };
    this.#chips.replaceChildren(...this.picked.files.map(chip));
    this.draw();
  }
}
