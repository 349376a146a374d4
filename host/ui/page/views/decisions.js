import { h } from "../lib/dom.js";
import { absolute, count, fullName, plural } from "../lib/format.js";
import { read } from "../lib/server.js";
import { badge, card, facts, muted, onward, twoLines, when, whyLink } from "../parts/basics.js";
import { commands } from "../parts/commands.js";
import { filterBar, filtersOf, noMatch } from "../parts/filters.js";
import { empty, notes, whenLoaded } from "../parts/states.js";
import { table } from "../parts/table.js";

/** @import { Decision, Decisions } from "../api.js" */

const FILTERS = ["namespace", "policy", "outcome"];
const LIMIT = 200;

export function decisions() {
  const answer = read("decisions", {}, { ...filtersOf(FILTERS), limit: LIMIT });
  return whenLoaded(answer, (/** @type {Decisions} */ answer) => [notes(answer.notes), list(answer)]);
}

/** @param {Decisions} decisions */
function list({ total, matching, facets, rows }) {
  if (total === 0) {
    const advice =
      "Each refusal and warning shows here as it happens. What a policy in audit mode finds is under Violations.";
    return empty("ok", "Nothing has been refused or warned about", advice);
  }
  const all = plural(matching, "decision");
  return card(
    { title: "Newest first", aside: rows.length < matching ? `The newest ${count(rows.length)} of ${all}` : all },
    filterBar("Search decisions", FILTERS, facets),
    matching === 0 ? noMatch(plural(total, "decision")) : decisionTable(rows),
  );
}

/** @param {Decision[]} rows */
export function decisionTable(rows) {
  return table(
    {
      name: "decisions",
      id: (it) => it.id,
      columns: {
        Request: (it) =>
          twoLines(fullName(it) || kindOf(it), `${it.verb} ${kindOf(it)}${it.dryRun ? " (dry run)" : ""}`),
        Outcome: (it) => [badge(it.outcome), it.count > 1 && muted(` ×${count(it.count)}`)],
        User: (it) => h("span.excerpt", {}, it.user),
        Policy: (it) => twoLines(it.policy, it.message),
        Time: (it) => when(it.time),
      },
      details,
    },
    rows,
  );
}

/** @param {Decision} decision */
function kindOf({ kind, subresource }) {
  return subresource ? `${kind}/${subresource}` : kind;
}

/** @param {Decision} it */
function details(it) {
  /** @type {(title: string, values: Parameters<typeof facts>[0]) => import("../lib/dom.js").Child} */
  const part = (title, values) => h("section", { key: title }, h("h3", {}, title), facts(values));
  return [
    h("blockquote", {}, it.message),
    h(
      "div.thirds",
      {},
      part("Who asked", {
        User: it.user,
        Through: it.domain,
        Time: absolute(it.time),
        Repeats: it.count > 1 && `${count(it.count)} times since ${absolute(it.firstTime)}`,
      }),
      part("For what", {
        Verb: `${it.verb}${it.dryRun ? " (dry run)" : ""}`,
        Kind: kindOf(it),
        Namespace: it.namespace,
        Name: it.name,
        Owner: it.owner,
      }),
      part("Which rule answered", {
        Policy: it.policy,
        Rules: it.rules.join(", "),
        Plugin: it.plugin,
        Mode: it.mode && badge(it.mode),
        Replica: it.replica,
      }),
    ),
    commands(it.commands),
    it.object && onward(whyLink(it.object), "More about this object"),
  ];
}
