// The buttons that save a session as an eval, and start, cancel and delete runs.

import { api } from "../api.js";
import { byId, element, page } from "../page.js";

const tab = `${page.prefix}/playground?view=evals`;

async function start(wish) {
  const { id } = await api("POST", "/evals/runs", wish);
  location.assign(`${tab}&run=${id}`);
}

function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/x-python" }));
  element("a", { href, download: name }).click();
}

const fileNotice = ({ url, name, path }) => [" Put ", element("a", { href: url, download: name }, name), ` at ${path}.`];

/** Open the dialog as it is before anything is saved, and return its form. */
function openDialog(turnId) {
  const form = byId("save-eval").querySelector("form");
  const { save, run } = form.elements;
  form.reset();
  form.dataset.turn = turnId;
  for (const line of form.querySelectorAll("[role=alert], [role=status]")) line.textContent = "";
  byId("save-eval-name").hidden = save.hidden = false;
  form.querySelector("pre").hidden = run.hidden = true;
  byId("save-eval").showModal();
  return form;
}

/** Save the session as far as this turn, under a name that the server chooses. */
export const saveTurnAsEval = (turnId) => EVAL_ACTIONS.saveEval(openDialog(turnId));

export const EVAL_ACTIONS = {
  openSave() {
    openDialog("");
    byId("case-name").focus();
  },

  closeSave: () => byId("save-eval").close(),

  async saveEval(form) {
    const [alert, status, source] = form.querySelectorAll("[role=alert], [role=status], pre");
    const { caseName, save, run } = form.elements;
    alert.textContent = "";
    try {
      const saved = await api("POST", `/session/${page.session}/eval`, { name: caseName.value, turnId: form.dataset.turn });
      Object.assign(source, { textContent: saved.source, hidden: false });
      status.textContent = saved.written ? `Saved as ${saved.path}.` : `Put the file at ${saved.path}.`;
      if (!saved.written) status.append(...saved.files.flatMap(fileNotice));
      if (!saved.written) return download(saved.path.split("/").pop(), saved.source);
      byId("save-eval-name").hidden = save.hidden = true;
      Object.assign(run, { value: saved.caseId, hidden: false }).focus();
    } catch (error) {
      // A toast would lie under the dialog.
      alert.textContent = error.message;
    }
  },

  runCase(button) {
    byId("save-eval").close();
    return start({ ids: [button.value], exact: true });
  },

  startEvals(form) {
    const ids = new FormData(form).getAll("case");
    if (!ids.length) throw new Error("Select at least one case.");
    return start({ ids, exact: true, repeat: Number(form.elements.repeat.value), name: form.elements.label.value });
  },

  cancelRun: ({ dataset }) => api("POST", `/evals/runs/${dataset.run}/cancel`),

  async deleteRun({ dataset }) {
    if (!confirm("Delete this run with the sessions that it made? This cannot be undone.")) return;
    await api("DELETE", `/evals/runs/${dataset.run}`);
    location.assign(tab);
  },
};
