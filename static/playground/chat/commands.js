// Slash commands: `/tool {"json": 1}`, `/tool name=value`, or `/tool value` for its first parameter.

import { api, parseJson } from "../api.js";
import { callTool, parseInput, resultCard } from "../try/calls.js";
import { byId, element, page } from "../page.js";

const COMMAND = /^\/([\w-]+)(?:\s+(.*))?$/s;
const PAIR = /([\w-]+)=("(?:[^"\\]|\\.)*"|\S*)\s*/gy;

export const isCommand = (text) => COMMAND.test(text);

async function allowedTools() {
  const { tools } = await api("GET", "/info");
  const allowed = tools.filter((tool) => !tool.script && (page.mayApprove || !tool.needsApproval));
  return allowed.sort((a, b) => a.builtin - b.builtin);
}

/** Return whether it ran. */
export async function runCommand(text) {
  const [, name, rest = ""] = text.match(COMMAND);
  const tool = (await allowedTools()).find((each) => each.name === name);
  if (!tool) {
    throw new Error(`You can run no tool named ${name}. To send this as a message, start it with a space.`);
  }
  const input = inputFrom(rest.trim(), tool.inputSchema);
  const shown = { ...defaultsOf(tool.inputSchema), ...input };
  if (tool.needsApproval && !confirm(`Approve and run ${name}?\n\n${JSON.stringify(shown, null, 2)}`)) {
    return false;
  }
  if (!page.session && tool.effect === "write" && byId("composer").elements.dryRun.checked) {
    throw new Error(`${name} would run for real. A dry run begins with a session's first message.`);
  }
  const answer = await callTool(name, input, page.session);
  // In a session the call is logged, and arrives as any other does.
  if (!page.session) byId("scratch").append(resultCard(answer));
  return true;
}

function defaultsOf({ properties = {} }) {
  const having = Object.entries(properties).filter(([, schema]) => "default" in schema);
  return Object.fromEntries(having.map(([name, schema]) => [name, schema.default]));
}

function inputFrom(text, { properties = {} }) {
  if (!text) return {};
  if (text.startsWith("{")) return parseInput(text);
  const pairs = [...text.matchAll(PAIR)];
  if (!pairs.length) {
    const [first] = Object.keys(properties);
    if (!first) throw new Error("This tool takes no input.");
    return { [first]: valueFrom(text, properties[first]) };
  }
  const stray = text.slice(pairs.map(([whole]) => whole).join("").length);
  if (stray) throw new Error(`Expected name=value at: ${stray}. Put a value with spaces in quotes.`);
  return Object.fromEntries(pairs.map(([, name, value]) => [name, valueFrom(value, properties[name])]));
}

function valueFrom(text, schema = {}) {
  const takesText = [schema, ...(schema.anyOf ?? [])].some((option) => option.type === "string");
  try {
    return takesText && !text.startsWith('"') ? text : parseJson(text);
  } catch {
    return text; // The server says what the parameter takes.
  }
}

export function setUpCommands(box) {
  const menu = byId("commands");
  let tools;
  let active = 0;

  function highlight(place) {
    active = (place + menu.children.length) % menu.children.length;
    [...menu.children].forEach((option, n) => (option.ariaSelected = String(n === active)));
    box.setAttribute("aria-activedescendant", menu.children[active].id);
    menu.children[active].scrollIntoView({ block: "nearest" });
  }

  function close() {
    menu.hidden = true;
    box.removeAttribute("aria-activedescendant");
  }

  function choose(option) {
    box.value = `/${option.dataset.name} `;
    box.dispatchEvent(new Event("input", { bubbles: true }));
  }

  async function suggest() {
    const typed = () => box.value.match(/^\/([\w-]*)$/)?.[1];
    if (typed() === undefined) {
      tools = null; // The next command reads them afresh, since a save may have changed them.
      return close();
    }
    const known = await (tools ??= allowedTools().catch(() => []));
    const matches = known.filter((tool) => typed() !== undefined && tool.name.startsWith(typed()));
    if (!matches.length) return close();
    menu.replaceChildren(...matches.map(optionFor));
    menu.hidden = false;
    highlight(0);
  }

  box.addEventListener("input", suggest);
  box.addEventListener("blur", close);
  box.addEventListener("keydown", (event) => {
    const pick = () => choose(menu.children[active]);
    const keys = {
      ArrowDown: () => highlight(active + 1),
      ArrowUp: () => highlight(active - 1),
      Enter: pick,
      Tab: pick,
      Escape: close,
    };
    if (menu.hidden || !keys[event.key]) return;
    event.preventDefault();
    keys[event.key]();
  });
  menu.addEventListener("mousedown", (event) => {
    event.preventDefault();
    const option = event.target.closest("li");
    if (option) choose(option);
  });
}

function optionFor({ name, description, inputSchema }) {
  const parameters = Object.keys(inputSchema.properties ?? {}).map((each) => `${each}=`);
  const option = element(
    "li",
    { id: `command-${name}`, role: "option" },
    element("code", {}, `/${name} `, element("i", {}, parameters.join(" "))),
    element("span", {}, description),
  );
  option.dataset.name = name;
  return option;
}
