// Sends a message once, however often its sender or the network makes it try.

import { api } from "../api.js";
import { storage } from "../storage.js";
import { page } from "../page.js";
import { newKey } from "../double_submit.js";

const unconfirmed = storage("unconfirmed", page.session);
let attempt = unconfirmed.read();

/** `whenBusy` is left out to answer a question. */
export async function deliver(content, files, whenBusy) {
  // A message that got no answer may have arrived, so it is repeated exactly, under its first key.
  const fingerprint = JSON.stringify([content, files.map((file) => [file.name, file.size, file.lastModified])]);
  if (attempt?.fingerprint !== fingerprint) attempt = { fingerprint, whenBusy, key: newKey() };
  unconfirmed.write(attempt);
  try {
    const accepted = await post(content, files, attempt);
    forget();
    return accepted;
  } catch (error) {
    if (error.status >= 400 && error.status < 500) forget();
    throw error;
  }
}

function forget() {
  attempt = null;
  unconfirmed.clear();
}

async function post(content, files, { key, whenBusy }, tries = 3) {
  const headers = { "Idempotency-Key": key };
  if (!page.session) return api("POST", "/session", content, headers, files);
  const route = `/session/${page.session}`;
  const { continuationToken } = await api("GET", route);
  try {
    return await api("POST", route, { ...content, continuationToken, whenBusy }, headers, files);
  } catch (error) {
    if (error.code !== "stale_token" || tries === 1) throw error;
    return post(content, files, { key, whenBusy }, tries - 1); // Another tab sent one just now.
  }
}
