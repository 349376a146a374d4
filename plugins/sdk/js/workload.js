// Finds the pod in any workload, and the containers in that.
//
// A workload is a Pod, one of Kubernetes' own kinds that has a pod template, or any other object that has
// `spec.template.spec.containers`.

/** @import { Json } from "./json.js" */
/** @import { Container, PodSpec } from "./k8s.js" */
import { isMap } from "./json.js";

const CONTAINER_LISTS = /** @type {const} */ (["initContainers", "containers", "ephemeralContainers"]);
const CONTROLLERS = ["DaemonSet", "Deployment", "Job", "ReplicaSet", "ReplicationController", "StatefulSet"];

/** For a description's `admits`: the writes of pods, and of Kubernetes' own workloads. */
export function admits() {
  return [
    { group: "", resources: ["pods", "pods/ephemeralcontainers", "podtemplates", "replicationcontrollers"] },
    { group: "apps", resources: ["daemonsets", "deployments", "replicasets", "statefulsets"] },
    { group: "batch", resources: ["cronjobs", "jobs"] },
  ];
}

/**
 * Undefined if the object is no workload, or has no pod spec. A change to the spec changes the object.
 * @param {Json} object
 * @returns {PodSpec | undefined}
 */
export function podSpec(object) {
  const spec = pod(object)?.spec;
  return isMap(spec) ? spec : undefined;
}

/**
 * The init, regular and ephemeral containers of a workload, in that order. A change to one changes the object.
 * @param {Json} object
 * @returns {Container[]}
 */
export function containers(object) {
  const spec = podSpec(object);
  return CONTAINER_LISTS.map((list) => spec?.[list]).flatMap((items) => (Array.isArray(items) ? items : []));
}

function pod(/** @type {Json} */ object) {
  if (object?.kind === "Pod") return object;
  if (object?.kind === "PodTemplate") return object.template;
  if (object?.kind === "CronJob") return object.spec?.jobTemplate?.spec?.template;
  const template = object?.spec?.template;
  return CONTROLLERS.includes(object?.kind) || Array.isArray(template?.spec?.containers) ? template : undefined;
}
