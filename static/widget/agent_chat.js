// The <agent-chat> element: its attributes, its theme, and the bubble that opens it.

import { element } from "../agentserve/chat/dom.js";
import { stored } from "../agentserve/chat/stored.js";
import { AgentApi, tokenFrom } from "./agent_api.js";
import { LABELS } from "./labels.js";
import { STYLES } from "./served.js";
import { box, iconButton } from "./view/controls.js";
import { Panel } from "./view/panel.js";

const DARK = matchMedia("(prefers-color-scheme: dark)");
const PHONE = matchMedia("(max-width: 480px), (max-height: 480px)");

// A content security policy forbids a <style>, but not a sheet that a permitted script has made.
const sheet = new CSSStyleSheet();
sheet.replaceSync(STYLES);

class AgentChat extends HTMLElement {
  static observedAttributes = ["open", "theme", "inline", "token-url", "agent-url", "heading", "greeting", "labels"];

  #root = box("themed");
  #panel;
  #dialog;
  #launcher;
  #listening;
  #getToken;
  #isDue = false;

  constructor() {
    super();
    const shadow = this.attachShadow({ mode: "open" });
    shadow.adoptedStyleSheets = [sheet];
    shadow.append(this.#root);
    // A page may have set these before this script had loaded.
    for (const name of ["getToken", "open"].filter((each) => Object.hasOwn(this, each))) {
      const value = this[name];
      delete this[name];
      this[name] = value;
    }
  }

  get open() {
    return this.hasAttribute("open");
  }

  set open(isOpen) {
    this.toggleAttribute("open", Boolean(isOpen));
  }

  get getToken() {
    return this.#getToken;
  }

  set getToken(ask) {
    this.#getToken = ask;
    this.#rebuild();
  }

  connectedCallback() {
    this.#listening = new AbortController();
    const { signal } = this.#listening;
    DARK.addEventListener("change", () => this.#setTheme(), { signal });
    PHONE.addEventListener("change", () => (this.#dialog?.close(), this.#show()), { signal });
    document.addEventListener("visibilitychange", () => this.#show(), { signal });
    this.open = this.#leftOpen.read() ?? this.open;
    this.#setTheme();
    this.#rebuild();
  }

  disconnectedCallback() {
    this.#listening.abort();
    this.#panel?.chat.close();
    this.#panel = null;
  }

  attributeChangedCallback(name, before, now) {
    if (name === "theme") this.#setTheme();
    else if (name === "open") this.#show();
    else if (before !== now) this.#rebuild();
  }

  get #url() {
    const given = this.getAttribute("agent-url");
    return (given ? new URL(given, location) : new URL(".", import.meta.url)).href.replace(/\/$/, "");
  }

  /** What the user last chose in this tab, which counts for more than the attribute. */
  get #leftOpen() {
    return stored("sessionStorage", this.#url, "open");
  }

  #labels() {
    const labels = { ...LABELS };
    try {
      Object.assign(labels, JSON.parse(this.getAttribute("labels")));
    } catch (error) {
      console.error(`<agent-chat>: labels must be a JSON object. ${error.message}`);
    }
    for (const name of ["heading", "greeting"]) labels[name] = this.getAttribute(name) ?? labels[name];
    return labels;
  }

  #setTheme() {
    const theme = this.getAttribute("theme");
    this.#root.classList.toggle("dark", theme === "dark" || (theme !== "light" && DARK.matches));
  }

  /** Several attributes that change together make one new panel. */
  #rebuild() {
    if (this.#isDue) return;
    this.#isDue = true;
    queueMicrotask(() => {
      this.#isDue = false;
      if (this.isConnected) this.#build();
    });
  }

  #build() {
    const [labels, tokenUrl, isInline] = [this.#labels(), this.getAttribute("token-url"), this.hasAttribute("inline")];
    const api = new AgentApi(this.#url, this.#getToken ?? (tokenUrl && tokenFrom(tokenUrl)), () => this.#rebuild());
    const locale = /^[a-z]{2,3}(-[a-z]{2})?$/i.exec(this.closest("[lang]")?.lang ?? "")?.[0];
    const onNews = () => this.#launcher?.classList.toggle("unread", !this.open);
    this.#panel?.chat.close();
    this.#panel = new Panel(api, labels, locale, isInline ? null : () => this.#choose(false), onNews);
    this.#dialog = this.#launcher = null;
    if (isInline) this.#root.replaceChildren(element("section", { ariaLabel: labels.heading }, this.#panel.node));
    else this.#root.replaceChildren(...this.#bubble(labels));
    this.#show();
  }

  #bubble(labels) {
    this.#launcher = iconButton("chat", labels.open, () => this.#choose(true), "launcher");
    this.#launcher.ariaHasPopup = "dialog";
    this.#dialog = element("dialog", { ariaLabel: labels.heading }, this.#panel.node);
    const dismiss = (event) => {
      event.preventDefault();
      this.#choose(false);
    };
    this.#dialog.onkeydown = (event) => void (event.key === "Escape" && !event.isComposing && dismiss(event));
    // A phone's Back button cancels a modal dialog, and so does a file picker that is left, whose event bubbles.
    this.#dialog.oncancel = (event) => void (event.target === this.#dialog && dismiss(event));
    return [this.#launcher, this.#dialog];
  }

  #choose(isOpen) {
    this.#leftOpen.write(isOpen);
    this.open = isOpen;
    (isOpen ? this.#panel : this.#launcher).focus();
  }

  #show() {
    if (!this.#panel) return;
    if (this.#dialog && this.#dialog.open !== this.open) {
      // On a phone it covers the page, which must then be out of reach. Elsewhere it takes no focus unasked.
      if (!this.open) this.#dialog.close();
      else if (PHONE.matches) this.#dialog.showModal();
      else this.#dialog.open = true;
      this.#launcher.hidden = this.open;
      this.#launcher.classList.remove("unread");
      this.#panel.messages.scrollToEnd();
    }
    this.#panel.watch((this.open || !this.#dialog) && !document.hidden);
  }
}

if (!customElements.get("agent-chat")) customElements.define("agent-chat", AgentChat);
