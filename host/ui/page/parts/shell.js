// What surrounds every view: the navigation, the state of the connection, and the list of keys.

import { h } from "../lib/dom.js";
import { absolute, plural } from "../lib/format.js";
import { shortcuts, showShortcuts } from "../lib/keyboard.js";
import { linkTo } from "../lib/route.js";
import { connection, read, togglePause } from "../lib/server.js";
import { otherTheme, toggleTheme } from "../lib/theme.js";
import { commands, copyAnnouncement } from "./commands.js";
import { icon } from "./icons.js";
import { empty, notice } from "./states.js";

/** @import { OrProblem, Overview } from "../api.js" */
/** @import { Child } from "../lib/dom.js" */
/** @import { IconName } from "./icons.js" */
/** @typedef {{name: IconName, title: string, purpose: string, draw: () => Child}} View */
/** @typedef {ReturnType<typeof connection>} Connection */

/**
 * @param {View[]} views
 * @param {View | undefined} view
 */
export function shell(views, view) {
  /** @type {OrProblem<Overview> | undefined} */
  const answer = read("overview");
  const overview = answer && !("problem" in answer) ? answer : undefined;
  const content = view ? view.draw() : empty("search", "There is no such view", "Choose one from the menu.");
  const state = connection();
  return [
    h("button.skip", { type: "button", onclick: () => document.querySelector("h1")?.focus() }, "Skip to the content"),
    h(
      "header.sidebar",
      {},
      h("a.brand", { href: linkTo("overview") }, h("img", { src: "icon.svg", alt: "" }), "Reeve"),
      h(
        "nav",
        { "aria-label": "Views" },
        views.map((it) => viewLink(it, it === view, state.outage ? undefined : overview)),
      ),
      overview && target(overview),
      tools(),
    ),
    h(
      "main",
      {},
      h(
        "header.heading",
        {},
        h("div", {}, h("h1", { tabindex: -1 }, view?.title ?? "Not found"), h("p", {}, view?.purpose)),
        liveness(state),
      ),
      h("div.outage", { role: "alert" }, outage(state)),
      h(
        "div.view.stack",
        { key: view?.name, class: state.outage && "stale", "aria-busy": String(state.isLoading) },
        content,
      ),
    ),
    h("div.unseen", { role: "status" }, copyAnnouncement()),
    keys(),
  ];
}

/**
 * @param {View} view
 * @param {boolean} isShown
 * @param {Overview | undefined} overview
 */
function viewLink({ name, title }, isShown, overview) {
  const items = (overview?.attention ?? []).filter(
    (it) => it.severity !== "info" && (name === "overview" || it.view === name),
  );
  const label = plural(items.length, "thing needs attention", "things need attention");
  return h(
    "a",
    { key: name, href: linkTo(name), "aria-current": isShown && "page" },
    icon(name),
    h("span.title", {}, title),
    items.length > 0 && h("span.dot", { class: items[0].severity, role: "img", "aria-label": label, title: label }),
  );
}

/** @param {Overview} overview */
function target({ target: { kind, name }, version }) {
  const what = kind === "local" ? "Local engine" : "Cluster";
  return h(
    "div.target",
    {},
    h("small", {}, what),
    h(
      "strong",
      { title: name },
      name.split(/(?<=\/)/).map((part) => h("span", {}, part)),
    ),
    version && h("small", {}, `Reeve ${version} · read-only`),
  );
}

function tools() {
  const theme = otherTheme();
  /** @type {(name: string, symbol: IconName, label: string, onclick: () => void) => Child} */
  const tool = (name, symbol, label, onclick) =>
    h("button.tool", { key: name, name, type: "button", "aria-label": label, title: label, onclick }, icon(symbol));
  return h(
    "div.tools",
    {},
    tool("theme", theme, `Switch to the ${theme} theme`, toggleTheme),
    tool("keys", "keyboard", "Show the keyboard shortcuts", showShortcuts),
  );
}

/** @param {Connection} state */
function liveness(state) {
  const [tone, word] = describe(state);
  const label = state.isPaused ? "Resume updates" : "Pause updates";
  return h(
    "button.liveness.button",
    { type: "button", title: label, onclick: togglePause },
    h("span.dot", { class: tone }),
    word,
    h("span.unseen", {}, `. ${label}`),
    icon(state.isPaused ? "play" : "pause"),
  );
}

/** @param {Connection} state */
function describe({ outage, isPaused, isSlow }) {
  if (isPaused) return ["", "Paused"];
  if (outage) return ["critical", "Disconnected"];
  return isSlow ? ["warning", "Waiting for an answer"] : ["ok", "Live"];
}

/** @param {Connection} state */
function outage({ outage, answeredAt }) {
  if (!outage) return null;
  const age = answeredAt ? ` What you see below is from ${absolute(answeredAt)}.` : "";
  if (outage.kind === "disconnected") {
    const { message, commands: list } = outage.problem;
    const retry = `This page keeps trying.${age}`;
    return notice(
      "critical",
      h("strong", {}, "Reeve does not answer"),
      h("p", {}, message),
      h("p", {}, retry),
      commands(list),
    );
  }
  const [title, advice] =
    outage.kind === "ended"
      ? ["reeve ui has stopped", "Start it again, and open the URL that it prints."]
      : ["This page needs its token", "Open the whole URL that reeve ui printed. Each run has a new token."];
  return notice("critical", h("strong", {}, title), h("p", {}, advice, age));
}

function keys() {
  const rows = shortcuts.map(([keys, effect]) =>
    h(
      "div",
      {},
      h(
        "dt",
        {},
        keys.map((key) => h("kbd", {}, key)),
      ),
      h("dd", {}, effect),
    ),
  );
  const close = h(
    "button.button",
    { type: "button", onclick: () => document.querySelector("dialog")?.close() },
    "Close",
  );
  return h(
    "dialog",
    { "aria-labelledby": "keys" },
    h("header", {}, h("h2", { id: "keys" }, "Keyboard shortcuts"), close),
    h("dl", {}, rows),
  );
}
