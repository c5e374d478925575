// Rating a reply, with a comment after a bad one.

import { element } from "../../agentserve/chat/dom.js";
import { box, iconButton } from "./controls.js";

export function feedback({ chat, labels, attempt, announce }, turnId) {
  const thumbs = { up: labels.helpful, down: labels.unhelpful };
  const buttons = Object.entries(thumbs).map(([rating, label]) => iconButton(rating, label, () => rate(rating)));
  const comment = element("input", { ariaLabel: labels.comment, placeholder: labels.comment, maxLength: 2000 });
  const form = element("form", { hidden: true }, comment, element("button", { className: "plain" }, labels.sendComment));
  const thanks = element("span", { hidden: true }, labels.thanks);
  const show = (chosen) => Object.keys(thumbs).forEach((rating, n) => (buttons[n].ariaPressed = rating === chosen));

  async function rate(rating, text) {
    if (!(await attempt(() => chat.rate(turnId, rating, text)))) return;
    show(rating);
    if (text !== undefined) buttons[1].focus();
    form.hidden = rating === "up" || text !== undefined;
    thanks.hidden = !form.hidden;
    if (form.hidden) announce(labels.thanks);
    else comment.focus();
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    rate("down", comment.value);
  };
  show(chat.ratingOf(turnId));
  return box("feedback", ...buttons, thanks, form);
}
