import { h } from "../lib/dom.js";
import { absolute, fullName, NONE, relative } from "../lib/format.js";
import { linkTo } from "../lib/route.js";
import { icon } from "./icons.js";

/** @import { ObjectRef } from "../api.js" */
/** @import { Child } from "../lib/dom.js" */

/** The colour of each state, mode, result and verdict. Any other word is grey. */
const TONES = new Map(
  Object.entries({
    ok: ["active", "enforce", "ready", "allow", "create", "serving"],
    info: ["audit", "exempt", "mutate", "update", "leader"],
    candidate: ["shadow", "candidate"],
    warning: ["warn", "warned", "idle", "expiring", "replace", "not-ready", "held"],
    critical: ["fail", "failed", "error", "refused", "deny", "delete", "needs-grant", "invalid", "silent"],
  }).flatMap(([tone, words]) => words.map((word) => [word, tone])),
);

/** @param {string} word */
export function badge(word) {
  return h("span.badge", { class: TONES.get(word) }, word);
}

/**
 * @param {{title: string, aside?: Child}} head
 * @param {Child[]} children
 */
export function card({ title, aside }, ...children) {
  return h(
    "section.card",
    { key: title, "aria-label": title },
    h("header", {}, h("h2", {}, title), aside && h("div.aside", {}, aside)),
    children,
  );
}

/**
 * Labelled values. Those that are empty are left out.
 * @param {Record<string, Child>} values
 */
export function facts(values) {
  const given = Object.entries(values).filter(([, value]) => value);
  return h(
    "dl.facts",
    {},
    given.map(([label, value]) => h("div", { key: label }, h("dt", {}, label), h("dd", {}, value))),
  );
}

/** @param {string | null} time */
export function when(time) {
  return time ? h("time", { datetime: time, title: absolute(time) }, relative(time)) : NONE;
}

/** @param {Child[]} children */
export function muted(...children) {
  return h("span.muted", {}, children);
}

/** @param {string | null} text */
export function mono(text) {
  return text ? h("code", {}, text) : null;
}

/**
 * A table cell's text, and a quieter second line.
 * @param {Child} first
 * @param {Child} second
 */
export function twoLines(first, second) {
  return h("span.two-lines", {}, h("span", {}, first), second && h("small", {}, second));
}

/** @param {ObjectRef} object */
export function whyLink(object) {
  return linkTo("why", { ...object, source: object.source === "kubernetes" ? null : object.source });
}

/** @param {ObjectRef} object */
export function objectLink(object) {
  return h("a.object", { href: whyLink(object) }, muted(object.kind), " ", h("bdi", {}, fullName(object)));
}

/**
 * @param {string} href
 * @param {string} text
 */
export function onward(href, text) {
  return h("a.onward", { href }, text, icon("arrow"));
}

/**
 * @param {string} before
 * @param {string} after
 */
export function verdictChange(before, after) {
  if (before === "mutate" && after === "mutate") return h("span.badge.info", {}, "another patch");
  return h("span.verdict-change", {}, badge(before), icon("arrow"), h("span.unseen", {}, " becomes "), badge(after));
}
