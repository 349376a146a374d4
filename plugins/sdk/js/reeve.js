// Write Reeve plugins in JavaScript.
//
// A plugin is a module that exports `describe`, any of the other hooks in contract.js, and perhaps `defaults`, its
// settings. Hooks are synchronous. One that throws has failed: it writes and allows nothing.

/** @typedef {import("./json.js").Json} Json */

export * from "./contract.js";
export { diff } from "./diff.js";
export * as finalizer from "./finalizer.js";
export { Image } from "./image.js";
export { PolicyFailure, isolate } from "./isolate.js";
export * from "./k8s.js";
export { admitsKind } from "./kind-rules.js";
export { Once } from "./once.js";
export { Quantity } from "./quantity.js";
export { Selector } from "./selector.js";
export * from "./status.js";
export * as workload from "./workload.js";
