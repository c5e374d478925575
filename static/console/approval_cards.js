// The cards of the inbox and of a request's own page. A card that a colleague decides keeps its
// place and its size, and one that they change is only replaced when its reader asks. So nothing
// moves under a finger that is about to press Approve, and nothing typed is lost.
import { ask } from "./requests.js";

export const cards = document.querySelector("#cards");
export const openCards = () => [...cards.querySelectorAll(".c-approval:not(.c-ended)")];

const statusOf = (card) => card.querySelector("[role=status]");
const approveButton = (card) => card.querySelector("[value=approve]");

export function say(text) {
  const summary = document.querySelector("#summary");
  if (summary.textContent !== text) summary.textContent = text;
}

function tell(card, text, { recorded = false } = {}) {
  statusOf(card).textContent = text;
  statusOf(card).classList.toggle("c-recorded", recorded);
}

function end(card, outcome) {
  card.classList.add("c-ended");
  for (const field of card.querySelectorAll("textarea, input, select")) field.disabled = true;
  tell(card, outcome);
}

function replace(card, html) {
  card.insertAdjacentHTML("afterend", html);
  const fresh = card.nextElementSibling;
  card.remove();
  return fresh;
}

function markChanged(card) {
  approveButton(card)?.remove();
  card.querySelector("[data-refresh]").hidden = false;
  tell(card, "A colleague has changed the input.");
}

/** Ask what became of the open cards, show that, and return the server's answer. */
export async function catchUp(query) {
  const asked = openCards();
  for (const card of asked) query.append("open", card.dataset.id);
  const changes = await ask(`${cards.dataset.changes}?${query}`);
  for (const card of asked) {
    if (card.ariaBusy || card.matches(".c-ended")) continue;
    const [outcome, progress] = [changes.ended[card.dataset.id], changes.progress[card.dataset.id]];
    if (outcome) end(card, outcome);
    else if (progress?.revision > Number(card.dataset.revision)) markChanged(card);
    else if (progress) card.querySelector("[data-progress]").textContent = progress.text;
    const said = changes.said[card.dataset.id];
    if (said && said.at !== card.dataset.said) {
      card.dataset.said = said.at;
      tell(card, `There is a new message: “${said.text}”`);
    }
  }
  return changes;
}

cards.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  let card = form.closest(".c-approval");
  if (card.ariaBusy) return;
  card.ariaBusy = "true";
  try {
    const body = new URLSearchParams(new FormData(form, event.submitter));
    const answer = await ask(form.action, { method: "POST", body });
    if (answer.card) tell((card = replace(card, answer.card)), answer.outcome, { recorded: true });
    else end(card, answer.outcome);
  } catch (error) {
    if (["already_resolved", "not_found"].includes(error.code)) end(card, `Too late. ${error.message}`);
    else tell(card, error.message);
  }
  card.ariaBusy = null;
  statusOf(card).focus();
});

cards.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-refresh]")) return;
  const card = target.closest(".c-approval");
  try {
    const reason = target.form.elements.reason?.value ?? "";
    const fresh = replace(card, (await ask(`${target.form.action}?part`)).card);
    const field = fresh.querySelector("[name=reason]");
    if (field) field.value = reason;
    fresh.scrollIntoView();
  } catch (error) {
    tell(card, error.message);
  }
});
