// Converts values between the SDK's shapes and those of the WIT. Nothing here is for plugins to call.

/** @import { Action, Assessment, Edge, Ref, Unit } from "./contract.js" */
/** @import { Json } from "./json.js" */
import { parseObject } from "./declared-fields.js";

export const encode = (/** @type {Json} */ value) => new TextEncoder().encode(JSON.stringify(value) ?? "");
export const parse = (/** @type {string | undefined} */ text) => (text ? parseObject(text) : undefined);
// By default a leading U+FEFF would be dropped, and one user could pass for another.
export const toText = (/** @type {Uint8Array} */ bytes) => new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes);
export const decode = (/** @type {Uint8Array} */ bytes) => parse(toText(bytes));

export function pack(/** @type {string} */ item) {
  const bytes = new TextEncoder().encode(item);
  const packed = new Uint8Array(4 + bytes.length);
  new DataView(packed.buffer).setUint32(0, bytes.length, true);
  packed.set(bytes, 4);
  return packed;
}

export function unpack(/** @type {Uint8Array} */ packed) {
  const view = new DataView(packed.buffer, packed.byteOffset, packed.byteLength);
  const items = [];
  for (let at = 0; at < packed.length; ) {
    const end = at + 4 + view.getUint32(at, true);
    items.push(packed.subarray(at + 4, end));
    at = end;
  }
  return items;
}

// The bindings would trap on anything that these three refuse, and say nothing of where it came from.

export function text(/** @type {unknown} */ value, /** @type {string} */ what) {
  if (typeof value !== "string") throw new TypeError(`${what} must be a string`);
  return value;
}

export function oneOf(/** @type {string} */ value, /** @type {string[]} */ choices, /** @type {string} */ what) {
  if (!choices.includes(value)) throw new TypeError(`${what} must be one of ${choices.join(", ")}`);
  return value;
}

export function whole(/** @type {number} */ value, /** @type {number} */ most, /** @type {string} */ what) {
  if (Number.isInteger(value) && value >= 0 && value <= most) return value;
  throw new TypeError(`${what} must be a whole number from 0 to ${most}`);
}

export function toKind(/** @type {string} */ kind, source = "kubernetes") {
  const [name, ...group] = kind.split(".");
  return { source, group: group.join("."), name };
}

export const toRef = (/** @type {Ref} */ { source, kind, namespace = "", name }) => ({
  kind: toKind(kind, source),
  namespace,
  name: text(name, "an object's name"),
});

export const fromRef = (/** @type {Json} */ { kind, namespace, name }) => ({
  source: kind.source,
  kind: kind.group ? `${kind.name}.${kind.group}` : kind.name,
  namespace,
  name,
});

export const fromObject = (/** @type {Json} */ { reference, body }) => ({
  ref: fromRef(reference),
  object: parse(body),
});

export const toUnit = (/** @type {Unit} */ { key, payload }) => ({
  key: text(key, "a unit's key"),
  payload: encode(payload),
});

export const fromUnit = (/** @type {Json} */ { key, payload }) => ({ key, payload: decode(payload) });

export const toAction = (/** @type {Action} */ { verb, target, body, options }) => ({
  verb: oneOf(verb, ["apply", "create", "patch", "delete"], "an action's verb"),
  target: toRef(target),
  body: JSON.stringify(body ?? null),
  options: JSON.stringify(options ?? {}),
});

export const toDelay = (/** @type {number | undefined} */ milliseconds) =>
  milliseconds === undefined ? undefined : BigInt(Math.max(0, Math.ceil(milliseconds)));

const toPosition = (/** @type {number} */ position) => whole(position, 2 ** 32 - 1, "a position in the set");

export const toEdge = (/** @type {Edge} */ { first, then, gate = "exists", strength = "soft", reason }) => ({
  first: typeof first === "object" ? { tag: "outside", val: toRef(first) } : { tag: "member", val: toPosition(first) },
  then: toPosition(then),
  gate: oneOf(gate, ["exists", "ready", "established"], "an edge's gate"),
  strength: oneOf(strength, ["soft", "hard", "holds"], "an edge's strength"),
  reason: text(reason, "a reason"),
});

export const toAssessment = (/** @type {Assessment} */ { state, reason = "", revisitAfterMs, generic }) => ({
  state: oneOf(state, ["ready", "progressing", "failed"], "an assessment's state"),
  reason: text(reason, "a reason"),
  revisitAfterMs: toDelay(revisitAfterMs),
  generic: generic === true,
});
