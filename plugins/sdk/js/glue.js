// Turns the hooks of contract.js into those of the WIT. Nothing here is for plugins to call.

/** @import { Context, Decision, Extension, Observation, Problem } from "./contract.js" */
/** @import { Json } from "./json.js" */
import { contextOf } from "./context.js";
import { decode, encode, oneOf, parse, text, toText, unpack, whole } from "./convert.js";
import { fromObject, fromRef, fromUnit, toAction, toAssessment, toDelay, toEdge, toRef, toUnit } from "./convert.js";
import { diff } from "./diff.js";
import { PolicyFailure, runner } from "./isolate.js";
import { isMap } from "./json.js";
import { settingsOf } from "./settings.js";

const POLICY_KEY = "reeve.dev/policy";
const HIDDEN_CAUSE = "it ran into an error, which Reeve's log shows";

// A hook that forgets to return, or is async, must not let anything through.
function decided(/** @type {Decision | undefined} */ decision) {
  if (!decision || !["allow", "deny", "no-opinion"].includes(decision.verdict)) {
    throw new TypeError("the hook must return allow(), deny(reason) or noOpinion()");
  }
  return { ...decision, reason: text(decision.reason, "a reason") };
}

function answered(/** @type {Json} */ value) {
  if (!isMap(value) || value instanceof Promise) throw new TypeError("the hook must return a plain object");
  return value;
}

/** What follows an `await` would never run, and the work would pass for done. */
function finished(/** @type {Json} */ value) {
  if (value instanceof Promise) throw new TypeError("a plugin's functions can't be async");
  return value;
}

/** @type {Record<string, (plugin: Json, cx: Context<Json>, ...inputs: Json[]) => Json>} */
const HOOKS = {
  describe: (plugin, cx) => JSON.stringify(answered(plugin.describe(cx.settings))),

  extend(plugin, cx) {
    /** @type {Extension} */
    const { problems = [], warnings = [], ...rest } = answered(plugin.extend(cx));
    const inFull = (/** @type {Problem} */ { object, message }) => ({ object: fromRef(toRef(object)), message });
    return JSON.stringify({ ...rest, problems: problems.map(inFull), warnings: warnings.map(inFull) });
  },

  prepare: (plugin, cx) => void finished(plugin.prepare(cx)),

  observe(plugin, cx, { reference, body }) {
    /** @type {Observation} */
    const seen = answered(plugin.observe(parse(body), fromRef(reference), cx.settings));
    const { entries = [], units = [], usable = false, problem } = seen;
    const policy = usable || problem !== undefined ? [[POLICY_KEY, { usable, problem }]] : [];
    const toEntry = (/** @type {Json} */ [key, value]) => ({ key: text(key, "an index key"), value: encode(value) });
    return { entries: [...entries, ...policy].map(toEntry), units: units.map(toUnit) };
  },

  reconcile(plugin, cx, { parents, unit, last }) {
    const outcomes = last.map((/** @type {Json} */ outcome) => ({ ...outcome, target: fromRef(outcome.target) }));
    const answer = answered(plugin.reconcile({ ...fromUnit(unit), parents, last: outcomes }, cx));
    const { actions = [], children = [], summary, revisitAfterMs, complete } = answer;
    return {
      actions: actions.map(toAction),
      children: children.map(toUnit),
      summary: encode(summary),
      revisitAfterMs: toDelay(revisitAfterMs),
      complete: complete === true,
    };
  },

  authorize(plugin, cx, packed) {
    const items = unpack(packed);
    const texts = items.slice(0, 10).map(toText);
    const [domain, user, verb, group, resource, subresource, namespace, name, path, extra] = texts;
    const subject = { domain, user, groups: unpack(items[10]).map(toText) };
    const act = { verb, group, resource, subresource, namespace, name, path };
    const question = { ...subject, ...act, extra: parse(extra) ?? {} };
    const { verdict, reason } = decided(plugin.authorize(question, cx));
    return { tag: verdict, val: reason };
  },

  admit(plugin, cx, { subject, target, object, oldObject, extra, ...rest }) {
    const objects = { target: fromRef(target), object: parse(object), oldObject: parse(oldObject) };
    const decision = decided(plugin.admit({ ...rest, ...subject, ...objects, extra: parse(extra) ?? {} }, cx));
    const { verdict, reason, patch = [], warnings = [] } = decision;
    if (decision.object && !object) throw new TypeError("the review has no object to change");
    // The plugin may have changed the review's object in place, so the original is parsed again.
    const operations = [...(decision.object ? diff(parse(object), decision.object) : []), ...patch];
    return {
      denial: verdict === "deny" ? reason : undefined,
      patch: operations.length > 0 ? JSON.stringify(operations) : undefined,
      warnings: warnings.map((warning) => text(warning, "a warning")),
    };
  },

  request(plugin, cx, { route, caller, parameters, body }) {
    const { path = {}, query = {} } = parse(parameters);
    const reply = answered(plugin.request({ route, caller, path, query, body: parse(body) }, cx));
    return {
      status: whole(reply.status, 599, "a reply's status"),
      body: JSON.stringify(reply.body ?? null),
      actions: (reply.actions ?? []).map(toAction),
    };
  },

  order(plugin, cx, set, extra) {
    const members = set.map((/** @type {Json} */ { reference, entries }) => ({
      ref: fromRef(reference),
      entries: entries.map((/** @type {Json} */ { key, value }) => [key, decode(value)]),
    }));
    const purpose = { deleting: false, barriers: false, oneStage: false, ...parse(extra) };
    const edges = plugin.order({ ...purpose, members }, cx.settings);
    if (!Array.isArray(edges)) throw new TypeError("the hook must return a list of edges");
    return edges.map(toEdge);
  },

  health(plugin, cx, object, waitedMs, extra) {
    const probe = { statusSubresource: false, ...parse(extra), ...fromObject(object), waitedMs: Number(waitedMs) };
    const assessment = plugin.health(probe, cx);
    return assessment === undefined ? undefined : toAssessment(answered(assessment));
  },
};

/** @typedef {Record<string, [column: number, place: string][]>} Places By line of the bundle. */

/** The message, and the innermost location in the plugin's own code. */
function explain(/** @type {unknown} */ error, /** @type {Places} */ places) {
  if (!(error instanceof Error)) return String(error);
  if (/^config[.:]/.test(error.message)) return error.message;
  const frames = [...(error.stack ?? "").matchAll(/bundle\.js:(\d+):(\d+)/g)];
  const own = frames.map(([, line, column]) => places[line]?.findLast(([start]) => start <= Number(column))?.[1]);
  const place = own.find(Boolean);
  return `${error.name}: ${error.message}${place ? `, at ${place}` : ""}`;
}

/** Makes a call that the host may refuse, and returns why it did. */
function refusal(/** @type {() => void} */ call) {
  try {
    return void call();
  } catch (/** @type {Json} */ error) {
    if (typeof error.payload !== "string") throw error;
    return new PolicyFailure(error.payload);
  }
}

/**
 * @param {Json} plugin The author's module.
 * @param {Json} host The imports of `reeve:plugin/host`.
 * @param {() => Places} places
 */
export function bind(plugin, host, places) {
  /** @type {Context<Json>} */
  let cx;
  let isAdmitting = false;

  runner.isolate = ({ name, rule = "", onFailure = "deny" }, work) => {
    const action = oneOf(onFailure, ["deny", "warn", "audit"], "onFailure");
    const skipped = refusal(() => host.beginPolicy(text(name, "a policy's name"), text(rule, "a rule"), action));
    if (skipped) return skipped;
    let value;
    try {
      value = finished(work());
    } catch (error) {
      const unread = refusal(host.endPolicy);
      if (unread) return unread;
      const cause = explain(error, places());
      if (isAdmitting) {
        // The cause is for the operator. Whoever made the request sees the result.
        host.log("error", `the policy ${name} failed: ${cause}`);
        cx.report({ policy: name, rule, outcome: "error", action: onFailure, message: HIDDEN_CAUSE });
      }
      return new PolicyFailure(cause);
    }
    return refusal(host.endPolicy) ?? value;
  };

  return (/** @type {string} */ name) => ({
    [name](/** @type {Json[]} */ ...inputs) {
      try {
        cx ??= contextOf(host, settingsOf(JSON.parse(host.settings()), plugin.defaults));
        isAdmitting = name === "admit";
        return HOOKS[name](plugin, cx, ...inputs);
      } catch (error) {
        // The bindings return a thrown string as the hook's error, and trap on anything else.
        throw explain(error, places());
      }
    },
  });
}
