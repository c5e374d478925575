// A page that answers a form takes the agent's address, so a reload repeats nothing.
const address = document.querySelector("[data-address]")?.dataset.address;
if (address && address !== location.pathname) history.replaceState(null, "", address);

// A second click would deploy twice, and its answer would replace the one that holds the token.
let sent = false;
addEventListener("pageshow", () => (sent = false));
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (sent || (form.dataset.confirm && !confirm(form.dataset.confirm))) event.preventDefault();
  else sent = true;
  // The person may have stopped a request that hung.
  setTimeout(() => (sent = false), 10_000);
});

const draft = document.querySelector("[data-unsaved]");
draft?.addEventListener("input", () => (draft.dataset.unsaved = "yes"));
addEventListener("beforeunload", (event) => {
  if (draft?.dataset.unsaved && !sent) event.preventDefault();
});

for (const button of document.querySelectorAll("button[data-name]")) {
  button.addEventListener("click", () => {
    const { name, agent, value } = document.querySelector("#secret").elements;
    name.value = button.dataset.name;
    if (agent) agent.value = button.dataset.agent;
    value.focus();
  });
}

// The server refuses an unknown agent too, but its answer cannot bring the value back.
const secret = document.querySelector("#secret:has(#slugs)");
secret?.addEventListener("input", checkAgent);
function checkAgent() {
  const { agent, not_deployed_yet: later } = secret.elements;
  const slug = agent.value.trim();
  const known = !slug || later.checked || [...agent.list.options].some(({ value }) => value === slug);
  agent.setCustomValidity(known ? "" : `There is no agent ${slug}. Correct the name, or tick the box below.`);
}

const stale = document.querySelector("#stale");
function sayStale(why) {
  stale.hidden = !why;
  if (stale.textContent !== why) stale.textContent = why;
}

const log = document.querySelector("#log");
let following = true;
function follow() {
  if (!log || !following) return;
  const lines = [...log.querySelectorAll(".h-line")];
  for (const line of lines.slice(0, -log.dataset.kept)) line.remove();
  log.scrollTop = log.scrollHeight;
}
follow();

document.addEventListener("htmx:sendError", () => sayStale("The server does not answer."));
document.addEventListener("htmx:afterSwap", follow);
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const { responseURL, status } = detail.xhr;
  if (new URL(responseURL).pathname.endsWith("/admin/login/")) {
    detail.shouldSwap = false;
    sayStale("You were signed out. Reload the page to sign in.");
  } else {
    sayStale(status < 400 ? "" : `The server refused (${status}). Reload the page.`);
  }
  if (log) following = log.scrollHeight - log.scrollTop - log.clientHeight < 24;
});
