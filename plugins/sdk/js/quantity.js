// Amounts of resources, such as `250m` and `1.5Gi`.

/** Each is 1,024 times the one before. */
const BINARY = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/** Each is 1,000 times the one before. */
const DECIMAL = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const NANOS_IN_ONE = 1_000_000_000n;
const MAX_BINARY_NANOS = (2n ** 63n - 1n) * NANOS_IN_ONE;
/** The limit on the length and on the exponent, so that `1e999999999` can't use up a call's time. */
const MAX_DIGITS = 1024;

const PARTS = /^([+-]?)(\d*)(?:\.(\d*))?([eEinumkKMGTP]*[+-]?\d*)$/;
const BAD_FORMAT = "a quantity is a number with an optional suffix, such as 250m or 5Gi";
const BAD_SUFFIX = "a quantity's suffix is one of n, u, m, k, M, G, T, P, E, Ki to Ei, or an exponent";
const OUT_OF_RANGE = "a quantity's length and its exponent are at most 1024";

/** @typedef {"decimal" | "binary" | "exponent"} Format */
/** @typedef {Quantity | string | number} QuantityLike */

/** An exact amount, read as Kubernetes reads it. `<` and `>` compare the nearest numbers, and `compare` is exact. */
export class Quantity {
  #nanos;
  #format;

  /**
   * @private
   * @param {bigint} nanos
   * @param {Format} format
   */
  constructor(nanos, format) {
    this.#nanos = nanos;
    this.#format = format;
  }

  /**
   * Reads a field of a manifest, which may be a string or a number. It throws if that is no quantity.
   * @param {QuantityLike} value
   * @returns {Quantity}
   */
  static parse(value) {
    if (value instanceof Quantity) return value;
    if (typeof value !== "string" && typeof value !== "number") throw new RangeError(BAD_FORMAT);
    if (String(value).length > MAX_DIGITS) throw new RangeError(OUT_OF_RANGE);
    const text = String(value).replace(/^ +| +$/g, "");
    const parts = PARTS.exec(text);
    if (!parts || !text) throw new RangeError(BAD_FORMAT);
    const [, sign, whole, fraction = "", suffix] = parts;
    const [format, power] = readSuffix(suffix);

    // Kubernetes reads `Mi` and `+` as zero, but not with the largest and smallest suffixes.
    const isBinary = format === "binary";
    if (!whole && !fraction && (isBinary ? power >= 50 : power < -9)) throw new RangeError(BAD_FORMAT);

    const digits = BigInt(`0${whole}${fraction}`) << BigInt(isBinary ? power : 0);
    const exponent = 9 - fraction.length + (isBinary ? 0 : power);
    const scale = 10n ** BigInt(Math.abs(exponent));
    let nanos = exponent < 0 ? divideUp(digits, scale) : digits * scale;
    if (isBinary && nanos > MAX_BINARY_NANOS) nanos = MAX_BINARY_NANOS;
    return new Quantity(sign === "-" ? -nanos : nanos, format);
  }

  /** @param {Iterable<QuantityLike>} terms */
  static sum(terms) {
    let total = Quantity.parse(0);
    for (const term of terms) total = total.plus(term);
    return total;
  }

  /**
   * The sum is written as this one is, unless this is zero.
   * @param {QuantityLike} other
   */
  plus(other) {
    const term = Quantity.parse(other);
    return new Quantity(this.#nanos + term.#nanos, this.#nanos === 0n ? term.#format : this.#format);
  }

  /** @param {QuantityLike} other */
  minus(other) {
    return this.plus(Quantity.parse(other).times(-1));
  }

  /** @param {number | bigint} count A whole number. */
  times(count) {
    return new Quantity(this.#nanos * BigInt(count), this.#format);
  }

  /**
   * -1, 0 or 1, as this one is less, equal or greater.
   * @param {QuantityLike} other
   */
  compare(other) {
    return Math.sign(Number(this.minus(other).#nanos));
  }

  /** Rounded away from zero, such as to whole bytes. */
  ceil() {
    return divideUp(this.#nanos, NANOS_IN_ONE);
  }

  /** In thousandths, such as millicores, rounded away from zero. */
  millis() {
    return divideUp(this.#nanos, NANOS_IN_ONE / 1000n);
  }

  /** The nearest number. */
  valueOf() {
    return Number(`${this.#nanos}e-9`);
  }

  /** Kubernetes' canonical form: a whole number, with the largest suffix of its sort that loses nothing. */
  toString() {
    if (this.#nanos === 0n) return "0";
    const whole = this.#nanos / NANOS_IN_ONE;
    if (this.#format === "binary" && this.#nanos % NANOS_IN_ONE === 0n && (whole >= 1024n || whole <= -1024n)) {
      const [number, step] = factorOut(1024n, whole, BINARY.length - 1);
      return `${number}${BINARY[step]}`;
    }
    const [number, step] = factorOut(1000n, this.#nanos, Infinity);
    const hasSuffix = this.#format === "exponent" ? DECIMAL[step] === "" : step < DECIMAL.length;
    return hasSuffix ? `${number}${DECIMAL[step]}` : `${number}e${step * 3 - 9}`;
  }

  toJSON() {
    return this.toString();
  }
}

/**
 * The format, and the power of 2 if that is binary, or else of 10.
 * @param {string} suffix
 * @returns {[Format, number]}
 */
function readSuffix(suffix) {
  if (DECIMAL.includes(suffix)) return ["decimal", DECIMAL.indexOf(suffix) * 3 - 9];
  if (BINARY.includes(suffix)) return ["binary", BINARY.indexOf(suffix) * 10];
  if (!/^[eE][+-]?\d+$/.test(suffix)) throw new RangeError(BAD_SUFFIX);
  const power = Number(suffix.slice(1));
  if (Math.abs(power) > MAX_DIGITS) throw new RangeError(OUT_OF_RANGE);
  return ["exponent", power];
}

/** Rounds away from zero. */
function divideUp(/** @type {bigint} */ number, /** @type {bigint} */ divisor) {
  return (number + (number < 0n ? 1n - divisor : divisor - 1n)) / divisor;
}

/**
 * Divides by the factor as often as that is exact, up to `most` times, and says how often.
 * @param {bigint} factor
 * @param {bigint} number
 * @param {number} most
 * @returns {[bigint, number]}
 */
function factorOut(factor, number, most) {
  let times = 0;
  for (; times < most && number % factor === 0n; times++) number /= factor;
  return [number, times];
}
