// The passages that a reply refers to by number. Each opens to show its text.

import { element } from "../../agentserve/chat/dom.js";
import { filled } from "../../agentserve/chat/picked_files.js";
import { showMarkdown } from "../markdown/blocks.js";
import { box } from "./controls.js";

// The server turns Word files and web pages into Markdown too.
const IS_MARKDOWN = /\.(md|markdown|docx|html?)$/i;

function body({ source, title, text }) {
  if (!IS_MARKDOWN.test(source)) return element("p", { className: "passage", dir: "auto" }, text);
  const node = element("div", { className: "passage markdown", dir: "auto" });
  const heading = `# ${title}\n`; // The summary has it already.
  showMarkdown(node, text.startsWith(heading) ? text.slice(heading.length) : text);
  return node;
}

export function citations({ labels }, cited = []) {
  const passage = ({ number, source, title, page, text }) => {
    const where = [title || source, page && filled(labels.page, { page })].filter(Boolean).join(", ");
    const summary = element("summary", { title: source }, `[${number}] ${where}`);
    return element("details", {}, summary, body({ source, title, text }));
  };
  return cited.length ? [box("sources", element("span", {}, labels.sources), ...cited.map(passage))] : [];
}
