// The parts of Changes that say what a version in shadow does differently now.

import { h } from "../lib/dom.js";
import { count, objectName, plural } from "../lib/format.js";
import { badge, card, facts, muted, objectLink, verdictChange } from "../parts/basics.js";
import { commands } from "../parts/commands.js";
import { fieldDiff } from "../parts/diff.js";
import { notes, notice } from "../parts/states.js";
import { table } from "../parts/table.js";

/** @import { PlannedWrite, Shadow } from "../api.js" */

/** @param {Shadow} shadow */
export function shadowVerdicts({ compared, differing, dropped, verdicts, problem, commands: list }) {
  const headline =
    compared === 0
      ? "No live request has been compared yet"
      : `${count(differing)} of ${plural(compared, "live request")} got another verdict`;
  const examples = table(
    {
      name: "differences",
      id: (it) => `shadow ${it.request}`,
      columns: {
        Request: (it) => h("span.excerpt", {}, it.request),
        Verdict: (it) => verdictChange(it.serving.verdict, it.shadow.verdict),
        Reason: (it) => h("span.excerpt", {}, it.shadow.reason || it.serving.reason),
      },
      details: (it) => facts({ Request: it.request, Serving: it.serving.reason, "In shadow": it.shadow.reason }),
    },
    verdicts,
  );
  return card(
    {
      title: "Shadow differences",
      aside: verdicts.length > 0 && verdicts.length < differing && `The latest ${verdicts.length}`,
    },
    h(
      "div.body.stack",
      {},
      h(
        "div.finding",
        {},
        h("strong", {}, headline),
        h("p", {}, "The version in shadow judges each request too, and its answer changes nothing."),
      ),
      dropped > 0 &&
        notice("warning", `${plural(dropped, "request was", "requests were")} not compared, because it fell behind.`),
      problem && notes([problem]),
    ),
    verdicts.length > 0 && examples,
    list.length > 0 && h("footer", {}, commands(list)),
  );
}

/** @param {Shadow} shadow */
export function plannedWrites({ tally, writes, problem }) {
  const total = tally.create + tally.update + tally.delete;
  const headline =
    total === 0
      ? "Nothing to write"
      : `${count(tally.create)} to create, ${count(tally.update)} to update, ${count(tally.delete)} to delete`;
  return card(
    {
      title: "Planned writes",
      aside: writes.length > 0 && writes.length < total && `The first ${writes.length} of ${count(total)}`,
    },
    h(
      "div.body.stack",
      {},
      h(
        "div.finding",
        {},
        h("strong", {}, headline),
        h("p", {}, "This is what the version in shadow would write if it served now."),
      ),
      problem && notes([problem]),
      writes.map(diff),
    ),
  );
}

/** @param {PlannedWrite} write */
function diff({ change, object, unit, note, fields }) {
  return h(
    "article.diff",
    { key: objectName(object) },
    h("header", {}, badge(change), objectLink(object), note && muted(note), unit && h("small", {}, `for ${unit}`)),
    fields.map(fieldDiff),
  );
}
