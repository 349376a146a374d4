/** @import { ObjectRef } from "../api.js" */

export const NONE = "–";

const whole = new Intl.NumberFormat("en");
const rough = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 2,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
});
/** @type {[seconds: number, name: string][]} */
const UNITS = [
  [86_400, "day"],
  [3600, "hour"],
  [60, "min"],
  [1, "s"],
];

/** @param {number} value */
export function count(value) {
  return whole.format(value);
}

/**
 * @param {number} value
 * @param {string} one
 * @param {string} many
 */
export function plural(value, one, many = `${one}s`) {
  return `${count(value)} ${value === 1 ? one : many}`;
}

/** @param {number} perSecond */
export function rate(perSecond) {
  return `${rough.format(perSecond)}/s`;
}

/** @param {number | null} ms */
export function duration(ms) {
  if (ms === null) return NONE;
  if (ms < 1) return `${rough.format(ms * 1000)} µs`;
  return ms < 1000 ? `${rough.format(ms)} ms` : `${rough.format(ms / 1000)} s`;
}

/** @param {number} seconds */
export function span(seconds) {
  const [size, name] = UNITS.find(([size]) => seconds >= size) ?? [1, "s"];
  const amount = Math.round(seconds / size);
  return size < 3600 ? `${amount} ${name}` : plural(amount, name);
}

/**
 * Such as "3 min ago" or "in 2 days".
 * @param {string} time
 */
export function relative(time) {
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  if (Math.abs(seconds) < 5) return "just now";
  return seconds < 0 ? `${span(-seconds)} ago` : `in ${span(seconds)}`;
}

/** @param {string | number} time */
export function absolute(time) {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" });
}

/** @param {string | null} digest */
export function shortDigest(digest) {
  return digest ? digest.replace(/^sha256:/, "").slice(0, 12) : NONE;
}

/** @param {{namespace?: string, name: string}} object */
export function fullName({ namespace, name }) {
  return [namespace, name].filter(Boolean).join("/");
}

/** @param {ObjectRef} object */
export function objectName(object) {
  return `${object.kind} ${fullName(object)}`;
}
