// A table whose rows may open. The address says which one is open.

import { h } from "../lib/dom.js";
import { linkWith, replace, route } from "../lib/route.js";
import { icon } from "./icons.js";

/** @import { Child } from "../lib/dom.js" */

/**
 * @template Row
 * @typedef {object} Table
 * @property {string} name Its class, by which the style sheet sizes its columns.
 * @property {Record<string, (row: Row) => Child>} columns By title. The first one names the row.
 * @property {(row: Row) => string} id
 * @property {(row: Row) => Child} [details] What an open row shows.
 */

/**
 * @template Row
 * @param {Table<Row>} table
 * @param {Row[]} rows
 */
export function table({ name, columns, id, details }, rows) {
  const titles = Object.keys(columns);
  const { open } = route().query;

  /** @param {Row} row */
  function body(row) {
    const key = id(row);
    const isOpen = key === open;
    const [first, ...others] = Object.values(columns).map((cell) => cell(row));
    const opener = h("button.opener", { type: "button", "aria-expanded": String(isOpen) }, icon("chevron"), first);
    const onclick = (/** @type {MouseEvent} */ event) => toggle(event, isOpen ? null : key);
    return h(
      "tbody",
      { key, class: isOpen && "open" },
      h(
        "tr.row",
        details ? { class: "opens", onclick } : {},
        h("th", { scope: "row" }, details ? opener : first),
        others.map((cell, index) => h("td", { "data-title": titles[index + 1] }, cell)),
      ),
      isOpen && details && h("tr.details", {}, h("td", { colspan: titles.length }, h("div.stack", {}, details(row)))),
    );
  }

  const head = titles.map((title) => h("th", { scope: "col" }, title));
  return h("table", { class: name }, h("thead", {}, h("tr", {}, head)), rows.map(body));
}

/**
 * @param {MouseEvent} event
 * @param {string | null} open
 */
function toggle(event, open) {
  const target = /** @type {Element} */ (event.target);
  const endsSelection = !target.closest("button") && getSelection()?.isCollapsed === false;
  if (endsSelection || target.closest("a")) return;
  target.closest("tr")?.querySelector("button")?.focus({ preventScroll: true });
  replace(linkWith({ open }));
}
