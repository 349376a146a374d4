// The JavaScript SDK's answers to the questions on stdin. cases.yaml says what each helper is asked.

/** @import { Action, Json, Outcome } from "../../js/reeve.js" */
import { json } from "node:stream/consumers";

import { parseObject } from "../../js/declared-fields.js";
import { Image, Once, Quantity, Selector, Status } from "../../js/reeve.js";
import { admitsKind, create, diff, finalizer, patch, workload } from "../../js/reeve.js";

const cx = { now: () => new Date("2026-01-01T00:00:00.250Z") };
const widget = (namespace = "") => ({ kind: "Widget.example.com", namespace, name: "a" });

/** @type {Record<string, (input: Json) => Json>} */
const helpers = {
  quantity: (input) => Quantity.parse(input),
  rounding([input, nearest]) {
    const quantity = Quantity.parse(input);
    return [Number(quantity.ceil()), Number(quantity.millis()), Number(quantity) === nearest];
  },
  arithmetic([first, second]) {
    const [one, other] = [Quantity.parse(first), Quantity.parse(second)];
    return [Quantity.sum([one, other]), one.minus(other), one.times(3), one.compare(other)];
  },
  image(input) {
    const image = Image.parse(input);
    return [image, image.registry, image.repository, image.tag, image.isLatest()];
  },
  under: ([image, place]) => Image.parse(image).isUnder(place),
  // By way of its own text, so that this is checked too.
  selector: ([selector, labels]) => Selector.parse(String(Selector.parse(selector))).matches(labels),
  workload(object) {
    workload.containers(object).forEach((container, position) => Object.assign(container, { position }));
    const names = workload.containers(object).map((/** @type {Json} */ { name, position }) => `${name}${position}`);
    return [workload.podSpec(object) !== undefined, names];
  },
  admits: (kind) => (kind ? admitsKind(kind[0], kind[1]) : workload.admits()).map((it) => [it.group, it.resources]),
  field([text, path]) {
    let found = parseObject(text);
    for (const step of path) found = found?.[step];
    return JSON.parse(JSON.stringify(found ?? null));
  },
  diff: ([before, after]) => diff(before, after),
  finalizer: (metadata) => [
    finalizer.add(widget(), metadata, "ours")?.body,
    finalizer.release(widget(), metadata, "ours", "old")?.body,
  ],
  status(input) {
    const object = { apiVersion: "example.com/v1", metadata: { uid: "1" }, status: input.status };
    const status = new Status(cx, widget(input.namespace), object);
    for (const [step, name, ...rest] of input.steps) {
      const condition = { type: name, holds: rest[0], reason: rest[1], message: rest[2] };
      if (step === "set") status.set(name, rest[0]);
      else if (step === "condition") status.condition(condition);
      else if (step === "report") status.report(condition);
      else if (step === "remove") status.removeCondition(name);
      else status.announce(name, rest[0].repeat(rest[1] ?? 1));
    }
    /** @type {Action[]} */
    const actions = [];
    status.write(actions);
    return actions.map(({ target, body, options }) => {
      const shown = body.message?.length > 100 ? { ...body, message: Buffer.byteLength(body.message) } : body;
      return [target.kind, target.namespace, shown, options.after ?? []];
    });
  },
  once({ stored, last: codes = [] }) {
    const record = { kind: "ConfigMap", namespace: "shop", name: "record" };
    const target = { kind: "Secret", namespace: "shop", name: "made" };
    /** @type {Outcome[]} */
    const last = [patch(record, {}), create(target, {})].slice(0, codes.length).map(({ verb, target }, at) => {
      return { verb, target: { ...target, source: "kubernetes" }, code: codes[at], message: "why" };
    });
    const once = new Once(stored);
    const isReclaimed = once.reclaim({ last }, record, target);
    /** @type {Action[]} */
    const actions = [];
    once.create(cx, actions, (next) => patch(record, next), create(target, {}));
    return [isReclaimed, once.refusal, actions.map(({ body, options }) => [body, options.after ?? []])];
  },
};

function answer(/** @type {[string, Json]} */ [helper, input]) {
  try {
    return helpers[helper](input);
  } catch (error) {
    if (error instanceof RangeError) return { error: error.message };
    throw error;
  }
}

const questions = /** @type {[string, Json][]} */ (await json(process.stdin));
console.log(JSON.stringify(questions.map(answer)));
