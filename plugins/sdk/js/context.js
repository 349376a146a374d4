// What a hook can ask of the host, over the imports of the WIT. Nothing here is for plugins to call.

/** @import { Context, Filter, Ref } from "./contract.js" */
/** @import { Json } from "./json.js" */
import { decode, fromObject, fromRef, fromUnit, pack, parse, text, toKind, toRef, unpack } from "./convert.js";

function read(/** @type {() => Json} */ reading) {
  try {
    return reading();
  } catch (/** @type {Json} */ error) {
    throw error.payload ? new Error(error.payload.val) : error;
  }
}

/**
 * @param {Json} host The imports of `reeve:plugin/host`.
 * @param {Json} settings
 * @returns {Context<Json>}
 */
export function contextOf(host, settings) {
  const get = (/** @type {Ref} */ ref, /** @type {string} */ detail) => parse(read(() => host.get(toRef(ref), detail)));

  /** @type {(kind: string, filter: Filter, detail: string) => Json[]} */
  function list(kind, { source, namespace = "", namePrefix = "", labels = "" }, detail) {
    const filter = { namespace, namePrefix, labels: String(labels) };
    return read(() => host.list(toKind(kind, source), filter, detail));
  }

  return {
    settings,
    get: (ref) => get(ref, "whole"),
    metadata: (ref) => get(ref, "metadata")?.metadata,
    list: (kind, filter = {}) => list(kind, filter, "whole").map(({ body }) => parse(body)),
    listMetadata: (kind, filter = {}) => list(kind, filter, "metadata").map(({ body }) => parse(body).metadata),
    names: (kind, filter = {}) => list(kind, filter, "metadata").map(({ reference }) => fromRef(reference)),
    lookup: (key) => unpack(unpack(read(() => host.lookup(pack(text(key, "an index key")))))[0]).map(decode),
    changes(kind, { source } = {}) {
      const { reset, changed, removed } = read(() => host.changes(toKind(kind, source)));
      return { reset, changed: changed.map(fromObject), removed: removed.map(fromRef) };
    },
    children: () =>
      host.children().map((/** @type {Json} */ it) => ({ ...it, ...fromUnit(it), summary: decode(it.summary) })),
    now: () => new Date(Number(host.now())),
    report: (result) => host.report(JSON.stringify(result)),
  };
}
