// The passages that a reply refers to by number. Each opens to show its text.

import { element } from "../../agentserve/chat/dom.js";
import { filled } from "../../agentserve/chat/picked_files.js";
import { box } from "./controls.js";

export function citations({ labels }, cited = []) {
  const passage = ({ number, source, title, page, text }) => {
    const where = [title || source, page && filled(labels.page, { page })].filter(Boolean).join(", ");
    const summary = element("summary", { title: source }, `[${number}] ${where}`);
    return element("details", {}, summary, element("p", { dir: "auto" }, text));
  };
  return cited.length ? [box("sources", element("span", {}, labels.sources), ...cited.map(passage))] : [];
}
