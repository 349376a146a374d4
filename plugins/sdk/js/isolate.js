// Lets one of a plugin's many policies fail alone.

/** @import { PolicyAction } from "./contract.js" */

/**
 * @typedef {object} Policy
 * @property {string} name
 * @property {string} [rule]
 * @property {PolicyAction} [onFailure] What it means for the write if the policy fails. `deny` unless named.
 */

/** Why a policy has no value. */
export class PolicyFailure extends Error {
  name = "PolicyFailure";
}

/**
 * The glue replaces this with the host's. In an author's own tests there is no host, so the work just runs.
 * @type {{isolate: <T>(policy: Policy, work: () => T) => T | PolicyFailure}}
 */
export const runner = { isolate: (_, work) => work() };

/**
 * Does one policy's work, and returns its value. If that throws, loops, passes a limit or meets a failed read, it
 * returns a `PolicyFailure`, and the call goes on. In `admit` the policy then already has its `error` result.
 *
 * After a loop or a limit, the host makes the whole call again and skips this work. Calls can't be nested.
 * @type {<T>(policy: Policy, work: () => T) => T | PolicyFailure}
 */
export const isolate = (policy, work) => runner.isolate(policy, work);
