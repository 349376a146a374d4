// Holds an object's deletion back until a plugin has cleaned up after it.
//
// Each patch replaces the whole list. That loses no one else's entry, since the host sends it only to the version of
// the object that the call saw. They need `patch` on the object's kind.

/** @import { Metadata } from "./k8s.js" */
/** @import { Action, Ref } from "./contract.js" */
import { patch } from "./contract.js";

/**
 * The patch that adds the finalizer, unless the object has it or is being deleted. Create whatever needs cleaning up
 * `after` this patch.
 * @type {(target: Ref, metadata: Metadata, finalizer: string) => Action | undefined}
 */
export function add(target, metadata, finalizer) {
  const held = metadata.finalizers ?? [];
  if (held.includes(finalizer) || metadata.deletionTimestamp) return undefined;
  return patch(target, { metadata: { finalizers: [...held, finalizer] } });
}

/**
 * The patch that takes these finalizers off, if the object has any of them.
 * @type {(target: Ref, metadata: Metadata, ...finalizers: string[]) => Action | undefined}
 */
export function release(target, metadata, ...finalizers) {
  /** @type {string[]} */
  const held = metadata.finalizers ?? [];
  const others = held.filter((one) => !finalizers.includes(one));
  return others.length < held.length ? patch(target, { metadata: { finalizers: others } }) : undefined;
}
