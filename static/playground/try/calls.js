// Direct tool calls, for the Try form and for slash commands.

import { api, parseJson } from "../api.js";
import { byId, element, page } from "../page.js";

const bodyOf = (input, sessionId) => ({ input, sessionId: sessionId || undefined });
export const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export async function callTool(name, input, sessionId) {
  try {
    return await api("POST", `/tools/${name}`, bodyOf(input, sessionId));
  } catch (error) {
    if (error.status === 0) error.message += " The tool may have run. Check before you try again.";
    throw error;
  }
}

export const curlCredential = () => [byId("curl").dataset.credential].filter(Boolean);

export function curlFor(name, input, sessionId) {
  return [
    `curl ${quoted(`${page.origin}${page.prefix}/v1/tools/${name}`)}`,
    ...curlCredential(),
    "-H 'Content-Type: application/json'",
    `-d ${quoted(JSON.stringify(bodyOf(input, sessionId)))}`,
  ].join(" \\\n  ");
}

export function parseInput(text) {
  let input;
  try {
    input = parseJson(text);
  } catch (error) {
    throw new Error(`The input is not valid JSON: ${error.message}`);
  }
  if (!input || typeof input !== "object" || Array.isArray(input)) {
    throw new Error("The input must be a JSON object.");
  }
  return input;
}

export function resultCard({ toolName, status, stubbed, durationMs, result, files = [] }) {
  const card = byId("result-card").content.firstElementChild.cloneNode(true);
  const state = stubbed ? "stubbed" : status;
  card.querySelector("code").textContent = toolName;
  card.querySelector(".badge").classList.add(state);
  card.querySelector(".badge").textContent = state[0].toUpperCase() + state.slice(1);
  card.querySelector(".figure").textContent = `${durationMs.toLocaleString("en")} ms`;
  card.querySelector("pre").textContent =
    typeof result === "string" ? result : JSON.stringify(result, null, 2);
  if (files.length) card.append(element("ul", { className: "attached", ariaLabel: "Files" }, ...files.map(fileItem)));
  return card;
}

/** A call with no session brings the bytes. As a blob, HTML or SVG would open as a page of ours. */
function fileItem({ name, mediaType, url, data }) {
  const isPicture = page.pictures.split(" ").includes(mediaType);
  const type = isPicture ? mediaType : "application/octet-stream";
  const href = url ?? URL.createObjectURL(new Blob([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], { type }));
  const picture = isPicture ? [element("img", { src: href, alt: `Picture ${name}` })] : [];
  const caption = element("span", {}, element("bdi", {}, name));
  return element("li", {}, element("a", { href, download: name }, ...picture, caption));
}
