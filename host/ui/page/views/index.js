import { changes } from "./changes.js";
import { decisions } from "./decisions.js";
import { overview } from "./overview.js";
import { violations } from "./violations.js";
import { why } from "./why.js";

/** @type {import("../parts/shell.js").View[]} */
export const views = [
  {
    name: "overview",
    title: "Overview",
    purpose: "How the plugins are doing, and what needs attention.",
    draw: overview,
  },
  { name: "violations", title: "Violations", purpose: "The objects that exist and break a policy.", draw: violations },
  {
    name: "decisions",
    title: "Decisions",
    purpose: "The requests that were refused or warned about.",
    draw: decisions,
  },
  { name: "changes", title: "Changes", purpose: "What a new version would do, before it serves.", draw: changes },
  { name: "why", title: "Why", purpose: "Who owns an object, what was read, and what was written.", draw: why },
];
