// The card of a call that the user is asked to confirm, or that waits for the team.

import { element } from "../../agentserve/chat/dom.js";
import { parseJson } from "../../agentserve/chat/requests.js";
import { box, button, icon, inWords } from "./controls.js";

const isOwn = ({ request }) => request.policy?.by === "user";
const asText = (value) => (typeof value === "string" ? value : (JSON.stringify(value ?? undefined) ?? ""));

export const titleOf = ({ request, edited }) => (!edited && request.summary) || inWords(request.toolName);

export function stateOf(labels, item) {
  const states = isOwn(item)
    ? { open: labels.toConfirm, approve: labels.confirmed, deny: labels.declined }
    : { open: labels.awaitingApproval, approve: labels.approved, deny: labels.denied };
  return { ...states, expire: labels.expired, cancel: labels.cancelled }[item.outcome ?? "open"];
}

export function approvalCard(view, item) {
  const { request, outcome } = item;
  const asks = isOwn(item) && !outcome;
  const input = item.edited ?? request.input ?? {};
  const editable = asks ? (request.policy.editable ?? []) : [];
  const controls = new Map(editable.map((name) => [name, controlFor(name, input[name])]));
  const rows = [...new Set([...Object.keys(input), ...editable])].flatMap((name) => [
    element("dt", {}, inWords(name)),
    element("dd", { dir: "auto" }, controls.get(name) ?? asText(input[name])),
  ]);
  const state = box("state", icon(!outcome ? "clock" : outcome === "approve" ? "check" : "close"), stateOf(view.labels, item));
  const title = element("p", { dir: "auto" }, titleOf(item));
  const card = element("form", { className: `card ${outcome ?? "open"}`, onsubmit: (event) => event.preventDefault() }, state, title);
  if (rows.length) card.append(element("dl", {}, ...rows));
  if (asks) card.append(choices(view, request, controls));
  return card;
}

function controlFor(name, value) {
  const kind = typeof value;
  const state = kind === "boolean" ? { type: "checkbox", checked: value } : { defaultValue: asText(value) };
  const control = element(asText(value).includes("\n") ? "textarea" : "input", { ariaLabel: inWords(name), ...state });
  if (kind === "number") Object.assign(control, { type: "number", step: "any", required: true });
  control.oninput = () => control.setCustomValidity("");
  return control;
}

/** Return the fields that the user has changed, each of the type that it had. */
function changes(labels, input, controls) {
  const changed = {};
  for (const [name, control] of controls) {
    const was = input[name];
    if (typeof was === "boolean") {
      if (control.checked !== was) changed[name] = control.checked;
    } else if (control.value !== asText(was)) {
      try {
        changed[name] = typeof was === "string" || was == null ? control.value : parseJson(control.value);
      } catch {
        control.setCustomValidity(labels.invalidValue);
      }
    }
  }
  return Object.keys(changed).length ? changed : undefined;
}

function choices({ chat, labels, attempt, focus }, request, controls) {
  const decide = async (decision, input) => {
    focus();
    group.disabled = true;
    group.disabled = await attempt(() => chat.decide(request.callId, decision, input));
  };
  const confirm = () => {
    const input = changes(labels, request.input, controls);
    if (group.form.reportValidity()) decide("approve", input);
  };
  const buttons = [button("primary", confirm, labels.confirm), button("plain", () => decide("deny"), labels.decline)];
  const group = element("fieldset", { className: "choices" }, ...buttons);
  return group;
}
