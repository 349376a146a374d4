import { h } from "../lib/dom.js";
import { count, NONE, plural, shortDigest } from "../lib/format.js";
import { linkTo, route } from "../lib/route.js";
import { read } from "../lib/server.js";
import { badge, card, facts, mono, objectLink, twoLines, when } from "../parts/basics.js";
import { commands } from "../parts/commands.js";
import { icon } from "../parts/icons.js";
import { empty, notes, notice, whenLoaded } from "../parts/states.js";
import { table } from "../parts/table.js";
import { backtest } from "./backtest.js";
import { plannedWrites, shadowVerdicts } from "./shadow.js";

/** @import { Changes, Held, History, PluginChanges, Version } from "../api.js" */

export function changes() {
  return whenLoaded(read("changes"), (/** @type {Changes} */ { plugins, notes: list }) => {
    if (plugins.length === 0) return empty("info", "No plugins yet", "A plugin's candidate and its history show here.");
    const name = route().query.plugin ?? plugins[0].name;
    const plugin = plugins.find((it) => it.name === name);
    return [
      notes(list),
      h(
        "nav.tabs",
        { "aria-label": "Plugins" },
        plugins.map((it) => tab(it, it === plugin)),
      ),
      plugin
        ? h("div.stack", { key: name }, sections(plugin))
        : empty("search", "There is no such plugin", `Reeve runs no plugin named ${name}. Choose one above.`),
    ];
  });
}

/**
 * @param {PluginChanges} plugin
 * @param {boolean} isShown
 */
function tab({ name, candidate, shadow, held }, isShown) {
  const props = { key: name, href: linkTo("changes", { plugin: name }), "aria-current": isShown && "true" };
  return h("a", props, name, candidate ? badge("candidate") : shadow && badge("shadow"), held && badge("held"));
}

/** @param {PluginChanges} plugin */
function sections(plugin) {
  const { name, held, shadow, canBacktest } = plugin;
  const hasWrites = shadow && Object.values(shadow.tally).some(Boolean);
  const hasVerdicts = shadow && (canBacktest || shadow.compared > 0);
  return [
    held && heldDeletions(held),
    versions(plugin),
    canBacktest && backtest(name),
    shadow && hasVerdicts && shadowVerdicts(shadow),
    shadow && (hasWrites || !hasVerdicts) && plannedWrites(shadow),
    history(name),
  ];
}

/** @param {PluginChanges} plugin */
function versions({ name, serving, candidate, commands: list }) {
  const howToTry =
    `To try a change, add ${name}.candidate.wasm or ${name}.candidate.yaml beside the plugin's files, ` +
    "or a candidate to its Plugin object.";
  /** @type {(title: string, text: string) => import("../lib/dom.js").Child} */
  const absent = (title, text) => h("div.version.absent", {}, h("h3", {}, title), h("p", {}, text));
  return card(
    { title: "Versions" },
    h(
      "div.versions",
      {},
      serving
        ? version(serving.state === "shadow" ? "In shadow" : "Serving", serving, null)
        : absent("Nothing serves", "No version of this plugin has loaded."),
      icon("arrow"),
      candidate ? version("Candidate", candidate, serving) : absent("No candidate", howToTry),
    ),
    list.length > 0 && h("footer", {}, commands(list)),
  );
}

/**
 * @param {string} title
 * @param {Version} it
 * @param {Version | null} other What differs from this one is marked.
 */
function version(title, it, other) {
  /** @type {(field: keyof Version, text?: string | null) => import("../lib/dom.js").Child} */
  const value = (field, text = it[field]) =>
    text && h(other && other[field] !== it[field] ? "mark" : "span", {}, mono(text));
  return h(
    "div.version",
    { class: title === "Candidate" && "candidate" },
    h("h3", {}, title, badge(it.state === "active" ? (it.mode ?? it.state) : it.state)),
    facts({
      Version: value("version"),
      Digest: it.digest && value("digest", shortDigest(it.digest)),
      Config: value("configHash"),
      Module: value("module"),
    }),
    it.error && notice("critical", h("p", {}, it.error)),
  );
}

/** @param {Held} held */
function heldDeletions({ deletions, undecided, owned, objects, problem, commands: list }) {
  const more = deletions - objects.length;
  return card(
    {
      title: "Held deletions",
      aside: undecided > 0 && `${plural(undecided, "more object is", "more objects are")} undecided`,
    },
    h(
      "div.body.stack",
      {},
      notice(
        "warning",
        h("strong", {}, `The serving version would delete ${count(deletions)} of its ${plural(owned, "object")}`),
        h("p", {}, "The deletion guard holds that back until you release the deletions or roll back."),
      ),
      problem && notes([problem]),
      objects.length > 0 &&
        h(
          "ul.objects",
          {},
          objects.map((it) => h("li", {}, objectLink(it))),
          more > 0 && h("li.muted", {}, `and ${count(more)} more`),
        ),
      commands(list),
    ),
  );
}

/** @param {string} plugin */
function history(plugin) {
  const content = whenLoaded(read("history", { plugin }), (/** @type {History} */ { revisions }) => {
    if (revisions.length === 0)
      return empty("waiting", "No history yet", "Each version and config that serves is listed here.");
    return table(
      {
        name: "history",
        id: (it) => `revision ${it.revision}`,
        columns: {
          Revision: (it) => twoLines(it.revision, it.note),
          Version: (it) => twoLines(it.version ?? NONE, mono(shortDigest(it.digest))),
          Mode: (it) => (it.mode ? badge(it.mode) : NONE),
          From: (it) => when(it.from),
          Until: (it) => (it.serving ? badge("serving") : when(it.until)),
        },
        details: (it) => [
          it.note && h("blockquote", {}, it.note),
          facts({ Config: mono(it.configHash), Digest: mono(it.digest) }),
          commands(it.commands),
        ],
      },
      revisions,
    );
  });
  return card({ title: "History", aside: "Open a revision to go back to it" }, content);
}
