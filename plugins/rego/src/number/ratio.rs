//! Exact fractions, and the rounding of Go's `big.Float`.

use std::cmp::Ordering;

use num_bigint::{BigInt, BigUint, Sign};
use regorus::Value;

use super::Decimal;

const MANTISSA_BITS: u64 = 64;

pub(crate) struct Ratio {
    numerator: BigInt,
    /// It is positive.
    denominator: BigInt,
}

impl From<BigInt> for Ratio {
    fn from(numerator: BigInt) -> Self {
        Self { numerator, denominator: 1.into() }
    }
}

impl Ratio {
    /// A number as OPA's arithmetic takes it.
    pub(crate) fn operand(value: &Value) -> Option<Self> {
        Some(Decimal::of(value)?.ratio()?.rounded())
    }

    pub(crate) fn plus(&self, other: &Self) -> Self {
        let numerator = &self.numerator * &other.denominator + &other.numerator * &self.denominator;
        Self { numerator, denominator: &self.denominator * &other.denominator }
    }

    pub(crate) fn negated(&self) -> Self {
        Self { numerator: -&self.numerator, denominator: self.denominator.clone() }
    }

    pub(crate) fn times(&self, other: &Self) -> Self {
        Self { numerator: &self.numerator * &other.numerator, denominator: &self.denominator * &other.denominator }
    }

    pub(crate) fn over(&self, other: &Self) -> Option<Self> {
        let numerator = BigInt::from_biguint(other.numerator.sign(), other.denominator.magnitude().clone());
        let inverse = Self { numerator, denominator: other.numerator.magnitude().clone().into() };
        (other.numerator != BigInt::ZERO).then(|| self.times(&inverse))
    }

    pub(crate) fn compare(&self, other: &Self) -> Ordering {
        (&self.numerator * &other.denominator).cmp(&(&other.numerator * &self.denominator))
    }

    pub(crate) fn is_negative(&self) -> bool {
        self.numerator.sign() == Sign::Minus
    }

    pub(crate) fn truncated(&self) -> BigInt {
        &self.numerator / &self.denominator
    }

    /// None for a fraction.
    pub(crate) fn integer(&self) -> Option<BigInt> {
        (&self.numerator % &self.denominator == BigInt::ZERO).then(|| self.truncated())
    }

    /// A half, with the sign of this number.
    pub(crate) fn half(&self) -> Self {
        Self { numerator: if self.is_negative() { -1 } else { 1 }.into(), denominator: 2.into() }
    }

    pub(crate) fn rounded(&self) -> Self {
        let (mantissa, exponent) = self.binary();
        let mantissa = BigInt::from_biguint(self.numerator.sign(), mantissa);
        Self { numerator: mantissa << exponent.max(0), denominator: BigInt::from(1) << (-exponent).max(0) }
    }

    /// The result of a calculation: the shortest decimal that rounds to the same mantissa as this number.
    pub(crate) fn value(&self) -> Option<Value> {
        let (mantissa, exponent) = self.binary();
        if mantissa == BigUint::ZERO {
            return Some(0_u64.into());
        }
        // Every decimal within half a step on either side rounds to it.
        let (half_step, decimals) = match u32::try_from(1 - exponent) {
            Ok(decimals) => (BigUint::from(5_u8).pow(decimals), decimals),
            Err(_) => (BigUint::from(1_u8) << (exponent - 1), 0),
        };
        let exact = &mantissa * 2_u8 * &half_step;
        let [lower, upper] = [&exact - &half_step, &exact + &half_step].map(|bound| bound.to_string());
        let exact = exact.to_string();
        let [lower, digits, upper] = [&lower, &exact, &upper].map(|it| it.trim_end_matches('0').as_bytes());
        let (length, rounds_up) = shortest(lower, digits, upper, !mantissa.bit(0));
        let kept = exact[..length].parse::<BigUint>().ok()? + u8::from(rounds_up);
        Decimal::new(self.is_negative(), &kept.to_string(), (exact.len() - length) as i64 - i64::from(decimals)).value()
    }

    /// The nearest mantissa and power of two. A tie goes to the even mantissa.
    fn binary(&self) -> (BigUint, i64) {
        let (numerator, denominator) = (self.numerator.magnitude(), self.denominator.magnitude());
        let scaled = |exponent: i64| (numerator << (-exponent).max(0), denominator << exponent.max(0));
        let mut exponent = numerator.bits() as i64 - denominator.bits() as i64 - MANTISSA_BITS as i64;
        let (dividend, divisor) = scaled(exponent);
        exponent += i64::from((dividend / divisor).bits() > MANTISSA_BITS);
        let (dividend, divisor) = scaled(exponent);
        let quotient = &dividend / &divisor;
        let rounds_up = match (dividend % &divisor * 2_u8).cmp(&divisor) {
            Ordering::Equal => quotient.bit(0),
            ordering => ordering.is_gt(),
        };
        let mantissa = quotient + u8::from(rounds_up);
        if mantissa.bits() > MANTISSA_BITS { (mantissa >> 1, exponent + 1) } else { (mantissa, exponent) }
    }
}

/// How many of the digits it takes to stay between the bounds, and whether the last of those goes up by one.
fn shortest(lower: &[u8], digits: &[u8], upper: &[u8], includes_bounds: bool) -> (usize, bool) {
    for (index, &digit) in digits.iter().enumerate() {
        let length = index + 1;
        let [below, above] = [lower, upper].map(|bound| bound.get(index).copied().unwrap_or(b'0'));
        let may_go_down = below != digit || includes_bounds && length == lower.len();
        let may_go_up = above != digit && (includes_bounds || digit + 1 < above || length < upper.len());
        let is_nearer_above = match &digits[length..] {
            [] => break,
            [b'5'] => digit % 2 == 1,
            [next, ..] => *next >= b'5',
        };
        if may_go_down || may_go_up {
            return (length, may_go_up && (is_nearer_above || !may_go_down));
        }
    }
    (digits.len(), false)
}
