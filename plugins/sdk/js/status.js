// Conditions and Events, as Kubernetes' own controllers write them.

/** @import { Json } from "./json.js" */
/** @import { Action, Context, Ref } from "./contract.js" */
import { create, patch } from "./contract.js";

/** The longest message that an Event may have. */
const MAX_MESSAGE_BYTES = 1024;

/**
 * @typedef {object} Condition
 * @property {string} type Such as `Ready`.
 * @property {boolean} holds
 * @property {string} reason One CamelCase word, for programs.
 * @property {string} [message] For people.
 */

/**
 * The condition of this type in a status.
 * @type {(status: Json, type: string) => Json | undefined}
 */
export const condition = (status, type) => conditionsOf(status).find((found) => found?.type === type);

/**
 * Whether a status has this condition, and it is `True`.
 * @type {(status: Json, type: string) => boolean}
 */
export const isTrue = (status, type) => condition(status, type)?.status === "True";

/**
 * A time as Kubernetes writes it.
 * @type {(time: Date) => string}
 */
export const timestamp = (time) => time.toISOString().replace(/\.\d+Z$/, "Z");

/**
 * One write to an object's status, and the Events that announce it. It needs `patch` on the object's kind, and for
 * Events `create` on those.
 */
export class Status {
  #cx;
  #target;
  #object;
  /** @type {Record<string, Json>} */
  #fields = {};
  /** @type {Action[]} */
  #events = [];

  /**
   * @param {Pick<Context, "now">} cx
   * @param {Ref} target
   * @param {Json} object As this call read it.
   */
  constructor(cx, target, object) {
    this.#cx = cx;
    this.#target = target;
    this.#object = object;
  }

  /** Null removes the field. One that is not set stays as it is. */
  set(/** @type {string} */ field, /** @type {Json} */ value) {
    this.#fields[field] = value;
  }

  /** Its time moves only when it flips, so the same condition again writes nothing. */
  condition(/** @type {Condition} */ { type, holds, reason, message = "" }) {
    const conditions = [...this.#conditions()];
    const old = condition({ conditions }, type);
    const status = holds ? "True" : "False";
    const since = old?.status === status ? old.lastTransitionTime : undefined;
    const lastTransitionTime = since ?? timestamp(this.#cx.now());
    const at = old ? conditions.indexOf(old) : conditions.length;
    conditions[at] = { type, status, reason, message: clip(message), lastTransitionTime };
    this.set("conditions", conditions);
  }

  removeCondition(/** @type {string} */ type) {
    const others = this.#conditions().filter((found) => found?.type !== type);
    this.set("conditions", others);
  }

  /** Adds an Event. Call it only if the old status does not already say the same, or each pass adds one. */
  announce(/** @type {string} */ reason, /** @type {string} */ message) {
    this.#event("Normal", reason, clip(message));
  }

  /** Like `announce`, but the Event is a Warning. */
  warn(/** @type {string} */ reason, /** @type {string} */ message) {
    this.#event("Warning", reason, clip(message));
  }

  /** Sets the condition. If it is false and has changed, also adds a Warning. */
  report(/** @type {Condition} */ { type, holds, reason, message = "" }) {
    const old = condition(this.#object.status, type);
    const isKnown = old?.status === "False" && old.reason === reason && old.message === clip(message);
    if (!holds && !isKnown) this.warn(reason, message);
    this.condition({ type, holds, reason, message });
  }

  /**
   * Adds the patch, and returns its position. The Events follow it, so a call on an outdated view makes none.
   * @param {Action[]} actions
   */
  write(actions) {
    const position = actions.push(patch(this.#target, { status: this.#fields })) - 1;
    actions.push(...this.#events.map((event) => ({ ...event, options: { after: [position] } })));
    return position;
  }

  #conditions() {
    return conditionsOf(this.#fields.conditions ? this.#fields : this.#object.status);
  }

  #event(/** @type {string} */ type, /** @type {string} */ reason, /** @type {string} */ message) {
    const { source, kind, namespace = "", name } = this.#target;
    const { apiVersion, metadata } = this.#object;
    const now = timestamp(this.#cx.now());
    const body = {
      involvedObject: { apiVersion, kind: kind.split(".")[0], namespace, name, uid: metadata?.uid ?? "" },
      type,
      reason,
      message,
      source: { component: "reeve" },
      firstTimestamp: now,
      lastTimestamp: now,
      count: 1,
    };
    // The name depends on the message and the object's version, so a retry creates no second Event.
    const suffix = hash(JSON.stringify([metadata?.uid, metadata?.resourceVersion, reason, message]));
    const stem = name.slice(0, 200).replace(/[.-]+$/, "");
    const event = { source, kind: "Event", namespace: namespace || "default", name: `${stem}.${suffix}` };
    this.#events.push(create(event, body));
  }
}

/** @type {(status: Json) => Json[]} */
const conditionsOf = (status) => (Array.isArray(status?.conditions) ? status.conditions : []);

/** As much of a message as an Event can hold. */
function clip(/** @type {string} */ message) {
  const bytes = new TextEncoder().encode(message);
  if (bytes.length <= MAX_MESSAGE_BYTES) return message;
  let end = MAX_MESSAGE_BYTES;
  while (bytes[end] >> 6 === 0b10) end--;
  return new TextDecoder().decode(bytes.subarray(0, end));
}

/** FNV-1a, since a plugin has no synchronous digest. */
function hash(/** @type {string} */ text) {
  let state = 0xcbf29ce484222325n;
  for (const byte of new TextEncoder().encode(text)) {
    state = BigInt.asUintN(64, (state ^ BigInt(byte)) * 0x100000001b3n);
  }
  return state.toString(16).padStart(16, "0");
}
