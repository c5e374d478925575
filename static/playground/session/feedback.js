// The buttons that rate a turn, and the comment that goes with a rating.

import { api } from "../api.js";
import { saveTurnAsEval } from "../evals/eval-actions.js";
import { announce, page } from "../page.js";

async function send(entry, rating) {
  const form = entry.querySelector("form.feedback");
  const comment = form.elements.comment.value;
  await api("POST", `/session/${page.session}/feedback`, { turnId: form.dataset.turn, rating, comment });
  for (const button of entry.querySelectorAll("[data-action=rate]")) button.ariaPressed = button.value === rating;
  form.dataset.rating = rating;
  form.hidden = false;
  form.elements.saveTurn.hidden = rating !== "down";
  form.querySelector("[role=status]").textContent = comment.trim() && "Saved";
  announce(`Rated ${rating}`);
}

export const FEEDBACK_ACTIONS = {
  rate: (button) => send(button.closest(".entry"), button.value),
  comment: (form) => send(form.closest(".entry"), form.dataset.rating),

  /** A comment that is typed but not yet saved belongs in the case too. */
  async saveTurn(button) {
    if (button.form) await FEEDBACK_ACTIONS.comment(button.form);
    await saveTurnAsEval(button.value);
  },
};
