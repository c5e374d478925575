// The look of every chart. The page loads Chart.js first.

const COLORS = ["#6366f1", "#14b8a6", "#f59e0b", "#ec4899", "#0ea5e9", "#a1a1aa"];
// Greys that read on both themes, so a change of theme needs no redraw.
const TEXT = "#83838d";
const GRID = "#83838d26";

const UNITS = {
  count: { format: (count) => count.toLocaleString(), precision: 0 },
  latency: { format: (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${+(ms / 1000).toFixed(1)} s`), precision: 0 },
  cost: { format: (usd) => `$${usd.toLocaleString("en", { maximumSignificantDigits: 3 })}` },
  rate: { format: (share) => `${Math.round(share * 100)}%`, max: 1 },
};

// A date that is left out can be told from its neighbours. A name cannot, so names slant and shorten to fit.
const DATES = { maxRotation: 0, autoSkipPadding: 24 };
const NAMES = {
  autoSkip: false,
  maxRotation: 60,
  callback(index) {
    const name = [...this.getLabelForValue(index)];
    return name.length > 14 ? `…${name.slice(-13).join("")}` : name.join("");
  },
};

/** `series` is a list of `{label, data}`, and `unit` a name in UNITS. With `named`, every label is drawn. `axis` is a caption under the labels. */
export function drawChart(canvas, { type, unit, labels, series, stacked = false, named = false, axis, title = (label) => label }) {
  const { format, precision, max } = UNITS[unit];
  Chart.defaults.color = TEXT;
  Chart.defaults.font.family = "Inter, sans-serif";
  return new Chart(canvas, {
    type,
    data: {
      labels,
      datasets: series.map((each, index) => ({
        ...each,
        backgroundColor: COLORS[index],
        borderColor: COLORS[index],
        borderWidth: type === "bar" ? 0 : 2,
        pointRadius: 2,
        maxBarThickness: stacked ? undefined : 40,
      })),
    },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      scales: {
        x: { stacked, grid: { display: false }, ticks: { ...(named ? NAMES : DATES) }, title: { display: Boolean(axis), text: axis, padding: 0 } },
        y: {
          stacked,
          max,
          beginAtZero: true,
          border: { display: false },
          grid: { color: GRID },
          ticks: { callback: format, maxTicksLimit: 5, precision },
        },
      },
      plugins: {
        legend: { position: "bottom", labels: { boxWidth: 8, boxHeight: 8 } },
        tooltip: {
          callbacks: {
            title: ([item]) => title(item.label),
            label: ({ dataset, raw }) => `${dataset.label}: ${raw === null ? "unknown" : format(raw)}`,
          },
        },
      },
    },
  });
}
