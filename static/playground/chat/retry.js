// Sends a failed turn's message again. It stays in the session, so the model sees what its tools have done.

import { deliver } from "./outbox.js";
import { sendAs } from "./send_as.js";
import { scrollToEnd } from "../session/live.js";

async function fetchFile({ url, name }) {
  const response = await fetch(url).catch(() => null);
  if (!response?.ok) throw new Error(`${name} could not be fetched. Attach it to a new message.`);
  const blob = await response.blob();
  return new File([blob], name, { type: blob.type, lastModified: 0 });
}

export async function retry(button) {
  const files = await Promise.all([...button.querySelectorAll("[data-url]")].map(({ dataset }) => fetchFile(dataset)));
  await deliver({ message: button.dataset.text, sendAs: sendAs(document.getElementById("composer")) }, files, "queue");
  button.hidden = true;
  scrollToEnd();
}
