import { h } from "../lib/dom.js";
import { count, duration, NONE, plural, rate, shortDigest } from "../lib/format.js";
import { linkTo, linkWith, route } from "../lib/route.js";
import { connection, read } from "../lib/server.js";
import { badge, card, facts, mono, muted, onward, twoLines } from "../parts/basics.js";
import { commands } from "../parts/commands.js";
import { icon } from "../parts/icons.js";
import { chart, sparkline } from "../parts/plot.js";
import { empty, notes, whenLoaded } from "../parts/states.js";
import { table } from "../parts/table.js";

/** @import { Attention, Overview, Plugin, Replica } from "../api.js" */
/** @import { Plot } from "../parts/plot.js" */

const ATTENTION_ITEMS = 5;

export function overview() {
  return whenLoaded(read("overview"), (/** @type {Overview} */ answer) => [
    summary(answer),
    notes(answer.notes),
    plugins(answer),
    answer.target.kind === "cluster" && replicas(answer.replicas),
  ]);
}

/** @param {Overview} overview */
function summary({ health, attention, plugins, replicas }) {
  const urgent = attention.filter((it) => it.severity !== "info").length;
  const headline = health === "ok" ? "All is well" : plural(urgent, "thing needs attention", "things need attention");
  const isKnown = !connection().outage;
  const own = plugins.filter((it) => !it.candidate);
  const running = own.filter((it) => it.state === "active" || it.state === "shadow").length;
  const ready = replicas.filter((it) => it.state === "ready").length;
  const total = (/** @type {(plugin: Plugin) => number} */ value) => own.reduce((sum, it) => sum + value(it), 0);
  return h(
    "section.card.summary",
    { "aria-label": "Health" },
    h(
      "div.health",
      {},
      h("span.symbol", { class: isKnown && health }, icon(isKnown ? health : "offline")),
      h(
        "div",
        {},
        h("h2", { "aria-live": "polite" }, isKnown ? headline : "Reeve's health is not known"),
        h(
          "p",
          {},
          `${running} of ${plural(own.length, "plugin")} running · `,
          `${ready} of ${plural(replicas.length, "replica")} ready`,
        ),
      ),
      facts({
        Calls: rate(total((it) => it.lastMinute.rate)),
        "Failed in 1 min": count(total((it) => it.lastMinute.failures)),
        "Refused so far": count(total((it) => it.verdicts.refused)),
      }),
    ),
    attention.length > 0 && attentionList(attention),
  );
}

/** @param {Attention[]} items */
function attentionList(items) {
  const shown = route().query.all ? items : items.slice(0, ATTENTION_ITEMS);
  return [
    h("ol.attention", {}, shown.map(attentionItem)),
    shown.length < items.length && h("footer", {}, onward(linkWith({ all: "attention" }), `Show all ${items.length}`)),
  ];
}

/** @param {Attention} item */
function attentionItem({ severity, title, detail, plugin, replicas, view, commands: list }) {
  return h(
    "li",
    { key: title, class: severity },
    h("span.severity", { role: "img", "aria-label": severity }, icon(severity)),
    h(
      "div.text",
      {},
      h("h3", {}, title),
      h(
        "p",
        {},
        detail,
        replicas.length > 0 && ` Only on ${replicas.join(", ")}.`,
        view && [
          " ",
          onward(linkTo(view, view === "changes" ? { plugin: plugin && servingName(plugin) } : {}), `See ${view}`),
        ],
      ),
    ),
    // What is only news calls for no action yet, and its own view has the commands.
    (severity !== "info" || !view) && commands(list),
  );
}

/** @param {string} name */
function servingName(name) {
  return name.replace(/\.candidate$/, "");
}

/** @param {Overview} overview */
function plugins({ plugins, series: { stepSeconds } }) {
  if (plugins.length === 0) {
    const advice = "Put a module in the plugin directory, or create a Plugin object. It shows here within seconds.";
    return card({ title: "Plugins" }, empty("info", "No plugins yet", advice));
  }
  /** @type {(figure: string, plot: Plot) => import("../lib/dom.js").Child} */
  const measure = (figure, plot) => h("span.measure", {}, h("span", {}, figure), sparkline(plot));
  const list = table(
    {
      name: "plugins",
      id: (it) => it.name,
      columns: {
        Plugin: (it) =>
          h(
            "span.name",
            {},
            it.name,
            it.health !== "ok" &&
              h("span", { class: it.health, role: "img", "aria-label": it.health }, icon(it.health)),
          ),
        Mode: (it) => badge(it.state === "active" ? (it.mode ?? it.state) : it.state),
        Version: (it) => twoLines(it.version ?? NONE, it.digest && mono(shortDigest(it.digest))),
        Replicas: (it) => `${it.replicas.serving} of ${it.replicas.total}`,
        Calls: (it) => measure(rate(it.lastMinute.rate), plotsOf(it, stepSeconds).calls),
        "Latency, p99": (it) => measure(duration(it.lastMinute.p99Ms), plotsOf(it, stepSeconds).p99),
        Failures: (it) => measure(count(it.lastMinute.failures), plotsOf(it, stepSeconds).failures),
      },
      details: (it) => pluginDetails(it, stepSeconds),
    },
    plugins,
  );
  return card({ title: "Plugins", aside: "Figures are for the last minute" }, list);
}

/**
 * @param {Plugin} plugin
 * @param {number} stepSeconds
 * @returns {Record<"calls" | "p50" | "p99" | "failures", Plot>}
 */
function plotsOf({ series }, stepSeconds) {
  return {
    calls: { title: "Calls", kind: "calls", values: series.rate, stepSeconds, format: rate },
    p50: { title: "Median latency", kind: "latency", values: series.p50Ms, stepSeconds, format: duration },
    p99: { title: "Latency, p99", kind: "latency", values: series.p99Ms, stepSeconds, format: duration },
    failures: { title: "Failures", kind: "failures", values: series.failures, stepSeconds, format: rate },
  };
}

/**
 * @param {Plugin} plugin
 * @param {number} stepSeconds
 */
function pluginDetails(plugin, stepSeconds) {
  const verdicts = Object.entries(plugin.verdicts).filter(([, times]) => times > 0);
  return [
    h("div.charts", {}, Object.values(plotsOf(plugin, stepSeconds)).map(chart)),
    facts({
      State: plugin.state,
      Hooks: plugin.hooks.join(", "),
      Units:
        plugin.units > 0 &&
        `${count(plugin.units)}, with ${count(plugin.pending)} pending and ${count(plugin.failing)} failing`,
      Verdicts: verdicts.map(([verdict, times]) => `${count(times)} ${verdict}`).join(", "),
      Module: mono(plugin.module),
      Digest: mono(plugin.digest),
    }),
    onward(linkTo("changes", { plugin: servingName(plugin.name) }), "Changes and history"),
  ];
}

/** @param {Replica[]} replicas */
function replicas(replicas) {
  const list = table(
    {
      name: "replicas",
      id: (it) => it.name,
      columns: {
        Replica: (it) => twoLines(it.name, it.error),
        State: (it) => badge(it.state),
        Role: (it) => (it.leader ? badge("leader") : muted(it.state === "silent" ? NONE : "follower")),
        Version: (it) => it.version ?? NONE,
        Node: (it) => it.node || NONE,
      },
    },
    replicas,
  );
  return card({ title: "Replicas" }, list);
}
