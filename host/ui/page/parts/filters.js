// Search, filters and paging. They only change the address: the server does the work.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { go, linkTo, linkWith, replace, route } from "../lib/route.js";
import { icon } from "./icons.js";
import { empty } from "./states.js";

/** @import { Facet } from "../api.js" */
/** @typedef {{target: {value: string}}} FieldEvent */

const CLUSTER_SCOPE = "-";

/**
 * The search and these filters, as the address has them.
 * @param {string[]} names
 */
export function filtersOf(names) {
  const { query } = route();
  return Object.fromEntries(["q", ...names].map((name) => [name, query[name]]));
}

/**
 * @param {string} name
 * @param {string | null} value
 */
export function linkToFilter(name, value) {
  return linkWith({ [name]: value, offset: null, open: null });
}

/**
 * @param {string} name
 * @param {string} value
 */
export function facetLabel(name, value) {
  return name === "namespace" && value === CLUSTER_SCOPE ? "(cluster-scoped)" : value;
}

/**
 * @param {string} label
 * @param {string[]} names
 * @param {Record<string, Facet[]>} facets
 */
export function filterBar(label, names, facets) {
  const filters = filtersOf(names);
  const oninput = (/** @type {FieldEvent} */ event) => replace(linkToFilter("q", event.target.value));
  const field = {
    type: "search",
    name: "q",
    placeholder: label,
    "aria-label": label,
    autocomplete: "off",
    spellcheck: "false",
  };
  return h(
    "div.filters",
    { role: "search" },
    h(
      "div.search",
      {},
      icon("search"),
      h("input", { ...field, ".value": filters.q ?? "", oninput }),
      h("kbd", { "aria-hidden": "true" }, "/"),
    ),
    names.map((name) => select(name, facets[name], filters[name] ?? "")),
    Object.values(filters).some(Boolean) && h("a.clear", { href: linkTo(route().view) }, "Clear"),
  );
}

/**
 * @param {string} name
 * @param {Facet[]} facets
 * @param {string} chosen
 */
function select(name, facets, chosen) {
  const options = facets.filter((it) => it.value);
  if (chosen && !options.some((it) => it.value === chosen)) options.push({ value: chosen, count: 0 });
  // By name, so that an open list keeps its order while the counts change.
  options.sort((a, b) => a.value.localeCompare(b.value));
  const onchange = (/** @type {FieldEvent} */ event) => go(linkToFilter(name, event.target.value));
  return h(
    "select",
    { key: name, name, "aria-label": `Filter by ${name}`, class: chosen && "chosen", ".value": chosen, onchange },
    h("option", { value: "" }, `Any ${name}`),
    options.map((it) =>
      h("option", { key: it.value, value: it.value }, `${facetLabel(name, it.value)} (${count(it.count)})`),
    ),
  );
}

/** @param {string} all Such as "31 decisions". */
export function noMatch(all) {
  const clear = h("a.button", { href: linkTo(route().view) }, "Clear the filters");
  return empty("search", "Nothing matches", `The search and the filters leave none of ${all}.`, clear);
}

/**
 * @param {{offset: number, matching: number}} page
 * @param {number} size
 */
export function pager({ offset, matching }, size) {
  const end = Math.min(offset + size, matching);
  /** A disabled button would lose the focus, so these only say that they are. */
  const step = (/** @type {string} */ text, /** @type {number} */ to, /** @type {boolean} */ isPossible) => {
    const onclick = (/** @type {MouseEvent} */ event) =>
      isPossible && turnTo(to, /** @type {Element} */ (event.target));
    return h("button.button", { key: text, type: "button", "aria-disabled": String(!isPossible), onclick }, text);
  };
  const lastPage = Math.floor((matching - 1) / size) * size;
  return h(
    "div.pager",
    {},
    h(
      "span",
      {},
      offset < end ? `${count(offset + 1)}–${count(end)} of ${count(matching)}` : `0 of ${count(matching)}`,
    ),
    (offset > 0 || end < matching) && [
      step("Previous", Math.max(0, Math.min(offset - size, lastPage)), offset > 0),
      step("Next", end, end < matching),
    ],
  );
}

/**
 * @param {number} offset
 * @param {Element} button
 */
function turnTo(offset, button) {
  go(linkWith({ offset, open: null }));
  const list = button.closest(".card");
  if (list && list.getBoundingClientRect().top < 0) list.scrollIntoView();
}
