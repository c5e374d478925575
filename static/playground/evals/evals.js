// The Evals tab: picks cases, draws the charts, and follows the runs that are open.

import { drawChart } from "../../agentserve/charts.js";
import { fragment } from "../api.js";
import { announce, byId, localiseTimes } from "../page.js";

let drawn = [];

function drawCharts() {
  for (const chart of drawn) chart.destroy();
  const charts = JSON.parse(byId("charts")?.textContent ?? "{}");
  drawn = [...document.querySelectorAll("[data-chart]")].map((canvas) =>
    drawChart(canvas, { type: "bar", named: true, unit: canvas.dataset.chart, ...charts[canvas.dataset.chart] }),
  );
}

/** What the reader has opened, chosen or focused stays as it is. */
function replace(old, fresh) {
  const focused = old.contains(document.activeElement) && document.activeElement.id;
  old.replaceWith(fresh);
  for (const details of old.querySelectorAll("details")) if (byId(details.id)) byId(details.id).open = details.open;
  for (const radio of old.querySelectorAll(":checked")) if (!radio.defaultChecked && byId(radio.id)) byId(radio.id).checked = true;
  if (focused) byId(focused)?.focus();
  localiseTimes(fresh);
  drawCharts();
  if (old.dataset.busy && !fresh.dataset.busy) announce("The run has ended");
}

async function follow() {
  while (true) {
    await new Promise((resolve) => setTimeout(resolve, byId("eval-view").dataset.busy ? 700 : 5000));
    if (document.hidden) continue;
    // The sidebar asks too, and says when the server is away.
    const answer = await fragment("evals", { version: byId("eval-view").dataset.version }).catch(() => null);
    if (answer?.firstElementChild) replace(byId("eval-view"), answer.firstElementChild);
  }
}

byId("pick-cases")?.addEventListener("change", ({ target }) => {
  for (const box of target.form.querySelectorAll("[name=case]")) {
    const tags = JSON.parse(box.dataset.tags).map((tag) => `#${tag}`);
    box.checked = target.value === "*" || tags.includes(target.value);
  }
});

drawCharts();
follow();
