import { h } from "../lib/dom.js";
import { count, NONE, objectName, plural } from "../lib/format.js";
import { route } from "../lib/route.js";
import { read } from "../lib/server.js";
import { badge, card, facts, muted, objectLink, twoLines, when } from "../parts/basics.js";
import { commands } from "../parts/commands.js";
import { facetLabel, filterBar, filtersOf, linkToFilter, noMatch, pager } from "../parts/filters.js";
import { empty, notes, notice, whenLoaded } from "../parts/states.js";
import { table } from "../parts/table.js";

/** @import { Exemption, Facet, Violation, ViolationPage, Violations } from "../api.js" */

const FILTERS = ["namespace", "policy", "kind", "result", "severity"];
const PAGE_SIZE = 50;
const BARS = 5;
const EXPIRY_NOTICES = 3;

export function violations() {
  const filters = { ...filtersOf(FILTERS), offset: route().query.offset, limit: PAGE_SIZE };
  return whenLoaded(read("violations", {}, filters), (/** @type {Violations} */ answer) => [
    notes(answer.notes),
    expiring(answer.exemptions.filter((it) => it.expiring)),
    whenLoaded(answer.violations, page),
    answer.exemptions.length > 0 && exemptions(answer.exemptions),
  ]);
}

/** @param {ViolationPage} page */
function page(page) {
  const { current, total, matching, facets, rows } = page;
  if (total === 0) {
    return current
      ? empty(
          "ok",
          "No violations",
          "No audited object breaks a policy. Each object is judged again when it or a policy changes.",
        )
      : empty("waiting", "The audit is under way", "It has found no violation so far.");
  }
  const progress = !current && h("span", {}, "The audit is still under way");
  return [
    h("div.columns", {}, breakdown("namespace", facets.namespace), breakdown("policy", facets.policy)),
    card(
      { title: "Violations", aside: [progress, pager(page, PAGE_SIZE)] },
      filterBar("Search violations", FILTERS, facets),
      h("p.unseen", { role: "status" }, `${plural(matching, "violation matches", "violations match")}`),
      matching === 0 ? noMatch(plural(total, "violation")) : list(rows),
      matching > PAGE_SIZE && h("footer", {}, pager(page, PAGE_SIZE)),
    ),
  ];
}

/**
 * The largest groups as bars, each of which sets its filter.
 * @param {string} name
 * @param {Facet[]} facets
 */
function breakdown(name, facets) {
  const chosen = route().query[name];
  const named = facets.filter((it) => it.value);
  const shown = named.filter((it, index) => index < BARS || it.value === chosen);
  const bars = shown.map(({ value, count: size }) =>
    h(
      "a.bar",
      {
        key: value,
        href: linkToFilter(name, value === chosen ? null : value),
        "aria-current": value === chosen && "true",
      },
      h("span", { title: value }, facetLabel(name, value)),
      h(
        "svg",
        { "aria-hidden": "true" },
        h("rect", { width: `${Math.max(1, (100 * size) / shown[0].count)}%`, height: "100%", rx: 3 }),
      ),
      h("span.figure", {}, count(size)),
    ),
  );
  const aside = named.length > shown.length && `The ${BARS} with the most`;
  return card({ title: `By ${name}`, aside }, h("div.bars", {}, bars.length > 0 ? bars : muted("Nothing matches.")));
}

/** @param {Violation[]} rows */
function list(rows) {
  return table(
    {
      name: "violations",
      id: (it) => [it.object ? objectName(it.object) : it.message, it.policy, it.rule].join(" ").trim(),
      columns: {
        Object: (it) => (it.object ? twoLines(it.object.name, it.object.kind) : "A whole kind"),
        Namespace: (it) => it.object?.namespace ?? muted(NONE),
        Policy: (it) => twoLines(it.policy, it.rule),
        Result: (it) => badge(it.result),
        Message: (it) => h("span.excerpt", {}, it.message),
      },
      details: (it) => [
        h("blockquote", {}, it.message),
        facts({
          Object: it.object && objectLink(it.object),
          "Found in": it.foundIn,
          Policy: it.policy,
          Rule: it.rule,
          Mode: it.mode && badge(it.mode),
          Severity: it.severity,
          Category: it.category,
          Exemption: it.exemption,
        }),
        commands(it.commands),
      ],
    },
    rows,
  );
}

/** @param {Exemption[]} all */
function expiring(all) {
  const more = all.length - EXPIRY_NOTICES;
  const notices = all.slice(0, EXPIRY_NOTICES).map((it) => {
    const reliance = it.objects === null ? "" : `${plural(it.objects, "object relies", "objects rely")} on it. `;
    const text = h(
      "div",
      {},
      h("strong", {}, "The exemption ", h("bdi", {}, it.name), " expires ", when(it.notAfter)),
      h("p", {}, `${reliance}It exempts from ${it.plugins.join(", ")}.`),
    );
    return notice("warning", text, commands(it.commands));
  });
  return [
    notices,
    more > 0 &&
      notice(
        "warning",
        `${plural(more, "more exemption expires", "more exemptions expire")} within a week. See the list below.`,
      ),
  ];
}

/** @param {Exemption[]} all */
function exemptions(all) {
  const list = table(
    {
      name: "exemptions",
      id: (it) => `exemption ${it.source} ${it.name}`,
      columns: {
        Exemption: (it) => twoLines(it.name, it.plugins.join(", ")),
        State: (it) => badge(it.expiring ? "expiring" : it.state),
        Expires: (it) => (it.notAfter ? when(it.notAfter) : muted(it.state === "active" ? "never" : NONE)),
        Objects: (it) => (it.objects === null ? NONE : count(it.objects)),
        "Last used": (it) => when(it.lastUsed),
      },
      details: (it) => [
        it.error && h("blockquote", {}, it.error),
        facts({ Name: it.name, Source: it.source, Plugins: it.plugins.join(", "), "Not after": it.notAfter }),
        commands(it.commands),
      ],
    },
    all,
  );
  return card({ title: "Exemptions" }, list);
}
