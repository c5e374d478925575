// The form that runs one tool or one route. Its fields and its JSON are two views of the same input.

import { parseJson } from "../api.js";
import { callTool, curlFor, parseInput, resultCard } from "./calls.js";
import { storage } from "../storage.js";
import { byId, copy, page } from "../page.js";

export function toolTarget({ tool }) {
  const session = () => (byId("in-session")?.checked ? page.session : "");
  return {
    name: tool,
    parse: parseInput,
    run: async (input) => resultCard(await callTool(tool, input, session())),
    curl: (input) => curlFor(tool, input, session()),
  };
}

export function setUpTry(form, target) {
  const [asJson, json, run] = ["as-json", "json", "run"].map(byId);
  const controls = [...form.querySelectorAll("[data-control]")];
  const last = storage("try", target.name);
  const input = () => (asJson.checked ? target.parse(json.value) : readFields(controls));

  function save() {
    json.hidden = !asJson.checked;
    byId("fields").hidden = asJson.checked;
    const fields = Object.fromEntries(controls.map((each) => [each.dataset.name, each.value]));
    last.write({ asJson: asJson.checked, json: json.value, fields });
  }

  async function reporting(work) {
    byId("try-error").replaceChildren();
    try {
      await work();
    } catch (error) {
      byId("try-error").textContent = error.message;
    }
  }

  function switchView() {
    try {
      if (asJson.checked) json.value = JSON.stringify(readFields(controls), null, 2);
      else fillFields(controls, parseInput(json.value));
    } catch (error) {
      asJson.checked = !asJson.checked;
      throw error;
    }
  }

  asJson.addEventListener("input", () => reporting(switchView));
  form.addEventListener("input", save);
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run?.click();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (!run || run.ariaDisabled) return;
    run.ariaDisabled = "true";
    byId("outcome").replaceChildren();
    await reporting(async () => byId("outcome").append(await target.run(input())));
    run.ariaDisabled = null;
  });
  byId("curl").addEventListener("click", () =>
    reporting(() => copy(target.curl(input()), byId("curl"))),
  );

  keepSessionChoice(byId("in-session"));
  const before = last.read();
  if (!before) return;
  [asJson.checked, json.value] = [before.asJson, before.json];
  const fields = new Map(Object.entries(before.fields));
  for (const control of controls) control.value = fields.get(control.dataset.name) ?? "";
  save();
}

function keepSessionChoice(tick) {
  if (!tick) return;
  const outside = storage("try-outside", page.session);
  tick.checked = !outside.read();
  tick.addEventListener("input", () => (tick.checked ? outside.clear() : outside.write(true)));
}

/** An empty field is left out, so that the tool's default applies. */
function readFields(controls) {
  const filled = controls.filter((control) => control.value !== "");
  return Object.fromEntries(filled.map((control) => [control.dataset.name, valueOf(control)]));
}

function valueOf({ value, dataset }) {
  try {
    return dataset.control === "text" ? value : parseJson(value);
  } catch {
    throw new Error(`${dataset.name}: It must be ${dataset.control === "number" ? "a number" : "valid JSON"}.`);
  }
}

function fillFields(controls, input) {
  const wanted = new Map(Object.entries(input));
  for (const control of controls) {
    const value = wanted.get(control.dataset.name);
    const isText = control.dataset.control === "text" && typeof value === "string";
    control.value = isText ? value : (JSON.stringify(value) ?? "");
  }
  const fromFields = new Map(Object.entries(readFields(controls)));
  for (const [name, value] of wanted) {
    if (JSON.stringify(fromFields.get(name)) !== JSON.stringify(value)) {
      throw new Error(`${name}: The form cannot hold this value. Remove it, or stay with JSON.`);
    }
  }
}
