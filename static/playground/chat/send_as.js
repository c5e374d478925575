// The customer in whose name the chat box sends.

import { byId } from "../page.js";
import { parseJson } from "../api.js";
import { storage } from "../storage.js";

// It outlasts the text and holds for the next session too, as Dry run does.
const stored = storage("sendAs");
const FIELDS = ["userId", "userName", "userClaims"];

export function setUpSendAs({ elements }) {
  const { asUser } = elements;
  if (!asUser) return;
  const fieldset = byId("send-as");
  const draw = () => (fieldset.hidden = fieldset.disabled = !asUser.checked);

  function save() {
    stored.write({ on: asUser.checked, ...Object.fromEntries(FIELDS.map((name) => [name, elements[name].value])) });
    draw();
  }

  const chosen = stored.read() ?? {};
  asUser.checked = Boolean(chosen.on);
  for (const name of FIELDS) elements[name].value = chosen[name] ?? "";
  for (const control of [asUser, fieldset]) control.addEventListener("input", save);
  draw();
}

/** Return a message's `sendAs`, or nothing if the caller writes as themselves. */
export function sendAs({ elements: { asUser, userId, userName, userClaims } }) {
  if (!asUser?.checked) return undefined;
  return { id: userId.value.trim(), name: userName.value.trim() || null, claims: claimsIn(userClaims.value) };
}

function claimsIn(text) {
  try {
    return parseJson(text.trim() || "{}");
  } catch {
    throw new Error('The claims must be a JSON object, such as {"plan": "pro"}.');
  }
}
