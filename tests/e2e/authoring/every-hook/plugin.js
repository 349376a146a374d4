// Uses every hook and every read. plugin.py does the same, and cases.yaml holds both to the same answers.

/** @import { Action, Admit, Authorize, Describe, Extend, Health, Json, Observe, Order } from "reeve" */
/** @import { Prepare, Reconcile, Serve } from "reeve" */
import { Once, PolicyFailure, Quantity, Selector, Status } from "reeve";
import { allow, changed, create, deny, finalizer, isolate, patch, workload } from "reeve";

/** A policy. It forbids a label on the objects of a resource. */
const RULE = "Rule.example.com";
const BACKUP = "Backup.example.com";
const STOP = "POST /{namespace}/sites/{name}/stop";

export const defaults = { memory: Quantity.parse("64Mi"), teams: Selector.parse("team") };

/** @type {Json[]} */
let rules = [];
const services = new Set();

/** @type {Describe<typeof defaults>} */
export const describe = () => ({
  version: "0.1.0",
  objects: [
    { kind: RULE, verbs: ["read"], watch: true },
    { kind: BACKUP, verbs: ["read", "patch"], watch: true },
    { kind: "Namespace", verbs: ["read"] },
    { kind: "Service", verbs: ["read"] },
    { kind: "Event", verbs: ["create"] },
    { kind: "Job.batch", verbs: ["create"] },
    { kind: "Deployment.apps", verbs: ["mutate"] },
    { source: "api", kind: "Site", verbs: ["read", "patch"] },
  ],
  authorizes: [{ domain: "kubernetes" }],
  admits: [{ group: "apps", resources: ["deployments"], podTemplates: false }],
  extends: ["admits"],
  orders: [{ source: "kubernetes" }],
  api: { kinds: [{ kind: "Site", namespaced: true }], routes: [{ route: STOP, verb: "update", resource: "sites" }] },
});

/** @type {Observe<typeof defaults>} */
export function observe({ spec }, { kind, namespace, name }) {
  if (kind === BACKUP) return { entries: [[spec.owner, name]], units: [{ key: name, payload: namespace }] };
  if (kind !== RULE) return {};
  return spec.label ? { entries: [["rules", { name, ...spec }]], usable: true } : { problem: "it names no label" };
}

/** @type {Extend<typeof defaults>} */
export function extend(cx) {
  const found = cx.lookup("rules");
  const [known, unknown] = [found.filter((rule) => rule.resource), found.filter((rule) => !rule.resource)];
  return {
    admits: known.map((rule) => ({ resources: [rule.resource] })),
    problems: unknown.map(({ name }) => ({ object: { kind: RULE, name }, message: "it names no resource" })),
  };
}

/** @type {Prepare<typeof defaults>} */
export function prepare(cx) {
  rules = cx.lookup("rules");
}

/** @type {Admit<typeof defaults>} */
export function admit({ target, object, extra }, cx) {
  if (target.kind === "Deployment.apps") {
    for (const container of workload.containers(object)) {
      container.resources ??= { requests: { memory: cx.settings.memory.times(2).toString() } };
    }
    const { reset, changed: current, removed } = cx.changes("Service");
    if (reset) services.clear();
    removed.forEach(({ name }) => services.delete(name));
    current.forEach(({ object }) => services.add(object.metadata.name));
    return { ...changed(object), warnings: [`services: ${[...services].sort().join(" ")}`] };
  }
  const warnings = [];
  for (const { name, label, action, fault, note } of rules) {
    const value = isolate({ name, rule: "label", onFailure: action }, () => {
      if (fault === "throw") throw new Error("as asked");
      if (fault === "read") cx.get({ kind: "Node", name: "undeclared" });
      while (fault === "loop");
      return object.metadata.labels?.[label];
    });
    if (value instanceof PolicyFailure) continue;
    const event = note && { kind: "Event", namespace: "shop", name, body: { reason: note } };
    const verdict = value ? { action, message: `${label} is forbidden`, code: 422 } : { create: event };
    cx.report({ policy: name, rule: "label", outcome: value ? "fail" : "pass", ...verdict });
  }
  if (extra.dryRun) warnings.push("a dry run");
  return { ...allow(), warnings };
}

/** @type {Authorize<typeof defaults>} */
export function authorize({ user }, cx) {
  const teams = cx.listMetadata("Namespace", { labels: cx.settings.teams }).map(({ name }) => name);
  return deny(`owns (${cx.lookup(user).join(" ")}) of (${teams.join(" ")})`);
}

/** @type {Reconcile<typeof defaults>} */
export function reconcile({ key: name, payload: namespace }, cx) {
  const ref = { kind: BACKUP, namespace, name };
  const backup = cx.get(ref);
  const held = finalizer.add(ref, backup.metadata, "example.com/backup");
  if (held) return { complete: true, actions: [held] };
  /** @type {Action[]} */
  const actions = [];
  const once = new Once(backup.status?.job);
  const job = create({ kind: "Job.batch", namespace, name }, {});
  once.create(cx, actions, (next) => patch(ref, { status: { job: next } }), job);
  if (once.isSpent()) {
    const status = new Status(cx, ref, backup);
    status.report({ type: "Ready", holds: false, reason: "Running", message: "it is being taken" });
    status.write(actions);
  }
  return { complete: true, actions };
}

/** @type {Serve<typeof defaults>} */
export function request({ caller, path: { namespace, name }, query, body }, cx) {
  const site = { source: "api", kind: "Site", namespace, name };
  if (!cx.metadata(site)) return { status: 404, body: { detail: `there is no site ${name}` } };
  const stopped = { by: caller?.user, why: body.why, when: query.when };
  return { status: 200, body: stopped, actions: [patch(site, { spec: { stopped } })] };
}

/** @type {Order<typeof defaults>} */
export function order({ members, deleting }) {
  return members.flatMap(({ ref, entries }, then) =>
    entries.map(([owner, name]) => {
      const position = members.findIndex((member) => member.ref.name === owner);
      const first = position < 0 ? { kind: "ServiceAccount", namespace: ref.namespace, name: owner } : position;
      return { first, then, reason: `owner of ${name}`, gate: "ready", strength: deleting ? "hard" : "soft" };
    }),
  );
}

/** @type {Health<typeof defaults>} */
export function health({ ref, object, waitedMs, statusSubresource }) {
  if (ref.kind !== BACKUP) return undefined;
  if (object.status?.state) return { state: object.status.state };
  return { state: "progressing", reason: statusSubresource ? "no status yet" : "", revisitAfterMs: 2 * waitedMs };
}
