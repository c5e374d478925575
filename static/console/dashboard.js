import { drawChart } from "../agentserve/charts.js";
import { ask, poll } from "./requests.js";

const UNITS = { turns: "count", failures: "count", latency: "latency", cost: "cost" };

function label(start, step) {
  const day = step >= 6 * 3600 ? { month: "short", day: "numeric" } : {};
  const time = step < 24 * 3600 ? { hour: "2-digit", minute: "2-digit", hourCycle: "h23" } : {};
  return new Date(start * 1000).toLocaleString("en", { timeZone: "UTC", ...day, ...time });
}

function draw(canvas, { starts, series }) {
  const measure = canvas.dataset.chart;
  const stacked = measure !== "latency";
  drawChart(canvas, {
    type: stacked ? "bar" : "line",
    unit: UNITS[measure],
    stacked,
    axis: "Time (UTC)",
    labels: starts.map((start) => label(start, starts[1] - starts[0])),
    series: series.map((agent) => ({ label: agent.name, data: agent[measure] })),
    title: (start) => `From ${start} UTC`,
  });
}

const data = document.querySelector("#charts");
if (data) {
  const charts = JSON.parse(data.textContent);
  for (const canvas of document.querySelectorAll("[data-chart]")) draw(canvas, charts);
}

const now = document.querySelector("#now");
poll(3000, async () => {
  const counts = await ask(now.dataset.url).catch(() => ({}));
  for (const figure of now.querySelectorAll("[data-count]")) {
    figure.textContent = counts[figure.dataset.count]?.toLocaleString("en") ?? "unknown";
  }
});
