// Markdown's blocks, as the nodes that `agentserve/markdown.css` styles. Text that is still arriving is fine.

import { element } from "../../agentserve/chat/dom.js";
import { inline } from "./inline.js";

const MOST_PARSED_CHARS = 50_000;
const DEEPEST = 10;
const MOST_COLUMNS = 50;

const FENCE = /^( *)(`{3,}(?!.*`)|~{3,})/;
const HEADING = /^ {0,3}(#{1,6}) (.*)/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) +/;
const CELL_RULE = /^:?-+:?$/;

/** Show `text` in `container`. Blocks that have not changed stay, and with them the focus and the selection. */
export function showMarkdown(container, text) {
  const lines = text.split(/\r?\n/).map((line) => line.replace(/^\t+/, (tabs) => "    ".repeat(tabs.length)));
  const fresh = text.length > MOST_PARSED_CHARS ? [element("p", { className: "plain" }, text)] : blocks(lines, 0);
  const old = [...container.children];
  fresh.forEach((block, at) => {
    if (!old[at]) container.append(block);
    else if (!old[at].isEqualNode(block)) old[at].replaceWith(block);
  });
  for (const block of old.slice(fresh.length)) block.remove();
}

/** Each reader returns its node and the next line's number, or nothing if the block is not of its kind. */
function blocks(lines, depth) {
  const readers = depth < DEEPEST ? [code, heading, rule, quote, list, table, paragraph] : [paragraph];
  const nodes = [];
  for (let at = 0; at < lines.length; ) {
    if (isBlank(lines[at])) {
      at++;
      continue;
    }
    let found;
    for (const read of readers) found ??= read(lines, at, depth);
    nodes.push(found[0]);
    at = found[1];
  }
  return nodes;
}

const isBlank = (line) => !line.trim();
const indentOf = (line) => line.search(/[^ ]|$/);
const unindent = (line, most) => line.slice(Math.min(most, indentOf(line)));
const startsBlock = (line) => [FENCE, HEADING, RULE, QUOTE, ITEM].some((pattern) => pattern.test(line));

function endOf(lines, at, goesOn) {
  while (at < lines.length && goesOn(lines[at], at)) at++;
  return at;
}

function code(lines, at) {
  const [, indent, fence] = FENCE.exec(lines[at]) ?? [];
  if (!fence) return;
  const closes = (line) => line.startsWith(fence) && !line.replaceAll(fence[0], "");
  const end = endOf(lines, at + 1, (line) => !closes(line.trim()));
  const text = lines.slice(at + 1, end).map((line) => unindent(line, indent.length));
  // It may scroll sideways, which a keyboard can do only to what has the focus.
  return [element("pre", { tabIndex: 0, dir: "ltr" }, element("code", {}, text.join("\n"))), end + 1];
}

/** The page and the widget's own heading have the first two levels. */
function heading(lines, at) {
  const [, marks, text] = HEADING.exec(lines[at]) ?? [];
  if (marks) return [element(marks.length > 2 ? "h4" : "h3", {}, ...inline(text)), at + 1];
}

function rule(lines, at) {
  if (RULE.test(lines[at])) return [element("hr"), at + 1];
}

function quote(lines, at, depth) {
  const end = endOf(lines, at, (line) => QUOTE.test(line));
  const inner = lines.slice(at, end).map((line) => line.replace(QUOTE, ""));
  if (end > at) return [element("blockquote", {}, ...blocks(inner, depth + 1)), end];
}

function list(lines, at, depth) {
  const first = ITEM.exec(lines[at]);
  if (!first) return;
  const node = first[2] ? element("ol", { start: Number(first[2]) }) : element("ul");
  for (let item = first; item && !item[2] === !first[2]; item = ITEM.exec(lines[at] ?? "")) {
    const belongs = (line, n) =>
      isBlank(line) || indentOf(line) >= item[1].length + 2 || !(isBlank(lines[n - 1]) || startsBlock(line));
    const end = endOf(lines, at + 1, belongs);
    const rest = lines.slice(at + 1, end).map((line) => unindent(line, item[0].length));
    node.append(element("li", {}, ...blocks([lines[at].slice(item[0].length), ...rest], depth + 1)));
    at = end;
  }
  return [node, at];
}

function cellsOf(line) {
  const inner = line.trim().replace(/^\||(?<!\\)\|$/g, "");
  return inner.split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));
}

/** The rules under a table's head, if one starts at this line. */
function columnsAt(lines, at) {
  if (!lines[at].includes("|") || !lines[at + 1]?.includes("|")) return;
  const rules = cellsOf(lines[at + 1]);
  if (rules.length <= MOST_COLUMNS && rules.every((each) => CELL_RULE.test(each))) return rules;
}

function table(lines, at) {
  const sides = columnsAt(lines, at)?.map((each) => each.endsWith(":") && (each[0] === ":" ? "center" : "right"));
  if (!sides) return;
  const row = (tag, line) => {
    const cells = cellsOf(line).slice(0, sides.length);
    return element("tr", {}, ...cells.map((cell, n) => element(tag, sides[n] ? { align: sides[n] } : {}, ...inline(cell))));
  };
  const end = endOf(lines, at + 2, (line) => line.includes("|"));
  const body = element("tbody", {}, ...lines.slice(at + 2, end).map((line) => row("td", line)));
  return [element("table", { tabIndex: 0 }, element("thead", {}, row("th", lines[at])), body), end];
}

function paragraph(lines, at) {
  const end = endOf(lines, at + 1, (line, n) => !(isBlank(line) || startsBlock(line) || columnsAt(lines, n)));
  const text = lines.slice(at, end).map((line) => line.trim());
  return [element("p", {}, ...inline(text.join("\n"))), end];
}
