// The part of Changes that says what a candidate would have done with past requests.

import { h } from "../lib/dom.js";
import { count, NONE, plural } from "../lib/format.js";
import { read, readAgain } from "../lib/server.js";
import { card, facts, muted, verdictChange, when } from "../parts/basics.js";
import { commands } from "../parts/commands.js";
import { fieldDiff } from "../parts/diff.js";
import { loading, notes, notice, whenLoaded } from "../parts/states.js";
import { table } from "../parts/table.js";

/** @import { Backtest, BacktestGroup, BacktestResult, OrProblem } from "../api.js" */

/** @param {string} plugin */
export function backtest(plugin) {
  /** @type {OrProblem<Backtest> | undefined} */
  const answer = read("backtest", { plugin });
  const aside = answer && !("problem" in answer) && progress(plugin, answer);
  const content = whenLoaded(answer, (/** @type {Backtest} */ { result, commands: list }) => [
    result ? whenLoaded(result, findings) : loading("Putting past requests to both versions…"),
    list.length > 0 && h("footer", {}, commands(list)),
  ]);
  return card({ title: "Backtest", aside }, content);
}

/**
 * @param {string} plugin
 * @param {Backtest} backtest
 */
function progress(plugin, { running, finishedAt }) {
  const onclick = () => running || readAgain("backtest", { plugin }, { again: 1 });
  return [
    finishedAt && h("span", {}, "Ran ", when(finishedAt)),
    h(
      "button.button",
      { type: "button", name: "again", "aria-disabled": String(running), onclick },
      running ? "Running…" : "Run again",
    ),
  ];
}

/** @param {BacktestResult} result */
function findings({ judged, changed, readsFrom, unjudged, groups, moreGroups, notes: lacks }) {
  const noneJudged = unjudged.length > 0 ? "No request could be judged" : "There is no past request to judge yet";
  const headline = judged === 0 ? noneJudged : `${count(changed)} of ${plural(judged, "past request")} would change`;
  return [
    h(
      "div.body.stack",
      {},
      h("div.finding", {}, h("strong", {}, headline), h("p", {}, `Both versions read from ${readsFrom}.`)),
      notes(lacks),
      unjudged.length > 0 &&
        notice(
          "warning",
          unjudged.map((it) => h("p", {}, `${plural(it.count, "request")} could not be judged: ${it.reason}`)),
        ),
    ),
    groups.length > 0 && groupTable(groups),
    moreGroups > 0 && h("p.body.muted", {}, `${plural(moreGroups, "more group is", "more groups are")} not shown.`),
  ];
}

/** @param {BacktestGroup[]} groups */
function groupTable(groups) {
  return table(
    {
      name: "groups",
      id: (it) => ["backtest", it.policy, it.namespace, it.user, it.before, it.after].join(" "),
      columns: {
        Policy: (it) => h("span.excerpt", {}, it.policy),
        Namespace: (it) => it.namespace || muted(NONE),
        User: (it) => h("span.excerpt", {}, it.user),
        Verdict: (it) => verdictChange(it.before, it.after),
        Requests: (it) => count(it.count),
      },
      details: (group) =>
        group.examples.map((it) =>
          h(
            "div.example",
            {},
            h("h3", {}, it.request, it.dryRun && " (dry run)", it.time && muted(" · ", when(it.time))),
            facts({ Serving: it.before, Candidate: it.after }),
            it.fields.length > 0 && h("div.diff", {}, it.fields.map(fieldDiff)),
          ),
        ),
    },
    groups,
  );
}
