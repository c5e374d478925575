// Runs the saved evals on the draft, once that is built.
import { ask } from "../console/requests.js";
import { builtDraft } from "./preview.js";

const button = document.querySelector("#run-evals");
const problem = document.querySelector("#run-problem");

button.addEventListener("click", async () => {
  const { runs, csrf } = button.dataset;
  button.disabled = problem.hidden = true;
  try {
    const body = JSON.stringify({ generation: await builtDraft(button.dataset) });
    await ask(runs, { method: "POST", body, headers: { "Content-Type": "application/json", "X-CSRFToken": csrf } });
    location.reload();
  } catch (error) {
    problem.textContent = error.message;
    button.disabled = problem.hidden = false;
  }
});
