// Shortcuts. Everything that they do can also be done with Tab and Enter.

import { go, linkTo, linkWith, replace, route } from "./route.js";
import { togglePause } from "./server.js";

/** @type {[keys: string[], effect: string][]} */
export const shortcuts = [
  [["1", "2", "3", "4", "5"], "Go to a view"],
  [["/"], "Search"],
  [["j", "k"], "Next or previous row"],
  [["↓", "↑"], "The same, once a row has the focus"],
  [["Enter"], "Open or close the row"],
  [["Esc"], "Close the open row, or leave a field"],
  [["p"], "Pause or resume updates"],
  [["?"], "Show these keys"],
];

/** @param {string[]} views */
export function listenToKeys(views) {
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    const target = /** @type {HTMLElement} */ (event.target);
    const action = target.matches("input, select")
      ? actionInField(event.key, target)
      : actionFor(event.key, target, views);
    if (!action) return;
    event.preventDefault();
    action();
  });
}

export function showShortcuts() {
  document.querySelector("dialog")?.showModal();
}

/**
 * @param {string} key
 * @param {HTMLElement} field
 */
function actionInField(key, field) {
  if (key === "Escape") return () => document.querySelector("h1")?.focus();
  if (key === "ArrowDown" && field.matches("[type=search]")) return () => moveAmongRows(field, 1);
  return undefined;
}

/**
 * @param {string} key
 * @param {HTMLElement} target
 * @param {string[]} views
 */
function actionFor(key, target, views) {
  const view = views[Number(key) - 1];
  const isOnRow = target.matches(".opener");
  if (view) return () => go(linkTo(view));
  if (key === "j" || (key === "ArrowDown" && isOnRow)) return () => moveAmongRows(target, 1);
  if (key === "k" || (key === "ArrowUp" && isOnRow)) return () => moveAmongRows(target, -1);
  if (key === "/") return () => focusOn("main input");
  if (key === "Escape" && route().query.open) return closeRow;
  if (key === "p") return togglePause;
  if (key === "?") return showShortcuts;
  return undefined;
}

/**
 * @param {HTMLElement} from
 * @param {1 | -1} step
 */
function moveAmongRows(from, step) {
  const rows = [...document.querySelectorAll("button")].filter((it) => it.matches(".opener"));
  const side = step > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  const ahead = rows.filter((row) => from.compareDocumentPosition(row) & side);
  ahead.at(step > 0 ? 0 : -1)?.focus();
}

function closeRow() {
  focusOn(".opener[aria-expanded=true]");
  replace(linkWith({ open: null }));
}

/** @param {string} selector */
function focusOn(selector) {
  /** @type {HTMLElement | null} */ (document.querySelector(selector))?.focus();
}
