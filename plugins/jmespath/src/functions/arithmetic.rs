//! Arithmetic on numbers, quantities and durations.

use reeve_gotime::duration::{self, SECOND};
use reeve_sdk::Quantity;

use super::{Arguments, Entry};
use crate::{
    Error, Result,
    data::{Data, owned},
};

const NANOS: i128 = 1_000_000_000;

pub(super) const FUNCTIONS: &[Entry] = &[
    ("abs", 1, |call| Data::number(call.number(0)?.abs())),
    ("add", 2, |call| binary(call, add)),
    ("avg", 1, average),
    ("ceil", 1, |call| Data::number(call.number(0)?.ceil())),
    ("divide", 2, |call| binary(call, divide)),
    ("floor", 1, |call| Data::number(call.number(0)?.floor())),
    ("modulo", 2, |call| binary(call, modulo)),
    ("multiply", 2, |call| binary(call, multiply)),
    ("round", 2, round),
    ("subtract", 2, |call| binary(call, subtract)),
    ("sum", 1, sum),
];

enum Operand {
    Number(f64),
    /// With the decimal places that Kubernetes holds for it, which decide those of a quotient.
    Quantity(Quantity, u32),
    Duration(i64),
}

use Operand::{Duration, Number};

impl Operand {
    /// `5m` is a quantity, as in Kyverno.
    fn of(data: &Data) -> Result<Self> {
        let written = |text: &str| match text.parse() {
            Ok(quantity) => Some(Self::Quantity(quantity, places(text))),
            Err(_) => duration::parse(text).map(Duration),
        };
        let operand = data.as_f64().map(Number).or_else(|| written(data.as_str()?));
        operand.ok_or_else(|| Error::invalid("each operand must be a number, a quantity or a duration"))
    }

    fn into_data<'a>(self) -> Result<Data<'a>> {
        match self {
            Number(number) => Data::number(number),
            Self::Quantity(quantity, _) => owned(quantity.to_string()),
            Duration(nanoseconds) => owned(duration::format(nanoseconds)),
        }
    }

    fn is_zero(&self) -> bool {
        match self {
            Number(number) => *number == 0.0,
            Self::Quantity(quantity, _) => quantity.sign() == 0,
            Duration(nanoseconds) => *nanoseconds == 0,
        }
    }
}

fn binary<'a>(call: &Arguments<'_, 'a>, operation: fn(Operand, Operand) -> Result<Operand>) -> Result<Data<'a>> {
    operation(Operand::of(&call.values[0])?, Operand::of(&call.values[1])?)?.into_data()
}

fn add(left: Operand, right: Operand) -> Result<Operand> {
    match (left, right) {
        (Number(left), Number(right)) => Ok(Number(left + right)),
        (Operand::Quantity(left, _), Operand::Quantity(right, _)) => Ok(Operand::Quantity(left + right, 0)),
        (Duration(left), Duration(right)) => left.checked_add(right).map(Duration).ok_or_else(too_large),
        _ => Err(mismatch()),
    }
}

fn subtract(left: Operand, right: Operand) -> Result<Operand> {
    let negated = match right {
        Number(number) => Number(-number),
        Operand::Quantity(quantity, places) => Operand::Quantity(-quantity, places),
        Duration(nanoseconds) => Duration(nanoseconds.checked_neg().ok_or_else(too_large)?),
    };
    add(left, negated)
}

fn multiply(left: Operand, right: Operand) -> Result<Operand> {
    match (left, right) {
        (Number(left), Number(right)) => Ok(Number(left * right)),
        (Operand::Quantity(quantity, _), Number(factor)) | (Number(factor), Operand::Quantity(quantity, _)) => {
            let (factor, places) = decimal(factor)?;
            written_like(&quantity, nanos(&quantity)?.checked_mul(factor).ok_or_else(too_large)? / 10_i128.pow(places))
        }
        (Duration(length), Number(factor)) | (Number(factor), Duration(length)) => {
            from_seconds(seconds(length) * factor)
        }
        _ => Err(mismatch()),
    }
}

fn divide(left: Operand, right: Operand) -> Result<Operand> {
    if right.is_zero() {
        return Err(by_zero());
    }
    match (left, right) {
        (Number(left), Number(right)) => Ok(Number(left / right)),
        (Operand::Quantity(left, _), Operand::Quantity(right, _)) => Ok(Number(left.to_f64() / right.to_f64())),
        (Operand::Quantity(quantity, own_places), Number(divisor)) => {
            let (divisor, places) = decimal(divisor)?;
            let exact = nanos(&quantity)?.checked_mul(10_i128.pow(places)).ok_or_else(too_large)? / divisor;
            written_like(&quantity, exact - exact % 10_i128.pow(9 - own_places.max(places)))
        }
        (Duration(left), Duration(right)) => Ok(Number(seconds(left) / seconds(right))),
        (Duration(length), Number(divisor)) => from_seconds(seconds(length) / divisor),
        _ => Err(mismatch()),
    }
}

fn modulo(left: Operand, right: Operand) -> Result<Operand> {
    if right.is_zero() {
        return Err(by_zero());
    }
    let not_whole = || Error::invalid("the operands must be whole numbers");
    match (left, right) {
        (Number(left), Number(right)) if left.fract() == 0.0 && right.fract() == 0.0 => Ok(Number(left % right)),
        (Number(_), Number(_)) => Err(not_whole()),
        (Operand::Quantity(left, _), Operand::Quantity(right, _)) => {
            let (dividend, divisor) = left.to_i64().zip(right.to_i64()).ok_or_else(not_whole)?;
            written_like(&left, i128::from(dividend.wrapping_rem(divisor)) * NANOS)
        }
        (Duration(left), Duration(right)) => Ok(Duration(left.wrapping_rem(right))),
        _ => Err(mismatch()),
    }
}

fn sum<'a>(call: &Arguments<'_, 'a>) -> Result<Data<'a>> {
    let items = call.list(0)?;
    let (first, rest) = items.split_first().ok_or_else(|| Error::invalid("the array must not be empty"))?;
    // Kyverno writes each partial sum and reads it again, which can change a quantity's suffix.
    rest.iter().try_fold(first.clone(), |sum, item| add(Operand::of(&sum)?, Operand::of(item)?)?.into_data())
}

fn average<'a>(call: &Arguments<'_, 'a>) -> Result<Data<'a>> {
    let items = call.list(0)?;
    let total: Option<f64> = items.iter().map(Data::as_f64).sum();
    Data::number(total.ok_or_else(|| Error::invalid("each item must be a number"))? / items.len() as f64)
}

fn round<'a>(call: &Arguments<'_, 'a>) -> Result<Data<'a>> {
    let places = call.number(1)?;
    if places < 0.0 || places.fract() != 0.0 {
        return Err(Error::invalid("the number of places must be whole and not negative"));
    }
    let shift = 10_f64.powi(places as i32);
    Data::number((call.number(0)? * shift).round() / shift)
}

/// How many decimal places Kubernetes keeps when it reads this quantity.
fn places(text: &str) -> u32 {
    let (number, suffix) = text.split_at(text.find(|it: char| it.is_ascii_alphabetic()).unwrap_or(text.len()));
    let fraction = number.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i32);
    let position = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|step| step as i32);
    let places = match position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        // What might not fit in 64 bits is held in billionths.
        Some(step) => 9 * i32::from(fraction > 0 || number.len() as i32 + 3 * step > 11),
        None => {
            let power = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]).map(|step| 3 * step - 9);
            fraction - power.or_else(|| suffix.get(1..)?.parse().ok()).unwrap_or(0)
        }
    };
    places.clamp(0, 9) as u32
}

/// A number's digits as an integer, and how many of them follow the point. It is rounded as a quantity is.
fn decimal(number: f64) -> Result<(i128, u32)> {
    let text = number.to_string();
    let places = places(&text);
    Ok((nanos(&text.parse().map_err(|_| too_large())?)? / 10_i128.pow(9 - places), places))
}

fn nanos(quantity: &Quantity) -> Result<i128> {
    let whole = quantity.ceil().ok_or_else(too_large)?;
    let rest = ((quantity - &Quantity::from(whole)) * SECOND).to_i64().ok_or_else(too_large)?;
    Ok(i128::from(whole) * NANOS + i128::from(rest))
}

fn written_like(model: &Quantity, nanos: i128) -> Result<Operand> {
    let amount: Quantity = format!("{nanos}n").parse().map_err(|_| too_large())?;
    // A sum has the suffixes of its first term.
    Ok(Operand::Quantity(model + &(&amount - model), 0))
}

fn seconds(nanoseconds: i64) -> f64 {
    nanoseconds as f64 / SECOND as f64
}

fn from_seconds(seconds: f64) -> Result<Operand> {
    let nanoseconds = seconds * SECOND as f64;
    (nanoseconds.abs() < i64::MAX as f64).then_some(Duration(nanoseconds as i64)).ok_or_else(too_large)
}

fn mismatch() -> Error {
    Error::invalid("the operands' types don't go together")
}

fn by_zero() -> Error {
    Error::invalid("the divisor is zero")
}

fn too_large() -> Error {
    Error::invalid("the result is too large")
}
