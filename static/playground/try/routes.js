// Requests to a channel's route, for the Try form.

import { parseJson } from "../api.js";
import { curlCredential, quoted, resultCard } from "./calls.js";
import { byId, element, page, sessionUrl } from "../page.js";
import { doubleSubmitHeader } from "../double_submit.js";

export function routeTarget({ method, route, base, auth }) {
  const mode = () => byId("try-mode").value;

  function describe(input) {
    const address = byId("try-address").value.trim();
    const unfilled = address.split("?")[0].match(/\{\w+(:path)?\}/);
    if (unfilled) throw new Error(`Path: Put a value in place of ${unfilled[0]}.`);
    const root = `${page.prefix}/v1/channels/${base}`;
    const url = new URL(`${root}/${address.replace(/^\//, "")}`, location.origin);
    if (!url.pathname.startsWith(`${root}/`)) throw new Error("Path: It must stay within the channel.");
    const text = typeof input === "string" ? input : JSON.stringify(input);
    const body = ["GET", "HEAD"].includes(method) ? undefined : text;
    const headers = new Headers(body === undefined ? {} : { "Content-Type": "application/json" });
    if (mode()) headers.set("X-Agent-Eval", mode());
    for (const line of byId("try-headers").value.split("\n").filter((each) => each.trim())) {
      const [, name, value] = line.match(/^\s*([\w-]+)\s*:(.*)/) ?? [];
      if (!name) throw new Error("Headers: Write each on a line of its own, as Name: value.");
      headers.set(name, value);
    }
    return { path: url.pathname + url.search, headers, body };
  }

  async function run(input) {
    const { path, headers, body } = describe(input);
    const once = doubleSubmitHeader(method, path, body, [...headers]);
    for (const header of Object.entries({ "X-CSRFToken": page.csrf, ...once })) headers.set(...header);
    const began = performance.now();
    const response = await fetch(path, { method, headers, body }).catch(() => {
      throw new Error("The server did not answer. The route may have run.");
    });
    const card = resultCard({
      toolName: `HTTP ${response.status}`,
      status: response.ok ? "completed" : "failed",
      durationMs: Math.round(performance.now() - began),
      result: readable(await response.text()),
    });
    const sessions = response.headers.get("X-Agent-Sessions")?.split(",") ?? [];
    const links = sessions.map((id) => element("a", { className: "button", href: sessionUrl(id) }, "Open the session"));
    return element("div", { className: "stack" }, card, element("div", { className: "row start" }, ...links));
  }

  function curl(input) {
    const { path, headers, body } = describe(input);
    return [
      `curl ${method === "HEAD" ? "-I" : `-X ${method}`} ${quoted(page.origin + path)}`,
      ...(mode() || auth === "server" ? curlCredential() : []),
      ...[...headers].map(([name, value]) => `-H ${quoted(`${name}: ${value}`)}`),
      ...(body === undefined ? [] : [`--data-raw ${quoted(body)}`]),
    ].join(" \\\n  ");
  }

  // What is typed as JSON is sent byte for byte, so that a signature of it holds.
  return { name: route, parse: (text) => text, run, curl };
}

function readable(text) {
  try {
    return parseJson(text);
  } catch {
    return text;
  }
}
