// Makes a JSON patch from two documents.

/** @import { Json } from "./json.js" */
import { isMap } from "./json.js";

/**
 * The operations of a JSON patch (RFC 6902) that make one document into another.
 * @param {Json} before
 * @param {Json} after
 * @returns {Json[]}
 */
export function diff(before, after) {
  // As JSON, an undefined field is absent, and a quantity is its text.
  return [...compare("", JSON.parse(JSON.stringify(before)), JSON.parse(JSON.stringify(after)))];
}

/**
 * @param {string} path
 * @param {Json} before
 * @param {Json} after
 * @returns {Generator<Json>}
 */
function* compare(path, before, after) {
  if (isMap(before) && isMap(after)) {
    const below = (/** @type {string} */ key) => `${path}/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`;
    for (const key of Object.keys(before).sort()) {
      if (!Object.hasOwn(after, key)) yield { op: "remove", path: below(key) };
    }
    for (const key of Object.keys(after).sort()) {
      if (!Object.hasOwn(before, key)) yield { op: "add", path: below(key), value: after[key] };
      else if (!isSame(before[key], after[key])) yield* compare(below(key), before[key], after[key]);
    }
  } else if (Array.isArray(before) && Array.isArray(after)) {
    // Without their common end, an item that was put first is one operation.
    let [had, has] = [before.length, after.length];
    while (had > 0 && has > 0 && isSame(before[had - 1], after[has - 1])) [had, has] = [had - 1, has - 1];
    for (let at = 0; at < has; at++) {
      if (at < had) yield* compare(`${path}/${at}`, before[at], after[at]);
      else yield { op: "add", path: `${path}/${at}`, value: after[at] };
    }
    for (let at = had - 1; at >= has; at--) yield { op: "remove", path: `${path}/${at}` };
  } else if (before !== after) {
    yield { op: "replace", path, value: after };
  }
}

/** @type {(one: Json, other: Json) => boolean} */
function isSame(one, other) {
  if (typeof one !== "object" || typeof other !== "object" || one === null || other === null) return one === other;
  const keys = Object.keys(one);
  if (Array.isArray(one) !== Array.isArray(other) || keys.length !== Object.keys(other).length) return false;
  return keys.every((key) => Object.hasOwn(other, key) && isSame(one[key], other[key]));
}
