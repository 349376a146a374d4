import { h } from "../lib/dom.js";
import { span } from "../lib/format.js";

/** @import { Series } from "../api.js" */

/**
 * @typedef {object} Plot
 * @property {string} title
 * @property {"calls" | "latency" | "failures"} kind
 * @property {Series} values
 * @property {number} stepSeconds
 * @property {(value: number) => string} format
 */

const SIZE = 100;

/**
 * A line from zero to the series' peak, with gaps where it has no value.
 * @param {Plot} plot
 */
export function sparkline({ title, kind, values, stepSeconds, format }) {
  const peak = peakOf(values);
  const runs = runsOf(values, peak);
  const line = runs.map((run) => `M${run.join("L")}`).join("");
  const area = runs.map((run) => `M${run[0][0]},${SIZE}L${run.join("L")}V${SIZE}z`).join("");
  const label = `${title}: at most ${format(peak)} in the last ${span(values.length * stepSeconds)}`;
  return h(
    "span.plot",
    { class: peak > 0 ? kind : "flat", role: "img", "aria-label": label, title: label },
    h(
      "svg",
      { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none", "aria-hidden": "true" },
      h("path.axis", { d: `M0,${SIZE}H${SIZE}` }),
      h("path.area", { d: area }),
      h("path.line", { d: line }),
    ),
  );
}

/**
 * The same, larger and with its scales.
 * @param {Plot} plot
 */
export function chart(plot) {
  const { title, values, stepSeconds, format } = plot;
  return h(
    "figure.chart",
    {},
    h("figcaption", {}, title, h("small", {}, `peak ${format(peakOf(values))}`)),
    sparkline(plot),
    h(
      "div.scale",
      { "aria-hidden": "true" },
      h("small", {}, `${span(values.length * stepSeconds)} ago`),
      h("small", {}, "now"),
    ),
  );
}

/** @param {Series} values */
function peakOf(values) {
  return Math.max(0, ...values.map((value) => value ?? 0));
}

/**
 * The stretches that have values, as points. A value covers its whole step, so that a lone one shows too.
 * @param {Series} values
 * @param {number} peak
 */
function runsOf(values, peak) {
  const step = SIZE / values.length;
  /** @type {number[][][]} */
  const runs = [];
  values.forEach((value, index) => {
    if (value === null) return;
    const y = SIZE - (peak > 0 ? (value / peak) * SIZE : 0);
    if ((values[index - 1] ?? null) === null) runs.push([[index * step, y]]);
    runs.at(-1)?.push([(index + 0.5) * step, y]);
    if ((values[index + 1] ?? null) === null) runs.at(-1)?.push([(index + 1) * step, y]);
  });
  return runs;
}
