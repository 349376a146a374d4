// What stands in for content that is loading, empty or out of reach.

import { h } from "../lib/dom.js";
import { connection } from "../lib/server.js";
import { commands } from "./commands.js";
import { icon } from "./icons.js";

/** @import { OrProblem, Problem } from "../api.js" */
/** @import { Child } from "../lib/dom.js" */
/** @import { IconName } from "./icons.js" */

/** @type {Record<Problem["kind"], [IconName, string]>} */
const PROBLEMS = {
  disconnected: ["offline", "Reeve does not answer"],
  forbidden: ["lock", "You lack a right for this"],
  off: ["info", "This is turned off"],
  waiting: ["waiting", "Not known yet"],
  "not-found": ["search", "Nothing found"],
  invalid: ["warning", "Reeve can't look that up"],
  failed: ["critical", "This could not be read"],
};

/**
 * @template {object} T
 * @param {OrProblem<T> | undefined} answer
 * @param {(content: T) => Child} draw
 * @returns {Child}
 */
export function whenLoaded(answer, draw) {
  if (!answer) return !connection().outage && loading("Loading…");
  return "problem" in answer ? problem(answer.problem) : draw(answer);
}

/** @param {string} text */
export function loading(text) {
  return h("div.loading", { role: "status" }, h("p", {}, text), h("div"), h("div"), h("div"));
}

/**
 * @param {IconName} symbol
 * @param {string} title
 * @param {Child} text
 * @param {Child[]} more
 */
export function empty(symbol, title, text, ...more) {
  return h(
    "div.empty",
    {},
    h("span.symbol", { class: symbol }, icon(symbol)),
    h("strong", {}, title),
    h("p", {}, text),
    more,
  );
}

/** @param {Problem} problem */
export function problem({ kind, message, commands: list }) {
  const [symbol, title] = PROBLEMS[kind];
  return empty(symbol, title, message, commands(list));
}

/**
 * @param {"info" | "warning" | "critical"} tone
 * @param {Child[]} children
 */
export function notice(tone, ...children) {
  return h("div.notice", { class: tone }, icon(tone), h("div", {}, children));
}

/**
 * What a view that is shown lacks.
 * @param {Problem[]} list
 */
export function notes(list) {
  return list.map((note) => notice("warning", h("p", {}, note.message), commands(note.commands)));
}
