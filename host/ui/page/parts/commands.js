// The page changes nothing itself. It shows the commands that do, as the server has quoted them.

import { h } from "../lib/dom.js";
import { redraw } from "../lib/redraw.js";
import { icon } from "./icons.js";

/** @import { Command } from "../api.js" */

const FEEDBACK_MS = 2000;

/** @type {{line: string, outcome: "Copied" | "Selected"} | undefined} */
let feedback;

/** @param {Command[]} list */
export function commands(list) {
  return list.length > 0 && h("div.commands", {}, list.map(command));
}

/** What a screen reader is told after a copy. */
export function copyAnnouncement() {
  return feedback && `${feedback.outcome}: ${feedback.line}`;
}

/** @param {Command} command */
function command({ label, line }) {
  const outcome = feedback?.line === line ? feedback.outcome : undefined;
  const onclick = (/** @type {MouseEvent} */ event) => copy(line, /** @type {Element} */ (event.currentTarget));
  return h(
    "div.command",
    { key: line },
    h("span.label", {}, label),
    h(
      "div.line",
      {},
      h("code", {}, words(line)),
      h(
        "button.copy",
        { type: "button", "aria-label": `Copy the command: ${label}`, class: outcome && "done", onclick },
        icon(outcome ? "check" : "copy"),
        outcome ?? "Copy",
      ),
    ),
  );
}

/**
 * Each word is a box, since a line would otherwise break after the dashes of a flag.
 * @param {string} line
 */
function words(line) {
  return line.split(/( +)/).map((part) => (part.trim() ? h("span", {}, part) : part));
}

/**
 * @param {string} line
 * @param {Element} button
 */
async function copy(line, button) {
  try {
    await navigator.clipboard.writeText(line);
    feedback = { line, outcome: "Copied" };
  } catch {
    // The user has denied the page the clipboard, and can still press Ctrl-C.
    getSelection()?.selectAllChildren(button.previousSibling ?? button);
    feedback = { line, outcome: "Selected" };
  }
  const shown = feedback;
  redraw();
  setTimeout(() => {
    if (feedback === shown) feedback = undefined;
    redraw();
  }, FEEDBACK_MS);
}
