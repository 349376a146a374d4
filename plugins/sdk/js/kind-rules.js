// Admission rules for a policy that names kinds, where Kubernetes' rules name resources.

/** @import { Admits } from "./contract.js" */

/** The API server serves these itself, and their plurals are regular. */
const BUILT_IN_GROUPS = [
  ...["", "apps", "autoscaling", "batch", "extensions", "policy"],
  ...[
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "scheduling",
    "storage",
  ].map((name) => `${name}.k8s.io`),
];

/**
 * The group and kind of an object, then the group and name of a subresource to which it is sent. The status of anything
 * but a Service is left out, since only controllers write it.
 */
const SUBRESOURCES = [
  ["", "Binding", "", "pods/binding"],
  ["", "NodeProxyOptions", "", "nodes/proxy"],
  ["", "Pod", "", "pods/ephemeralcontainers"],
  ["", "Pod", "", "pods/resize"],
  ["", "PodAttachOptions", "", "pods/attach"],
  ["", "PodExecOptions", "", "pods/exec"],
  ["", "PodPortForwardOptions", "", "pods/portforward"],
  ["", "PodProxyOptions", "", "pods/proxy"],
  ["", "Service", "", "services/status"],
  ["", "ServiceProxyOptions", "", "services/proxy"],
  ["autoscaling", "Scale", "*", "*/scale"],
  ["policy", "Eviction", "", "pods/eviction"],
];

/**
 * Rules for every create and update whose object has this group and kind, either of which may be `*`. A custom kind may
 * have any plural, so its rule covers its whole group. Check the kind again in `admit`.
 * @type {(group: string, kind: string) => Admits[]}
 */
export function admitsKind(group, kind) {
  const resource = kind !== "*" && BUILT_IN_GROUPS.includes(group) ? plural(kind.toLowerCase()) : "*";
  const subresources = SUBRESOURCES.filter((row) => ["*", row[0]].includes(group) && ["*", row[1]].includes(kind));
  return [{ group, resources: [resource] }, ...subresources.map((row) => ({ group: row[2], resources: [row[3]] }))];
}

function plural(/** @type {string} */ name) {
  if (/(?<![aeiou])y$/.test(name)) return `${name.slice(0, -1)}ies`;
  if (/(ss|x|ch|sh)$/.test(name)) return `${name}es`;
  return name.endsWith("s") ? name : `${name}s`;
}
