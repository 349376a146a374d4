import { h } from "../lib/dom.js";

/** @import { FieldChange } from "../api.js" */

/** @param {FieldChange} change */
export function fieldDiff({ path, before, after }) {
  const lines =
    before === after
      ? h("p.muted", {}, "A hidden value changes.")
      : [
          before !== null && h("del", {}, h("span.unseen", {}, "before: "), before),
          after !== null && h("ins", {}, h("span.unseen", {}, "after: "), after),
        ];
  return h("div.field", { key: path }, h("code", {}, path), h("div", {}, lines));
}
