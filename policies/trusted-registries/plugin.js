// Refuses pods whose images come from a registry that is not trusted.

/** @import { IPod } from "kubernetes-models/v1" */
/** @import { Admit, Describe } from "reeve" */
import { Image, allow, deny, workload } from "reeve";

/** An annotation on a Namespace, with more registries to trust there, separated by commas. */
const ALSO_TRUSTED = "reeve.dev/trusted-registries";
const CONTAINER_LISTS = ["initContainers", "containers", "ephemeralContainers"];

export const defaults = { registries: ["registry.k8s.io"] };

/** @type {Describe<typeof defaults>} */
export function describe() {
  return {
    version: "0.1.0",
    objects: [{ kind: "Namespace", verbs: ["read"] }],
    admits: [{ resources: ["pods", "pods/ephemeralcontainers"] }],
    // The rest of a pod is never copied into the plugin.
    admitFields: { Pod: CONTAINER_LISTS.map((list) => `/spec/${list}/*/image`) },
  };
}

/** @type {Admit<typeof defaults, IPod>} */
export function admit({ target, object, oldObject }, cx) {
  const extra = cx.metadata({ kind: "Namespace", name: target.namespace })?.annotations?.[ALSO_TRUSTED] ?? "";
  const trusted = [...cx.settings.registries, ...extra.split(",")].map((place) => place.trim()).filter(Boolean);
  const isTrusted = (/** @type {string} */ image) =>
    Image.canParse(image) && trusted.some((place) => Image.parse(image).isUnder(place));

  // Only new images count, so that a pod which is older than the policy can still be relabelled or deleted.
  const running = images(oldObject);
  const untrusted = images(object).filter((image) => !running.includes(image) && !isTrusted(image));
  if (untrusted.length === 0) return allow();
  return deny(`${[...new Set(untrusted)].join(", ")}: images must come from ${trusted.join(" or ") || "nowhere"}`);
}

/** @param {IPod | undefined} pod */
const images = (pod) => workload.containers(pod).flatMap(({ image }) => image ?? []);
