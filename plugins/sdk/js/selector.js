// Label selectors.

/** @import { Json } from "./json.js" */
import { isMap } from "./json.js";

/** @typedef {{key: string, operator: string, values: string[]}} Requirement */

const FORMS = "key, !key, key=value, key!=value, key in (a,b) or key notin (a,b)";
const DOMAIN = /^[a-z\d]+(?:(?:\.|-+)[a-z\d]+)*$/;
const LABEL_VALUE = /^(?:[a-z\d](?:[\w.-]{0,61}[a-z\d])?)?$/i;

/** A label selector. The empty one matches everything. */
export class Selector {
  #requirements;

  /**
   * @private
   * @param {Requirement[]} requirements
   */
  constructor(requirements) {
    this.#requirements = requirements;
  }

  /**
   * Reads kubectl's form, such as `env=prod,tier in (web,db),!legacy`, or a manifest's, with `matchLabels` and
   * `matchExpressions`. It throws if the selector is malformed. An absent one matches everything.
   * @param {string | object | null | undefined} selector
   */
  static parse(selector) {
    return new Selector(typeof selector === "string" ? readText(selector) : readManifest(selector));
  }

  /** @param {Record<string, string> | null | undefined} labels */
  matches(labels) {
    return this.#requirements.every(({ key, operator, values }) => {
      const value = labels && Object.hasOwn(labels, key) ? labels[key] : undefined;
      const isFound = typeof value === "string" && (values.length === 0 || values.includes(value));
      return isFound === (operator === "In" || operator === "Exists");
    });
  }

  /** kubectl's form, which the filter of a list takes. */
  toString() {
    const terms = this.#requirements.map(({ key, operator, values }) => {
      if (values.length > 0) return `${key} ${operator.toLowerCase()} (${values.join(",")})`;
      return operator === "Exists" ? key : `!${key}`;
    });
    return terms.join(",");
  }
}

function readText(/** @type {string} */ text) {
  if (text.trim() === "") return [];
  // A comma within parentheses is part of its term.
  return [...`,${text}`.matchAll(/,((?:[^,(]|\([^)]*\)?)*)/g)].map(([, untrimmed]) => {
    const term = untrimmed.trim();
    const [key, operator, values] = splitTerm(term);
    const requirement = { key: key.trim(), operator, values: values.map((value) => value.trim()) };
    if (!/^[\w./-]+$/.test(requirement.key) || !requirement.values.every((value) => /^[\w.-]*$/.test(value))) {
      throw new RangeError(`\`${term}\` is not a label selector term; write ${FORMS}`);
    }
    return requirement;
  });
}

/** @type {(term: string) => [key: string, operator: string, values: string[]]} */
function splitTerm(term) {
  const set = /^(\S+)\s+(in|notin)\s*\((.*)\)$/s.exec(term);
  if (set) return [set[1], set[2] === "in" ? "In" : "NotIn", set[3].split(",")];
  const equality = /^(.*?)(!=|==|=)(.*)$/s.exec(term);
  if (equality) return [equality[1], equality[2] === "!=" ? "NotIn" : "In", [equality[3]]];
  return term.startsWith("!") ? [term.slice(1), "DoesNotExist", []] : [term, "Exists", []];
}

/** @type {(selector: Json) => Requirement[]} */
function readManifest(selector) {
  const { matchLabels, matchExpressions } = mapAt("", selector, ["matchLabels", "matchExpressions"]);
  const labels = Object.entries(mapAt("matchLabels", matchLabels)).map(([key, value]) => {
    const path = `matchLabels.${key}`;
    return checked(path, { key, operator: "In", values: [stringAt(path, value)] });
  });
  const expressions = listAt("matchExpressions", matchExpressions, "a list");
  return [...labels, ...expressions.map((expression, at) => readExpression(`matchExpressions[${at}]`, expression))];
}

function readExpression(/** @type {string} */ path, /** @type {Json} */ expression) {
  const { key, operator, values: listed } = mapAt(path, expression, ["key", "operator", "values"]);
  const items = listAt(`${path}.values`, listed, "a list of strings");
  const values = items.map((value, at) => stringAt(`${path}.values[${at}]`, value));
  if (operator === "In" || operator === "NotIn") {
    if (values.length === 0) throw invalid(`${path}.values`, "must not be empty");
  } else if (operator === "Exists" || operator === "DoesNotExist") {
    if (values.length > 0) throw invalid(`${path}.values`, "must be empty");
  } else {
    throw invalid(`${path}.operator`, "must be In, NotIn, Exists or DoesNotExist");
  }
  return checked(path, { key: stringAt(`${path}.key`, key ?? ""), operator, values });
}

/** No object has a key such as `env=prod` or a value such as `prod-*`, so the selector would silently miss. */
function checked(/** @type {string} */ path, /** @type {Requirement} */ requirement) {
  const { key, values } = requirement;
  if (!isLabelKey(key)) throw invalid(path, `has ${JSON.stringify(key)}, which can't be a label`);
  const odd = values.find((value) => !LABEL_VALUE.test(value));
  if (odd !== undefined) throw invalid(path, `has ${JSON.stringify(odd)}, which can't be a label's value`);
  return requirement;
}

function isLabelKey(/** @type {string} */ key) {
  const slash = key.indexOf("/");
  const name = key.slice(slash + 1);
  return (slash < 0 || (slash <= 253 && DOMAIN.test(key.slice(0, slash)))) && name !== "" && LABEL_VALUE.test(name);
}

/** @type {(path: string, value: Json, known?: string[]) => Record<string, Json>} */
function mapAt(path, value, known) {
  if (!isMap(value ?? {})) throw invalid(path, "must be a map");
  const unknown = known && Object.keys(value ?? {}).find((key) => !known.includes(key));
  if (unknown === undefined) return value ?? {};
  throw invalid(path ? `${path}.${unknown}` : unknown, `is not one of the fields ${known?.join(", ")}`);
}

/** @type {(path: string, value: Json, wanted: string) => Json[]} */
function listAt(path, value, wanted) {
  if (!Array.isArray(value ?? [])) throw invalid(path, `must be ${wanted}`);
  return value ?? [];
}

function stringAt(/** @type {string} */ path, /** @type {Json} */ value) {
  if (typeof value !== "string") throw invalid(path, "must be a string");
  return value;
}

/** @type {(path: string, cause: string) => Error} */
const invalid = (path, cause) => new RangeError(path ? `${path}: ${cause}` : cause);
