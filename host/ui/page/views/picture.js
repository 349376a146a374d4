// The picture in Why: what a unit read flows into its plugin, and what it wrote flows out.

import { h } from "../lib/dom.js";
import { count, fullName, shortDigest } from "../lib/format.js";
import { linkWith, route } from "../lib/route.js";
import { card, facts, when, whyLink } from "../parts/basics.js";
import { notice } from "../parts/states.js";

/** @import { ObjectRef, Read, Unit, Write } from "../api.js" */
/** @typedef {{object: ObjectRef | null, title: string, caption: string, isSubject: boolean, tone?: string}} Box */

const RELATIONS = { owns: "Its owner", "works-for": "Work that is done for it", "acts-on": "A unit that acts on it" };
const BOXES = 6;

/** @param {Unit} unit */
export function picture(unit) {
  return card(
    { title: RELATIONS[unit.relation] },
    h(
      "div.picture",
      {},
      side("reads", "Read", unit.reads.map(readBox), unit.moreReads),
      centre(unit),
      side("writes", "Wrote", unit.writes.map(writeBox), unit.moreWrites),
    ),
    h(
      "footer.stack",
      {},
      unit.lingers && notice("warning", h("p", {}, unit.lingers)),
      facts({
        "Last run": unit.lastRun && [when(unit.lastRun.time), `: ${unit.lastRun.cause}`],
        "Last write": unit.lastWrite && [when(unit.lastWrite.time), `: ${unit.lastWrite.cause}`],
        Digest: unit.digest && h("code", {}, shortDigest(unit.digest)),
      }),
    ),
  );
}

/**
 * @param {Read} read
 * @returns {Box}
 */
function readBox({ text, object, absent, isSubject }) {
  if (!object) return { object, title: text, caption: "", isSubject };
  const caption = absent ? `${object.kind} · does not exist` : object.kind;
  return { object, title: fullName(object), caption, isSubject, tone: absent ? "absent" : undefined };
}

/**
 * @param {Write} write
 * @returns {Box}
 */
function writeBox({ verb, object, result, message, failed, isSubject }) {
  const caption = `${object.kind} · ${verb}: ${[result, message].filter(Boolean).join(", ")}`;
  return { object, title: fullName(object), caption, isSubject, tone: failed ? "failed" : undefined };
}

/** @param {Unit} unit */
function centre({ plugin, version, unit, outcome, failed }) {
  return h(
    "div.unit",
    { class: failed && "failed" },
    h("small", {}, version ? `Plugin · ${version}` : "Plugin"),
    h("h3", {}, plugin),
    h("p", {}, "Unit ", h("code", {}, unit.join(" › "))),
    h("p.outcome", {}, outcome),
  );
}

/**
 * @param {"reads" | "writes"} name
 * @param {string} title
 * @param {Box[]} boxes
 * @param {number} unlisted How many more there are than the server has sent.
 */
function side(name, title, boxes, unlisted) {
  const showsAll = route().query.all === name;
  const shown = boxes.filter((it, index) => showsAll || index < BOXES || it.isSubject);
  const folded = boxes.length - shown.length;
  const rest = `and ${count(folded + unlisted)} more`;
  const items = [
    ...shown.map(box),
    ...(folded > 0 ? [h("a.box.rest", { href: linkWith({ all: name }) }, rest)] : []),
    ...(folded === 0 && unlisted > 0 ? [h("div.box.rest", {}, rest)] : []),
  ];
  if (items.length === 0) items.push(h("div.box.rest", {}, "nothing"));
  // The rows are equally high, so the curves need no measuring: row i of n is at (i + 0.5) / n.
  const curves = items.map((_, index) => {
    const y = (100 * (index + 0.5)) / items.length;
    const [from, to] = name === "reads" ? [y, 50] : [50, y];
    return h("path", { d: `M0,${from}C50,${from} 50,${to} 100,${to}`, class: shown[index]?.isSubject && "subject" });
  });
  return h(
    "div.side",
    { class: name },
    h("h3", {}, title),
    h(
      "ul",
      {},
      items.map((item) => h("li", {}, item)),
    ),
    h(
      "div.curves",
      {},
      h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" }, curves),
    ),
  );
}

/** @param {Box} box */
function box({ object, title, caption, isSubject, tone }) {
  const content = [caption && h("small", {}, caption), h("bdi", {}, title)];
  const props = { class: tone, "aria-current": isSubject && "true" };
  return object ? h("a.box", { ...props, href: whyLink(object) }, content) : h("div.box", props, content);
}
