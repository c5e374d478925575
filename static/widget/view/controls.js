// Icons, buttons and the small things that several parts of the view use.

import { element } from "../../agentserve/chat/dom.js";

const ICONS = {
  chat: "M5 4h14a2 2 0 0 1 2 2v9a2 2 0 0 1-2 2h-7l-5 4v-4H5a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2Z",
  close: "M6 6l12 12M18 6 6 18",
  add: "M12 5v14M5 12h14",
  clock: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18ZM12 7.5V12l3 2",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M8 8h8v8H8Z",
  attach: "M16 8v8a4 4 0 0 1-8 0V6.5a2.5 2.5 0 0 1 5 0V15a1 1 0 0 1-2 0V8",
  file: "M13 3H7a1 1 0 0 0-1 1v16a1 1 0 0 0 1 1h11a1 1 0 0 0 1-1V9l-6-6v6h6",
  check: "M5 12.5 10 17l9-10",
  up: "M8 11v9H4v-9h4l4-7c2 0 2.5 2 1.5 6H19c1 0 1.5 1 1.2 2l-1.7 6.5c-.2 1-1 1.5-2 1.5H8",
  down: "M8 13V4H4v9h4l4 7c2 0 2.5-2 1.5-6H19c1 0 1.5-1 1.2-2l-1.7-6.5c-.2-1-1-1.5-2-1.5H8",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

export const box = (className, ...children) => element("div", { className }, ...children);

export const button = (className, onclick, ...children) => element("button", { type: "button", className, onclick }, ...children);

export function iconButton(name, label, onclick, className = "icon") {
  return Object.assign(button(className, onclick, icon(name)), { ariaLabel: label, title: label });
}

export const spoken = (text) => element("span", { className: "spoken" }, text);

/** A tool's or a field's name as words. */
export function inWords(name) {
  const words = name.replace(/^.*__/, "").replace(/([a-z])([A-Z])/g, "$1 $2").replace(/[_-]+/g, " ").trim().toLowerCase();
  return words.charAt(0).toUpperCase() + words.slice(1);
}

/** Give `parent` these children. Those that it has stay where they are, and so keep the focus. */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}
