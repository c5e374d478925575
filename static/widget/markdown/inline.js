// Markdown within a paragraph. It builds nodes and never parses HTML, so a model's text cannot run or fetch anything.

import { element } from "../../agentserve/chat/dom.js";

// Every repetition is bounded, because the text is a stranger's.
const TOKEN = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<!`)(?<ticks>`{1,4})(?!`)(?<code>[^]{1,2000}?)(?<!`)\k<ticks>(?!`)/,
    /(?<image>!?)\[(?<label>(?:[^[\]\n]|\[[^[\]\n]{0,100}\]){0,500})\]\(<?(?<target>(?:[^\s()<>]|\([^\s()]{0,200}\)){0,2000})>?(?: "[^"\n]{0,200}")?\)/,
    /<(?<bracketed>(?:https?:\/\/|mailto:)[^\s<>]{1,2000})>/,
    /\b(?<bare>https?:\/\/(?:[^\s<>()]|\([^\s<>()]{0,200}\)){1,2000}(?<![.,;:!?'"*_~\]]))/,
    /(?<marks>\*{1,3}|_{1,3}|~~)/,
    /&(?<entity>amp|lt|gt|quot|nbsp|#\d{1,5});/,
    /(?<newline>\n|<br ?\/?>)/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);
const ENTITIES = { amp: "&", lt: "<", gt: ">", quot: '"', nbsp: "\u00a0" };
const SCHEMES = ["http:", "https:", "mailto:"];
const WORD = /[\p{L}\p{N}]/u;
const MOST_OPEN_MARKS = 20;

/** A link that opens apart from the page. With any other scheme, only its label is shown. */
export function link(address, ...label) {
  const url = URL.canParse(address, location) && new URL(address, location);
  if (!address || !SCHEMES.includes(url.protocol)) return element("span", {}, ...label);
  return element("a", { href: url.href, target: "_blank", rel: "noopener noreferrer nofollow" }, ...label);
}

/** Return an array of nodes and strings. */
export function inline(text, inLink = false) {
  const parts = [];
  const open = [];
  let done = 0;
  for (const match of text.matchAll(TOKEN)) {
    if (match.index > done) parts.push(text.slice(done, match.index));
    done = match.index + match[0].length;
    if (match.groups.marks) emphasise(parts, open, match[0], text[match.index - 1] ?? " ", text[done] ?? " ");
    else parts.push(nodeOf(match, inLink));
  }
  return [...parts, text.slice(done)];
}

function nodeOf({ 0: whole, groups }, inLink) {
  const { escaped, code, image, label, target, bracketed, bare, entity, newline } = groups;
  if (escaped) return escaped;
  if (code) return element("code", {}, code.replace(/^ ([^]+) $/, "$1"));
  if (entity) return ENTITIES[entity] ?? String.fromCodePoint(entity.slice(1));
  if (newline) return element("br");
  if (inLink) return label ?? whole;
  if (bracketed ?? bare) return link(bracketed ?? bare, bracketed ?? bare);
  // Loading an image would tell its host whatever the model put in the address.
  return image ? link(target, label || target) : link(target, ...inline(label || target, true));
}

/** Marks close the latest ones of their kind, or else may open. Those left open stay as text. */
function emphasise(parts, open, marks, before, after) {
  const inWord = (neighbour) => marks[0] === "_" && WORD.test(neighbour);
  const [mayClose, mayOpen] = [/\S/.test(before) && !inWord(after), /\S/.test(after) && !inWord(before)];
  while (marks && mayClose) {
    const found = open.findLastIndex((at) => parts[at][0] === marks[0]);
    const at = open[found];
    if (found < 0 || at === parts.length - 1) break;
    // In *a**b**c* the pair in the middle opens.
    if (mayOpen && WORD.test(after) && parts[at].length + marks.length === 3) break;
    const used = Math.min(2, marks.length, parts[at].length);
    const tag = marks[0] === "~" ? "s" : used === 2 ? "strong" : "em";
    parts.push(element(tag, {}, ...parts.splice(at + 1)));
    parts[at] = parts[at].slice(used);
    open.length = parts[at] ? found + 1 : found;
    marks = marks.slice(used);
  }
  if (!marks) return;
  if (mayOpen && open.length < MOST_OPEN_MARKS) open.push(parts.length);
  parts.push(marks);
}
