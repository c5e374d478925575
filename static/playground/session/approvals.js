// The card of a call that waits for approval.

import { api, parseJson } from "../api.js";
import { byId, page } from "../page.js";

const controlsOf = (card) => [...card.querySelectorAll("[data-read]")];
const shownText = (control) => control.defaultValue ?? control.querySelector("[selected]").value;
const changedIn = (card) => controlsOf(card).filter((control) => control.value !== shownText(control));
const nameOf = (control) => control.name.slice("input.".length);

function valueOf(control) {
  const { value, dataset } = control;
  if (value === "" && dataset.empty) return null;
  try {
    return dataset.read === "text" ? value : parseJson(value);
  } catch {
    throw new Error(`${nameOf(control)}: It must be ${control.inputMode ? "a number" : "valid JSON"}.`);
  }
}

async function decide(source, decision, fields = {}) {
  const card = source.closest(".approval");
  const reason = card.querySelector("[name=reason]").value;
  const revision = Number(card.dataset.revision);
  await api("POST", `/session/${page.session}/approvals/${card.dataset.call}`, { decision, reason, revision, ...fields });
  // A page of cards alone follows no session.
  if (!byId("entries")) location.reload();
}

export const APPROVAL_ACTIONS = {
  deny: (form) => decide(form, "deny"),
  approve(button) {
    const edits = changedIn(button.closest(".approval")).map((each) => [nameOf(each), valueOf(each)]);
    return decide(button, "approve", edits.length ? { input: Object.fromEntries(edits) } : {});
  },
  acknowledge(button) {
    button.closest(".approval").querySelector("[data-action=approve]").hidden = false;
    button.closest("[data-changed]").hidden = true;
  },
};

/** Keep what was typed when a card is rendered again, and let no change slip under a press. */
export function carryOver(shown, entry) {
  const [before, after] = [shown, entry].map((each) => each.querySelector(".approval:has(form)"));
  if (!before || !after) return;
  after.querySelector("[name=reason]").value = before.querySelector("[name=reason]").value;
  const sameInput = before.dataset.revision === after.dataset.revision;
  for (const typed of sameInput ? changedIn(before) : []) {
    controlsOf(after).find((control) => control.name === typed.name).value = typed.value;
  }
  const unread = !sameInput || !before.querySelector("[data-changed]").hidden;
  if (unread && !("approved" in after.dataset)) {
    after.querySelector("[data-action=approve]").hidden = true;
    after.querySelector("[data-changed]").hidden = false;
  }
}
