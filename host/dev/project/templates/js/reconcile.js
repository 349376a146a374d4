// Gives each namespace that has a `team` label a ConfigMap that says whom to write to.

/** @import { Describe, Observe, Reconcile } from "reeve" */
import { apply } from "reeve";

/** The settings under `config` in the plugin config replace these. */
export const defaults = { domain: "example.com" };

/** @type {Describe<typeof defaults>} */
export function describe() {
  return {
    version: "0.1.0",
    objects: [
      { kind: "Namespace", verbs: ["read"], watch: true },
      { kind: "ConfigMap", verbs: ["apply"] },
    ],
  };
}

/**
 * Each namespace is a unit of work.
 * @type {Observe<typeof defaults>}
 */
export function observe(_namespace, { name }) {
  return { units: [{ key: name }] };
}

/**
 * It runs again when what it read changes. What a complete answer no longer applies is deleted.
 * @type {Reconcile<typeof defaults>}
 */
export function reconcile({ key }, cx) {
  const team = cx.metadata({ kind: "Namespace", name: key })?.labels?.team;
  if (team === undefined) return { complete: true };
  const body = { data: { email: `${team}@${cx.settings.domain}` } };
  return { complete: true, actions: [apply({ kind: "ConfigMap", namespace: key, name: "contact" }, body)] };
}
