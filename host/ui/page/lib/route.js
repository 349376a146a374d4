// The address holds the view, its filters and the open item: #/violations?namespace=shop&open=...

import { redraw } from "./redraw.js";

/** @typedef {Record<string, string | number | null | undefined>} Query */

/** @returns {{view: string, query: Record<string, string>}} */
export function route() {
  const [, view, query] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { view: view || "overview", query: Object.fromEntries(new URLSearchParams(query)) };
}

/**
 * Leaves out the parameters that are empty.
 * @param {string} path
 * @param {Query} query
 */
export function withQuery(path, query) {
  const given = Object.entries(query).filter(([, value]) => value);
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text ? `${path}?${text}` : path;
}

/**
 * @param {string} view
 * @param {Query} query
 */
export function linkTo(view, query = {}) {
  return withQuery(`#/${view}`, query);
}

/**
 * The present address, with some parameters changed.
 * @param {Query} changes
 */
export function linkWith(changes) {
  const { view, query } = route();
  return linkTo(view, { ...query, ...changes });
}

/** @param {string} link */
export function go(link) {
  history.pushState(null, "", link);
  redraw();
}

/**
 * For steps too small for the Back button, such as a typed letter.
 * @param {string} link
 */
export function replace(link) {
  history.replaceState(null, "", link);
  redraw();
}
