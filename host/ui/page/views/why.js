import { h } from "../lib/dom.js";
import { fullName, objectName } from "../lib/format.js";
import { go, linkTo, route, withQuery } from "../lib/route.js";
import { read } from "../lib/server.js";
import { card, muted, objectLink } from "../parts/basics.js";
import { commands } from "../parts/commands.js";
import { empty, notes, whenLoaded } from "../parts/states.js";
import { decisionTable } from "./decisions.js";
import { picture } from "./picture.js";

/** @import { Suggestions, Why } from "../api.js" */

/** Each field of the form, with its label and a hint. */
const FIELDS = [
  ["kind", "Kind", "such as secret"],
  ["namespace", "Namespace", "if it has one"],
  ["name", "Name", ""],
  ["source", "Source", "kubernetes"],
];

export function why() {
  const { kind, namespace, name, source } = route().query;
  const object = { kind, namespace, name, source };
  return [form(object), name ? whenLoaded(read("why", object), explanation) : whenLoaded(read("why"), suggestions)];
}

/** @param {Record<string, string>} object */
function form(object) {
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    const entries = [...new FormData(/** @type {HTMLFormElement} */ (event.target))];
    go(linkTo("why", Object.fromEntries(entries.map(([name, value]) => [name, String(value).trim()]))));
  }
  const fields = FIELDS.map(([name, label, placeholder]) => {
    const required = name === "kind" || name === "name";
    const props = {
      name,
      placeholder,
      required,
      value: object[name],
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: "false",
    };
    return h("label", {}, label, h("input", props));
  });
  // With a key, another object gets fresh fields, while a refresh keeps what has been typed.
  const key = withQuery("lookup", object);
  return h(
    "form.lookup.card",
    { key, role: "search", onsubmit },
    fields,
    h("button.button.primary", { type: "submit" }, "Explain"),
  );
}

/** @param {Suggestions} answer */
function suggestions({ suggestions }) {
  if (suggestions.length === 0) {
    return empty(
      "why",
      "Name an object",
      "Name its kind as you would for kubectl. No plugin owns an object yet, but you can see an object's refusals.",
    );
  }
  const items = suggestions.map(({ plugin, object }) =>
    h("li", { key: objectName(object) }, objectLink(object), muted(` · ${plugin}`)),
  );
  return card({ title: "Or start from an object that a plugin owns" }, h("ul.objects.body", {}, items));
}

/** @param {Why} answer */
function explanation({ object, whose, units, decisions, commands: list, notes: lacks }) {
  const owner = units.find((it) => it.relation === "owns");
  const ownership = whose ?? (owner ? `is owned by ${owner.plugin}` : "is owned by no plugin");
  return [
    notes(lacks),
    h("h2.subject", {}, muted(object.kind), " ", h("bdi", {}, fullName(object)), " ", muted(ownership)),
    units.map(picture),
    decisions.length > 0 && card({ title: "Recent refusals and warnings" }, decisionTable(decisions)),
    units.length + decisions.length === 0 &&
      empty(
        "search",
        "No plugin has anything to do with it",
        "None owns it, works for it or acts on it, and no policy has recently refused it. Check its name.",
      ),
    commands(list),
  ];
}
