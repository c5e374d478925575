// Sends a failed turn's message again. It stays in the session, so the model sees what its tools have done.

import { api } from "../api.js";
import { byId, page } from "../page.js";
import { fetchStored } from "./attachments.js";
import { sendAs } from "./send_as.js";
import { scrollToEnd } from "../session/live.js";

export async function retry(button) {
  const files = await Promise.all([...button.querySelectorAll("[data-url]")].map(({ dataset }) => fetchStored(dataset)));
  const route = `/session/${page.session}`;
  const { continuationToken } = await api("GET", route);
  const body = { message: button.dataset.text, sendAs: sendAs(byId("composer")), continuationToken, whenBusy: "queue" };
  // The key names the failure, so it is retried once, however many tabs or clicks ask for that.
  await api("POST", route, body, { "Idempotency-Key": `retry-${page.session}-${button.dataset.index}` }, files);
  button.hidden = true;
  scrollToEnd();
}
