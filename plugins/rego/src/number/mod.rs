//! OPA's numbers. Each is a decimal of any length, and arithmetic rounds to a 64-bit mantissa. So `0.1 + 0.2` is 0.3 and
//! `1 - 0.9` is 0.10000000000000000002, and a 64-bit float gives neither.
//!
//! regorus has integers of any size, and floats. A float stands for its shortest decimal. A fraction with more digits
//! than that is packed into an integer that is larger than any number may be. Equal numbers are then equal values, but
//! only [`crate::order`] knows their order.

mod ratio;

use std::mem::discriminant;

use num_bigint::{BigInt, BigUint, Sign};
pub(crate) use ratio::Ratio;
use regorus::Value;

use crate::evaluation;

/// The most digits on either side of the point.
pub(crate) const MAX_DIGITS: i64 = 400;
/// This bit marks a packed fraction. Its digits and its number of decimals lie below.
const PACKED_BIT: u64 = 3000;
const DECIMALS_BITS: u32 = 16;
/// From here on, a float can't hold every integer.
pub(crate) const MAX_SAFE_FLOAT: f64 = (1_u64 << 53) as f64;

/// `digits` × 10^`exponent`, where `digits` doesn't end with a zero.
#[derive(PartialEq)]
pub(crate) struct Decimal {
    is_negative: bool,
    digits: String,
    exponent: i64,
}

impl Decimal {
    fn new(is_negative: bool, digits: &str, exponent: i64) -> Self {
        let significant = digits.trim_end_matches('0');
        let exponent = exponent + (digits.len() - significant.len()) as i64;
        match significant.trim_start_matches('0') {
            "" => Self { is_negative: false, digits: "0".into(), exponent: 0 },
            digits => Self { is_negative, digits: digits.into(), exponent },
        }
    }

    /// Reads one such as `-1.5e3`, `+.5` or `5.`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, decimals) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = [whole, decimals].concat();
        let exponent = i64::from(exponent.parse::<i32>().ok()?) - decimals.len() as i64;
        let is_valid = !digits.is_empty() && digits.bytes().all(|digit| digit.is_ascii_digit());
        is_valid.then(|| Self::new(text.starts_with('-'), &digits, exponent))
    }

    pub(crate) fn of(value: &Value) -> Option<Self> {
        let Some(packed) = packed(value) else {
            let Value::Number(number) = value else { return None };
            return Self::parse(&number.format_decimal());
        };
        let mut fields = packed.magnitude().clone();
        fields.set_bit(PACKED_BIT, false);
        let decimals = i64::try_from(&fields % (1_u32 << DECIMALS_BITS)).ok()?;
        Some(Self::new(packed.sign() == Sign::Minus, &(fields >> DECIMALS_BITS).to_string(), -decimals))
    }

    pub(crate) fn is_in_range(&self) -> bool {
        self.exponent >= -MAX_DIGITS && self.exponent + self.digits.len() as i64 <= MAX_DIGITS
    }

    /// Fails the evaluation if it is not in range.
    fn checked(&self) -> Option<&Self> {
        if self.is_in_range() { Some(self) } else { too_long() }
    }

    pub(crate) fn value(&self) -> Option<Value> {
        let sign = if self.checked()?.is_negative { Sign::Minus } else { Sign::Plus };
        if self.exponent >= 0 {
            return Some(Value::Number(self.ratio()?.truncated().into()));
        }
        let float = self.float();
        if Self::parse(&format!("{float:e}")).as_ref() == Some(self) {
            return Some(float.into());
        }
        let mut fields = (self.digits.parse::<BigUint>().ok()? << DECIMALS_BITS) + self.exponent.unsigned_abs();
        fields.set_bit(PACKED_BIT, true);
        Some(Value::Number(BigInt::from_biguint(sign, fields).into()))
    }

    /// The value of a number that was written with a point or an exponent. OPA takes `2.0` for a float in `sprintf`.
    pub(crate) fn float_value(&self) -> Option<Value> {
        let float = self.float();
        if self.exponent >= 0 && float.abs() < MAX_SAFE_FLOAT { Some(float.into()) } else { self.value() }
    }

    /// The nearest float.
    pub(crate) fn float(&self) -> f64 {
        format!("{}{}e{}", self.sign(), self.digits, self.exponent).parse().unwrap_or_default()
    }

    pub(crate) fn ratio(&self) -> Option<Ratio> {
        let digits: BigInt = [self.sign(), &self.checked()?.digits].concat().parse().ok()?;
        let scale = Ratio::from(BigInt::from(10).pow(self.exponent.unsigned_abs() as u32));
        if self.exponent < 0 { Ratio::from(digits).over(&scale) } else { Some(Ratio::from(digits).times(&scale)) }
    }

    fn sign(&self) -> &'static str {
        if self.is_negative { "-" } else { "" }
    }

    /// A fraction as OPA writes one that it has calculated.
    fn fraction_text(&self) -> String {
        let (sign, digits) = (self.sign(), &self.digits);
        let whole = digits.len() as i64 + self.exponent;
        match whole {
            -3..=0 => format!("{sign}0.{}{digits}", "0".repeat(whole.unsigned_abs() as usize)),
            1..=6 => format!("{sign}{}.{}", &digits[..whole as usize], &digits[whole as usize..]),
            _ => {
                let mantissa = format!("{}.{}", &digits[..1], &digits[1..]);
                format!("{sign}{}e{:+03}", mantissa.trim_end_matches('.'), whole - 1)
            }
        }
    }
}

/// The value of a number's text, in which a point or an exponent makes it a float.
pub(crate) fn parse(text: &str) -> Option<Value> {
    if let Ok(integer) = text.parse::<i64>() {
        return Some(integer.into());
    }
    let decimal = Decimal::parse(text)?;
    if text.contains(['.', 'e', 'E']) { decimal.float_value() } else { decimal.value() }
}

pub(crate) fn text(value: &Value) -> Option<String> {
    let Value::Number(number) = value else { return None };
    Some(match integer(value) {
        Some(_) if is_float(value) => number.format_decimal() + ".0",
        Some(_) => number.format_decimal(),
        None => Decimal::of(value)?.fraction_text(),
    })
}

/// None for a fraction.
pub(crate) fn integer(value: &Value) -> Option<BigInt> {
    let Value::Number(number) = value else { return None };
    number.as_big().filter(|integer| integer.bits() <= PACKED_BIT).map(|integer| (*integer).clone())
}

pub(crate) fn from_integer(integer: BigInt) -> Option<Value> {
    match i64::try_from(&integer) {
        Ok(small) => Some(small.into()),
        Err(_) if integer.bits() > PACKED_BIT => too_long(),
        Err(_) => Decimal::parse(&integer.to_string())?.value(),
    }
}

/// Whether regorus holds it as a float, as it does `2.0` and not `2`.
pub(crate) fn is_float(value: &Value) -> bool {
    matches!((value, &Value::from(0.5)), (Value::Number(it), Value::Number(half)) if discriminant(it) == discriminant(half))
}

pub(crate) fn is_packed(value: &Value) -> bool {
    packed(value).is_some()
}

fn packed(value: &Value) -> Option<BigInt> {
    let Value::Number(number) = value else { return None };
    if number.as_i64().is_some() {
        return None;
    }
    number.as_big().filter(|integer| integer.bits() > PACKED_BIT).map(|integer| (*integer).clone())
}

pub(crate) fn too_long<T>() -> Option<T> {
    evaluation::unsupported(format_args!("a number with more than {MAX_DIGITS} digits"))
}
