// The panel that shows one event. The address bar names that event, so every step has a URL.

import { fragment } from "../api.js";
import { byId, toast } from "../page.js";

export function setUpInspector() {
  const panel = byId("inspector");
  let opener;
  let wanted;

  function mark() {
    const shown = panel.querySelector("[data-event]")?.dataset.event;
    for (const row of document.querySelectorAll(".trace [data-inspect]")) {
      row.ariaCurrent = row.dataset.inspect === shown ? "step" : null;
    }
  }

  function show(index, ...content) {
    const url = new URL(location);
    if (index === null) url.searchParams.delete("event");
    else url.searchParams.set("event", index);
    history.replaceState(null, "", url);
    panel.replaceChildren(...content);
    panel.hidden = index === null;
    mark();
  }

  async function open(link) {
    const index = (wanted = new URL(link.href).searchParams.get("event"));
    const stepping = panel.contains(link);
    if (!stepping) opener = link;
    const content = await fragment("step", { event: index });
    if (index !== wanted) return;
    show(index, content);
    ((stepping && panel.querySelector(`[aria-label="${link.ariaLabel}"]`)) || panel).focus();
  }

  function close() {
    show((wanted = null));
    (opener?.isConnected ? opener : byId("view")).focus();
  }

  document.addEventListener("click", (event) => {
    if (event.target.closest("[data-close]")) return close();
    const link = event.target.closest("a[data-inspect]");
    if (!link || event.metaKey || event.ctrlKey || event.shiftKey) return;
    event.preventDefault();
    open(link).catch((error) => toast(error.message));
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape" && !event.defaultPrevented && !panel.hidden) close();
  });
  document.addEventListener("session:rendered", mark);
  mark();
}
