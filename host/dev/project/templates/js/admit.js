// Refuses Deployments that don't say who owns them.

/** @import { IDeployment } from "kubernetes-models/apps/v1" */
/** @import { Admit, Describe } from "reeve" */
import { allow, deny } from "reeve";

/** The settings under `config` in the plugin config replace these. */
export const defaults = { label: "owner" };

/** @type {Describe<typeof defaults>} */
export function describe() {
  return { version: "0.1.0", admits: [{ group: "apps", resources: ["deployments"] }] };
}

/** @type {Admit<typeof defaults, IDeployment>} */
export function admit({ object: deployment }, { settings }) {
  if (!Object.hasOwn(deployment.metadata?.labels ?? {}, settings.label)) {
    return deny(`the Deployment needs the label ${settings.label}`);
  }
  return allow();
}
