use regorus::Value;

use super::{Builtin, delegate, items, text};

/// The most digits that survive in a 64-bit float.
const EXACT_DIGITS: usize = 15;
const MAX_DECIMALS: usize = 18;

pub(super) const NEGATE: Builtin = builtin!(|value| calculate(Operator::Subtract, &0_u64.into(), value));

pub(super) fn find(name: &str) -> Option<Builtin> {
    Some(match name {
        "plus" => builtin!(|left, right| calculate(Operator::Add, left, right)),
        "minus" => builtin!(|left, right| match (left, right) {
            (Value::Set(left), Value::Set(right)) => Some(left.difference(right).into()),
            _ => calculate(Operator::Subtract, left, right),
        }),
        "mul" => builtin!(|left, right| calculate(Operator::Multiply, left, right)),
        "div" => builtin!(|left, right| calculate(Operator::Divide, left, right)),
        "rem" => builtin!(|left, right| apply(Operator::Remainder, left, right)),
        "sum" => builtin!(|values| fold(Operator::Add, 0, values)),
        "product" => builtin!(|values| fold(Operator::Multiply, 1, values)),
        "to_number" => builtin!(|value| to_number(value)),
        "format_int" => builtin!(|value, base| delegate("format_int", &[truncate(value)?, base.clone()])),
        "units.parse_bytes" => builtin!(|value| bytes(text(value)?)),
        "equal" => builtin!(|left, right| Some((left == right).into())),
        "neq" => builtin!(|left, right| Some((left != right).into())),
        "lt" => builtin!(|left, right| Some((left < right).into())),
        "lte" => builtin!(|left, right| Some((left <= right).into())),
        "gt" => builtin!(|left, right| Some((left > right).into())),
        "gte" => builtin!(|left, right| Some((left >= right).into())),
        _ => return None,
    })
}

#[derive(Clone, Copy)]
enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

fn fold(operator: Operator, start: u64, values: &Value) -> Option<Value> {
    items(values)?.into_iter().try_fold(start.into(), |total, value| calculate(operator, &total, value))
}

/// OPA calculates with more bits than a float has, so that `1.1 * 1000` is 1100 and `0.1 + 0.2` is 0.3. To get the same
/// results, decimal fractions are scaled to integers first.
fn calculate(operator: Operator, left: &Value, right: &Value) -> Option<Value> {
    let is_integer = |value: &Value| !matches!(value, Value::Number(number) if !number.is_integer());
    if is_integer(left) && is_integer(right) {
        return apply(operator, left, right);
    }
    let Some(((left, left_scale), (right, right_scale))) = fraction(left).zip(fraction(right)) else {
        return apply(operator, left, right);
    };
    let times = |one: &Value, other: &Value| apply(Operator::Multiply, one, other);
    let (numerator, denominator) = match operator {
        Operator::Multiply => (times(&left, &right)?, times(&left_scale, &right_scale)?),
        Operator::Divide => (times(&left, &right_scale)?, times(&right, &left_scale)?),
        _ => {
            let numerator = apply(operator, &times(&left, &right_scale)?, &times(&right, &left_scale)?)?;
            (numerator, times(&left_scale, &right_scale)?)
        }
    };
    apply(Operator::Divide, &numerator, &denominator)
}

/// A number as an integer and the power of ten that divides it, if it has few enough digits to have been written so.
fn fraction(value: &Value) -> Option<(Value, Value)> {
    let Value::Number(number) = value else { return None };
    let text = number.format_decimal();
    let Some((whole, decimals)) = text.split_once('.') else { return Some((value.clone(), 1_u64.into())) };
    let digits = [whole, decimals].concat();
    if digits.trim_start_matches(['-', '0']).len() > EXACT_DIGITS || decimals.len() > MAX_DECIMALS {
        return None;
    }
    Some((digits.parse::<i64>().ok()?.into(), 10_u64.pow(decimals.len() as u32).into()))
}

fn apply(operator: Operator, left: &Value, right: &Value) -> Option<Value> {
    let (Value::Number(left), Value::Number(right)) = (left, right) else { return None };
    let result = match operator {
        Operator::Add => left.add(right),
        Operator::Subtract => left.sub(right),
        Operator::Multiply => left.mul(right),
        Operator::Divide => left.clone().divide(right),
        Operator::Remainder => left.clone().modulo(right),
    };
    result.ok().map(Value::Number)
}

fn to_number(value: &Value) -> Option<Value> {
    match value {
        Value::Null => Some(0_u64.into()),
        Value::Bool(flag) => Some(u64::from(*flag).into()),
        Value::Number(_) => Some(value.clone()),
        Value::String(text) => match text.parse::<i64>() {
            Ok(integer) => Some(integer.into()),
            Err(_) => {
                text.parse().ok().filter(|number: &f64| number.is_finite())?;
                Value::from_numeric_string(text).ok()
            }
        },
        _ => None,
    }
}

fn truncate(value: &Value) -> Option<Value> {
    let number = value.as_number().ok()?;
    Some(Value::Number(if *value < 0_u64.into() { number.ceil() } else { number.floor() }))
}

/// Reads a size such as `1.5GiB`, in any case.
fn bytes(size: &str) -> Option<Value> {
    let size = size.replace('"', "").to_ascii_lowercase();
    let (number, unit) = size.split_at(size.trim_end_matches(|letter: char| letter.is_ascii_alphabetic()).len());
    let prefix = unit.strip_suffix('b').filter(|prefix| !prefix.is_empty()).unwrap_or(unit);
    let (letter, base) = prefix.strip_suffix('i').map_or((prefix, 1000_u64), |letter| (letter, 1024));
    let power = ["k", "m", "g", "t", "p", "e"].iter().position(|known| *known == letter).map(|index| index as u32 + 1);
    let factor = if unit.is_empty() { 1 } else { base.pow(power?) };
    truncate(&calculate(Operator::Multiply, &to_number(&number.into())?, &factor.into())?)
}
