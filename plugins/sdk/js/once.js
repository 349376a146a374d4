// Creates an object at most once, by recording the attempt first. A crash may skip the object, but never repeats it.

/** @import { Action, Context, Ref, Work } from "./contract.js" */

/**
 * The one permission to create an object. Store it in a record that outlives that object, and that only the plugin
 * writes.
 *
 * The host guards the record's write with the version that the call saw, and sends the create only if that write
 * succeeds. So of all calls, restarts and replicas, one gets to create. If Reeve stops between the two writes, the
 * permission is spent and the object is never made.
 */
export class Once {
  /** @param {{attempts?: number, at?: number, refusal?: string | null} | null} [stored] What the record holds. */
  constructor(stored) {
    this.attempts = stored?.attempts ?? 0;
    /** The time of the last attempt, in milliseconds since 1970. */
    this.at = stored?.at ?? 0;
    /** Why the last attempt is known to have made nothing. */
    this.refusal = stored?.refusal ?? null;
  }

  /**
   * For an object that someone else has already made.
   * @param {Pick<Context, "now">} cx
   */
  static spent(cx) {
    return new Once().#next(cx);
  }

  /** Whether the object was made, or may have been. */
  isSpent() {
    return this.attempts > 0 && this.refusal === null;
  }

  /**
   * Adds two actions, unless it is spent: the one that `record` returns, which must create or patch the record so that
   * it holds the `Once` given, and after it `create`.
   * @param {Pick<Context, "now">} cx
   * @param {Action[]} actions
   * @param {(next: Once) => Action} record
   * @param {Action} create
   */
  create(cx, actions, record, create) {
    if (this.isSpent()) return;
    // The count makes this a change. A write that the host skipped would guard nothing.
    const recorded = actions.push(record(this.#next(cx))) - 1;
    actions.push({ ...create, options: { ...create.options, after: [...(create.options.after ?? []), recorded] } });
  }

  /**
   * Gives the permission back if the unit's last answer spent it, and the create was then refused or never sent.
   * Returns whether it did. Only this call can know, so store the result now.
   *
   * Each `Once` that a record holds over time needs a target of its own name.
   * @param {Pick<Work, "last">} work
   * @param {Ref} record
   * @param {Ref} target
   */
  reclaim(work, record, target) {
    const ended = (/** @type {Ref} */ ref) => work.last.find((outcome) => keyOf(outcome.target) === keyOf(ref));
    const created = ended(target);
    if (!this.isSpent() || ended(record)?.code !== "done" || created?.verb !== "create") return false;
    if (!["refused", "missing", "skipped"].includes(created.code)) return false;
    this.refusal = created.message;
    return true;
  }

  /**
   * @param {Pick<Context, "now">} cx
   * @returns {Once}
   */
  #next(cx) {
    return new Once({ attempts: this.attempts + 1, at: cx.now().getTime() });
  }
}

/** @type {(ref: Ref) => string} */
const keyOf = ({ source = "kubernetes", kind, namespace = "", name }) =>
  JSON.stringify([source, kind, namespace, name]);
