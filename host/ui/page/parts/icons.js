import { h } from "../lib/dom.js";

const RING = "M10 2.5a7.5 7.5 0 1 0 0 15 7.5 7.5 0 0 0 0-15z";

/** Strokes on a grid of 20 by 20. */
const PATHS = {
  overview: "M2 10.5h3.5L8 4l4 12 2.5-5.5H18",
  violations: "M4.5 17.5v-14m0 .5h11l-2.5 4 2.5 4h-11",
  decisions: "M10 2.5 3.5 5v5c0 3.5 2.5 6.2 6.5 7.5 4-1.3 6.5-4 6.5-7.5V5zM7.5 10h5",
  changes: "M3 6.5h13m-3-3 3 3-3 3M17 13.5H4m3-3-3 3 3 3",
  why: "M2.5 8h4v4h-4zM13.5 3h4v4h-4zM13.5 13h4v4h-4zM6.5 10H10m3.5-5H10v10h3.5",
  ok: `${RING}M6.8 10.3 9 12.5l4.2-4.7`,
  info: `${RING}M10 9.5v4m0-7v.1`,
  warning: "M10 3 2.2 16.5h15.6zM10 8.2v3.6m0 2.4v.1",
  critical: "M7 2.5h6L17.5 7v6L13 17.5H7L2.5 13V7zM10 6.3v4.4m0 2.8v.1",
  waiting: `${RING}M10 6v4l2.7 1.8`,
  offline: `${RING}M4.7 4.7l10.6 10.6`,
  lock: "M4.5 9h11v8h-11zM7 9V6a3 3 0 0 1 6 0v3",
  search: "M9 3.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11zM13 13l4 4",
  copy: "M7.5 7.5h9v9h-9zM12.5 4.5v-1h-9v9h1",
  check: "m4.5 10.5 3.5 3.5 7.5-8",
  chevron: "m8 5 5 5-5 5",
  arrow: "M3.5 10h13m-4.5-4.5 4.5 4.5-4.5 4.5",
  pause: "M7 4.5v11m6-11v11",
  play: "M6.5 4v12l9-6z",
  light:
    "M10 7a3 3 0 1 0 0 6 3 3 0 0 0 0-6zM10 2v1.5m0 13V18M2 10h1.5m13 0H18M4.3 4.3l1.1 1.1m9.2 9.2 1.1 1.1m0-11.4-1.1 1.1m-9.2 9.2-1.1 1.1",
  dark: "M16.5 12A7 7 0 0 1 8 3.5a7 7 0 1 0 8.5 8.5z",
  keyboard: "M2.5 5h15v10h-15zM6 8.3h.1m3.9 0h.1m3.9 0h.1M7 12h6",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  return h("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": "true" }, h("path", { d: PATHS[name] }));
}
