// Views call read() while they draw. Whatever the last drawing read is fetched again every two seconds.

import { redraw } from "./redraw.js";
import { linkTo, replace, withQuery } from "./route.js";

/** @import { OrProblem, Problem } from "../api.js" */
/** @import { Query } from "./route.js" */

/**
 * Why a route has no fresh answer: the token is refused, `reeve ui` has ended, or it can't reach the engine.
 * @typedef {{kind: "unauthorized" | "ended"} | {kind: "disconnected", problem: Problem}} Outage
 */
/**
 * @typedef {object} Resource
 * @property {string} url
 * @property {unknown} [answer] The last one, which outlasts an outage.
 * @property {number} [answeredAt]
 * @property {Outage} [outage]
 * @property {boolean} isLoading Whether `url` has had no answer yet.
 * @property {{abort: AbortController, sentAt: number}} [request]
 */

const POLL_MS = 2000;
const SLOW_MS = 10_000;
const TOKEN_KEY = "reeve.token";

/** @type {Map<string, Resource>} */
const resources = new Map();
/** @type {Set<string>} */
const wanted = new Set();
let isPaused = false;

/** Moves the token out of the address, so that a link which is copied from there doesn't carry it. */
export function takeToken() {
  const token = /^#token=(\w+)$/.exec(location.hash)?.[1];
  if (!token) return;
  localStorage.setItem(TOKEN_KEY, token);
  replace(linkTo("overview"));
  poll();
}

/**
 * The last answer of a route, or undefined before the first.
 * @template T
 * @param {string} route
 * @param {Query} query What the answer is about.
 * @param {Query} filters When only these change, the old answer stays until the new one comes.
 * @returns {OrProblem<T> | undefined}
 */
export function read(route, query = {}, filters = {}) {
  const key = withQuery(route, query);
  const url = withQuery(`api/${route}`, { ...query, ...filters });
  const resource = resources.get(key) ?? { url: "", isLoading: true };
  resources.set(key, resource);
  wanted.add(key);
  if (resource.url !== url) {
    resource.url = url;
    resource.isLoading = true;
    // The engine finishes a search even if it is aborted, so letters that are typed meanwhile wait for it.
    if (!resource.request) void refresh(resource);
  }
  return /** @type {OrProblem<T> | undefined} */ (resource.answer);
}

/**
 * Fetches a route once with more parameters.
 * @param {string} route
 * @param {Query} query
 * @param {Query} extra
 */
export function readAgain(route, query, extra) {
  const resource = resources.get(withQuery(route, query));
  if (resource) void refresh(resource, withQuery(`api/${route}`, { ...query, ...extra }));
}

/**
 * Forgets the routes that `draw` no longer reads.
 * @param {() => void} draw
 */
export function withReads(draw) {
  wanted.clear();
  draw();
  for (const [key, resource] of resources) {
    if (wanted.has(key)) continue;
    resource.request?.abort.abort();
    resources.delete(key);
  }
}

/** The state of the routes that this drawing has read so far. */
export function connection() {
  const all = [...resources].filter(([key]) => wanted.has(key)).map(([, resource]) => resource);
  const broken = all.find((it) => it.outage);
  return {
    outage: broken?.outage,
    answeredAt: broken?.answeredAt,
    isLoading: all.some((it) => it.isLoading),
    isSlow: all.some((it) => it.request && Date.now() - it.request.sentAt > SLOW_MS),
    isPaused,
  };
}

export function togglePause() {
  isPaused = !isPaused;
  poll();
}

export function startPolling() {
  setInterval(poll, POLL_MS);
  document.addEventListener("visibilitychange", poll);
}

function poll() {
  if (document.hidden) return;
  for (const resource of resources.values()) {
    if (!resource.request && !isPaused) void refresh(resource);
  }
  redraw();
}

/**
 * @param {Resource} resource
 * @param {string} url
 * @returns {Promise<void>}
 */
async function refresh(resource, url = resource.url) {
  resource.request?.abort.abort();
  const abort = new AbortController();
  resource.request = { abort, sentAt: Date.now() };
  const askedFor = resource.url;
  const { answer, outage } = await fetchAnswer(url, abort.signal);
  if (abort.signal.aborted) return;
  if (resource.url !== askedFor) return refresh(resource);
  resource.request = undefined;
  resource.isLoading = false;
  resource.outage = outage;
  if (!outage) {
    resource.answer = answer;
    resource.answeredAt = Date.now();
  }
  redraw();
}

/**
 * @param {string} url
 * @param {AbortSignal} signal
 * @returns {Promise<{answer?: unknown, outage?: Outage}>}
 */
async function fetchAnswer(url, signal) {
  const token = localStorage.getItem(TOKEN_KEY);
  if (!token) return { outage: { kind: "unauthorized" } };
  try {
    const response = await fetch(url, { headers: { Authorization: `Bearer ${token}` }, signal });
    if (response.status === 401) return { outage: { kind: "unauthorized" } };
    if (!response.ok) {
      const message = `reeve ui answered ${response.status}: ${await response.text()}`;
      return { answer: { problem: { kind: "failed", message, commands: [] } } };
    }
    const answer = await response.json();
    const { problem } = answer;
    return problem?.kind === "disconnected" ? { outage: { kind: "disconnected", problem } } : { answer };
  } catch {
    return { outage: { kind: "ended" } };
  }
}
