// The hooks of a plugin, with what they take and return.

/** @import { Json } from "./json.js" */
/** @import { Metadata } from "./k8s.js" */
/** @import { Selector } from "./selector.js" */
import { isMap } from "./json.js";

/**
 * Names one object.
 * @typedef {object} Ref
 * @property {string} kind As kubectl spells it: `Secret`, `Deployment.apps`.
 * @property {string} name
 * @property {string} [namespace]
 * @property {string} [source] `kubernetes` unless named.
 */

/** @typedef {"read" | "reveal" | "apply" | "adopt" | "create" | "patch" | "delete" | "mutate" | "use"} Right */
/** @typedef {"CREATE" | "UPDATE" | "DELETE" | "CONNECT"} Operation */
/** @typedef {"mutate" | "validate"} Phase */

/**
 * How the plugin uses one kind.
 * @typedef {object} Access
 * @property {string} kind
 * @property {Right[]} verbs
 * @property {boolean} [watch] Each object goes to `observe`. It needs the verb `read`.
 * @property {string} [source]
 * @property {string} [version]
 * @property {boolean} [optional]
 * @property {string[]} [namespaces]
 * @property {string[]} [prefixes]
 * @property {string[]} [secretFields]
 * @property {boolean} [isolated] For a watched kind that `extend` adds. While it can't be listed, only its reads fail.
 * @property {boolean} [lazy] For a watched kind that `extend` adds. Once the plugin serves, nothing awaits its list.
 * @property {string} [labels] A label selector. Only matches are watched, and a read of any other object throws.
 * @property {string[]} [fields] JSON pointers to the only fields that are held. Reading another throws.
 * @property {boolean} [onDemand] The host holds only names, and fetches the objects that `reconcile` reads.
 * @property {string[]} [labelKeys] With `onDemand`, the labels by which a list may select.
 */

/**
 * `admit` is asked about these writes.
 * @typedef {object} Admits
 * @property {string[]} resources Plurals, such as `pods` or `pods/exec`.
 * @property {string} [group]
 * @property {string} [version]
 * @property {Operation[]} [operations] Creates and updates, unless named.
 * @property {string} [domain]
 * @property {string[]} [namespaces] If it names any, the rule is only for the objects in these namespaces.
 * @property {boolean} [podTemplates] If false, audits don't ask a rule on pods about the pod templates of workloads.
 * @property {boolean} [auditOnly] It is asked only in audits, and never about a live request.
 * @property {Phase} [phase] It is asked in only this phase.
 * @property {boolean} [once] Its mutations are asked for in a call of their own, which no later change repeats.
 */

/**
 * A kind of the object API, which gets the routes to create, get, list, update, patch, delete and watch it.
 * @typedef {object} ServedKind
 * @property {string} kind
 * @property {boolean} [namespaced]
 * @property {Json} [schema]
 * @property {Record<string, string>} [nameEscapes]
 * @property {boolean} [pods]
 * @property {boolean} [probe]
 * @property {boolean} [definesNamespaces]
 */

/**
 * `request` serves it, such as `POST /{namespace}/sites/{name}/stop`, to callers with the verb on the resource.
 * @typedef {{route: string, verb?: string, resource?: string}} Route
 */

/**
 * What the plugin is and needs. It gets nothing that it does not ask for here.
 * @typedef {object} Description
 * @property {string} version
 * @property {Access[]} [objects]
 * @property {Json[]} [crds]
 * @property {{name: string, help: string, type?: "gauge" | "counter", labels?: Record<string, string[]>}[]} [metrics]
 * @property {{domain?: string, allows?: boolean}[]} [authorizes]
 * @property {Admits[]} [admits]
 * @property {Record<string, string[]>} [admitFields] By kind, JSON pointers to the only fields that `admit` is shown.
 * @property {{source: string}[]} [orders] `order` and `health` are asked about the objects of these sources.
 * @property {{kinds?: ServedKind[], routes?: Route[], firstObjects?: Json[]}} [api] What it adds to the object API.
 * @property {("admits" | "objects")[]} [extends] What `extend` may add to.
 */

/**
 * More rules and kinds, which follow the policies that `extend` has read. The grant bounds them.
 * @typedef {object} Extension
 * @property {Admits[]} [admits]
 * @property {Access[]} [objects]
 * @property {Problem[]} [problems] What is wrong with policies.
 * @property {Problem[]} [warnings] What may be a mistake. Unlike a problem, it fails no audit.
 */

/** @typedef {{object: Ref, message: string}} Problem */

/**
 * What a call can read. A read that has no answer throws; that never means that the object is absent.
 * @template [Settings={}]
 * @typedef {object} Context
 * @property {Settings} settings
 * @property {(ref: Ref) => Json | undefined} get
 * @property {(ref: Ref) => Metadata | undefined} metadata Cheaper than `get`, above all for a Secret.
 * @property {(kind: string, filter?: Filter) => Json[]} list In the order of namespace and name.
 * @property {(kind: string, filter?: Filter) => Metadata[]} listMetadata
 * @property {(kind: string, filter?: Filter) => Required<Ref>[]} names Unlike `list`, it fetches nothing on demand.
 * @property {(kind: string, where?: {source?: string}) => Changes} changes For `prepare` and `admit`, to keep a copy.
 * @property {(key: string) => Json[]} lookup The values that `observe` stored under the key.
 * @property {() => Child[]} children How the children that this unit has named last ended.
 * @property {() => Date} now When this call began.
 * @property {(result: PolicyResult) => void} report In `admit`. A result that denies refuses the write.
 */

/**
 * How a kind differs since this instance last asked. With `reset`, forget all that came before.
 * @typedef {{reset: boolean, changed: {ref: Required<Ref>, object: Json}[], removed: Required<Ref>[]}} Changes
 */

/** @typedef {{source?: string, namespace?: string, namePrefix?: string, labels?: string | Selector}} Filter */
/** @typedef {{key: string, payload?: Json}} Unit */
/** @typedef {Unit & {state: "pending" | "done" | "failed", summary: Json, error: string}} Child */
/** @typedef {[key: string, value: Json]} Entry */

/**
 * @typedef {object} Observation
 * @property {Entry[]} [entries]
 * @property {Unit[]} [units]
 * @property {boolean} [usable] The object is a policy, and this version is good. Its entries stay in force while a
 * later one is not.
 * @property {string} [problem] What is wrong with this version of the policy, for status.
 */

/** @typedef {"apply" | "create" | "patch" | "delete"} Verb */
/** @typedef {{verb: Verb, target: Ref, code: string, message: string}} Outcome */
/** @typedef {Unit & {parents: string[], last: Outcome[]}} Work */

/**
 * @typedef {object} Options
 * @property {number[]} [after] The positions of earlier actions that must succeed first.
 * @property {boolean} [retain]
 * @property {number} [orphanWith] The position in `parents` of a unit whose going leaves the object in place.
 * @property {boolean} [adopt]
 * @property {string[]} [supersede]
 * @property {string[]} [exact]
 * @property {string[]} [recreate]
 */

/** @typedef {{verb: Verb, target: Ref, body: Json, options: Options}} Action */

/**
 * @typedef {object} Answer
 * @property {boolean} complete If true, the objects and children that it no longer names are removed.
 * @property {Action[]} [actions]
 * @property {Unit[]} [children]
 * @property {Json} [summary] For the parent unit.
 * @property {number} [revisitAfterMs]
 */

/**
 * Whether someone may do something. Fields that do not apply are empty.
 * @typedef {object} Question
 * @property {string} domain
 * @property {string} user
 * @property {string[]} groups
 * @property {string} verb
 * @property {string} group
 * @property {string} resource The plural, such as `pods`.
 * @property {string} subresource
 * @property {string} namespace
 * @property {string} name
 * @property {string} path
 * @property {Json} extra
 */

/**
 * An object that is about to be written.
 * @template [Body=Json]
 * @typedef {object} Review
 * @property {string} domain
 * @property {string} user
 * @property {string[]} groups
 * @property {Operation} operation
 * @property {Required<Ref>} target Its name may be empty on a create.
 * @property {string} subresource
 * @property {Body} object Undefined on a delete.
 * @property {Body | undefined} oldObject Undefined on a create.
 * @property {ReviewExtra & Record<string, Json>} extra
 */

/**
 * Whatever else the request came with. What is empty is absent.
 * @typedef {object} ReviewExtra
 * @property {string} [uid] The user's.
 * @property {Record<string, string[]>} [extra] The user's.
 * @property {boolean} [dryRun]
 * @property {Json} [options]
 * @property {string} [requestUid]
 * @property {{group: string, version: string, kind: string}} [kind]
 * @property {{group: string, version: string, resource: string}} [resource]
 * @property {{group: string, version: string, kind: string}} [requestKind]
 * @property {{group: string, version: string, resource: string}} [requestResource]
 * @property {string} [requestSubResource]
 * @property {Phase} [phase]
 * @property {boolean} [audit] No request is behind it.
 * @property {boolean} [own] The engine itself makes this create or update.
 * @property {boolean} [offline]
 * @property {boolean} [podTemplate] The pod was made from a workload's template.
 * @property {boolean} [once] This is the call for the rules that say `once`.
 * @property {string[]} [exempt] The policies that must not mutate this object.
 */

/** @typedef {"deny" | "warn" | "audit"} PolicyAction */

/**
 * What one named policy says of a write. With no `policy`, it is the plugin's own.
 * @typedef {object} PolicyResult
 * @property {"pass" | "fail" | "error"} outcome
 * @property {string} [message]
 * @property {string} [policy]
 * @property {string} [rule]
 * @property {PolicyAction} [action] What it means for the write, unless it is a pass. `deny` unless named.
 * @property {string} [prefix] It goes before the message in a refusal or a warning, but not in a report.
 * @property {{kind: string, namespace?: string, name: string, body: Json}} [create] With a pass, an object for Reeve to
 * create before it allows the request.
 * @property {number} [code] The refusal's HTTP status, from 400 to 599.
 * @property {string} [reason] The refusal's reason, in one word such as `Invalid`.
 * @property {Record<string, string>} [auditAnnotations]
 * @property {string} [severity]
 * @property {string} [category]
 * @property {boolean} [selfContained] The message tells only of this object and the policy, so a namespace's report may
 * show it.
 * @property {boolean} [enforcedByServer] The API server runs this policy by itself. Only `reeve audit` heeds it.
 */

/**
 * @typedef {object} Decision
 * @property {"allow" | "deny" | "no-opinion"} verdict
 * @property {string} reason
 * @property {Json[]} [patch] For `admit`, a JSON patch. It needs the verb `mutate`.
 * @property {Json} [object] For `admit`, what the object should be. It needs the verb `mutate`.
 * @property {string[]} [warnings] For `admit`.
 */

/**
 * A call on a route of the object API.
 * @typedef {object} Call
 * @property {string} route As it was declared.
 * @property {{user: string, groups: string[]} | undefined} caller
 * @property {Record<string, string>} path The route's parameters.
 * @property {Record<string, string>} query
 * @property {Json} body
 */

/**
 * The status is 200, or from 400 to 599 with no actions. The actions are made together, before the reply goes.
 * @typedef {{status: number, body?: Json, actions?: Action[]}} Reply
 */

/**
 * The objects that are about to be written together.
 * @typedef {object} WriteSet
 * @property {{ref: Required<Ref>, entries: Entry[]}[]} members Each with what `observe` made of its manifest.
 * @property {boolean} deleting Edges are still stated as for an apply, and the host reverses them.
 * @property {boolean} barriers Edges may use the positions past the last member as barriers.
 * @property {boolean} oneStage
 */

/**
 * The member at `then` waits until `first` passes the gate.
 * @typedef {object} Edge
 * @property {number | Ref} first A position, or an object outside the set.
 * @property {number} then
 * @property {string} reason
 * @property {"exists" | "ready" | "established"} [gate] `exists` unless named.
 * @property {"soft" | "hard" | "holds"} [strength] `soft` unless named.
 */

/**
 * A live object whose health is asked for, and how long the host has been waiting for it.
 * @typedef {{ref: Required<Ref>, object: Json, waitedMs: number, statusSubresource: boolean}} Probe
 */

/**
 * @typedef {object} Assessment
 * @property {"ready" | "progressing" | "failed"} state
 * @property {string} [reason]
 * @property {number} [revisitAfterMs]
 * @property {boolean} [generic] It is based only on conventions, so any plugin that knows the kind overrides it.
 */

/**
 * To refuse the settings, throw an error whose message starts `config.KEY: `.
 * @template [Settings={}]
 * @typedef {(settings: Settings) => Description} Describe
 */

/**
 * It runs again when what it read changes.
 * @template [Settings={}]
 * @typedef {(cx: Context<Settings>) => Extension} Extend
 */

/**
 * Keeps what `admit` needs in the module's own variables. It runs again when what it read changes.
 * @template [Settings={}]
 * @typedef {(cx: Context<Settings>) => void} Prepare
 */

/**
 * @template [Settings={}]
 * @template [Body=Json]
 * @typedef {(object: Body, ref: Required<Ref>, settings: Settings) => Observation} Observe
 */

/**
 * @template [Settings={}]
 * @typedef {(work: Work, cx: Context<Settings>) => Answer} Reconcile
 */

/**
 * @template [Settings={}]
 * @typedef {(question: Question, cx: Context<Settings>) => Decision} Authorize
 */

/**
 * @template [Settings={}]
 * @template [Body=Json]
 * @typedef {(review: Review<Body>, cx: Context<Settings>) => Decision} Admit
 */

/**
 * The hook `request`.
 * @template [Settings={}]
 * @typedef {(call: Call, cx: Context<Settings>) => Reply} Serve
 */

/**
 * @template [Settings={}]
 * @typedef {(writes: WriteSet, settings: Settings) => Edge[]} Order
 */

/**
 * Undefined leaves the object to other plugins. Of the reads, only `get` and `metadata` work.
 * @template [Settings={}]
 * @typedef {(probe: Probe, cx: Context<Settings>) => Assessment | undefined} Health
 */

/**
 * From `authorize`, it needs `allows` in the description, and a grant.
 * @type {(reason?: string) => Decision}
 */
export const allow = (reason = "") => ({ verdict: "allow", reason });

/**
 * From `admit`, allows the write with this object in place of the review's. It needs the verb `mutate`.
 * @type {(object: object) => Decision}
 */
export function changed(object) {
  if (!isMap(object)) throw new TypeError("the changed object must be a map");
  return { ...allow(), object };
}

/** @type {(reason: string) => Decision} */
export const deny = (reason) => ({ verdict: "deny", reason });

/**
 * Leaves the decision to others.
 * @type {(reason?: string) => Decision}
 */
export const noOpinion = (reason = "") => ({ verdict: "no-opinion", reason });

/**
 * Makes the object hold these fields, and owns it.
 * @type {(target: Ref, body: Json, options?: Options) => Action}
 */
export const apply = (target, body, options = {}) => ({ verb: "apply", target, body, options });

/** @type {(target: Ref, body: Json, options?: Pick<Options, "after">) => Action} */
export const create = (target, body, options = {}) => ({ verb: "create", target, body, options });

/**
 * Changes the object by a JSON merge patch.
 * @type {(target: Ref, body: Json, options?: Pick<Options, "after">) => Action}
 */
export const patch = (target, body, options = {}) => ({ verb: "patch", target, body, options });

/** @type {(target: Ref, options?: Pick<Options, "after">) => Action} */
export const remove = (target, options = {}) => ({ verb: "delete", target, body: null, options });
