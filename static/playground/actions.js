// The buttons and small forms that change a session. Each names its handler in `data-action`.

import { api } from "./api.js";
import { EVAL_ACTIONS } from "./evals/eval-actions.js";
import { FEEDBACK_ACTIONS } from "./session/feedback.js";
import { APPROVAL_ACTIONS } from "./session/approvals.js";
import { retry } from "./chat/retry.js";
import { draftOf } from "./storage.js";
import { copy, page, sessionUrl, toast } from "./page.js";

const session = `/session/${page.session}`;
const answer = ({ dataset }, text) => api("POST", `${session}/questions/${dataset.call}`, { answer: text });

const ACTIONS = {
  ...EVAL_ACTIONS,
  ...FEEDBACK_ACTIONS,
  ...APPROVAL_ACTIONS,
  answer: (form) => answer(form, form.elements.answer.value),
  choose: (button) => answer(button, button.value),
  stop: () => api("POST", `${session}/stop`),
  retry,
  copy: (button) => copy(button.dataset.text, button),

  async fork(button) {
    const { sessionId } = await api("POST", `${session}/fork`, { atIndex: Number(button.dataset.index) });
    const message = button.closest(".entry.message");
    if (message) {
      const links = [...message.querySelectorAll(".attached a")];
      const files = links.map(({ href, dataset }) => ({ url: href, name: dataset.name }));
      draftOf(sessionId).write({ text: message.querySelector(".bubble")?.textContent, files });
    }
    location.assign(sessionUrl(sessionId));
  },

  async dispatch({ dataset }) {
    const { sessionId, status, reason } = await api("POST", `/dev/schedules/${dataset.schedule}`);
    if (sessionId && !reason) location.assign(sessionUrl(sessionId));
    else toast(`${dataset.schedule}: ${status}. ${reason ?? ""}`);
  },

  async delete() {
    if (!confirm("Delete this session with its events and its workspace? This cannot be undone.")) return;
    await api("DELETE", session);
    draftOf(page.session).clear();
    location.assign(`${page.prefix}/playground`);
  },
};

async function act(event, source) {
  if (!source) return;
  event.preventDefault();
  if (source.ariaBusy) return;
  source.ariaBusy = "true";
  try {
    await ACTIONS[source.dataset.action](source);
  } catch (error) {
    toast(error.message);
  }
  source.ariaBusy = null;
}

export function setUpActions() {
  document.addEventListener("click", (event) => act(event, event.target.closest("button[data-action]")));
  document.addEventListener("submit", (event) => act(event, event.target.closest("form[data-action]")));
}
