use num_bigint::BigInt;
use regorus::Value;

use super::{Builtin, integer, items, text};
use crate::{
    evaluation,
    number::{self, Decimal, Ratio},
};

/// OPA's `m` is this over 2^60, which is the float that is nearest to a thousandth.
const MILLI: u64 = 1_152_921_504_606_847;
const UNIT_DECIMALS: u32 = 10;
const MAX_RANGE: u32 = 1_000_000;

pub(super) const NEGATE: Builtin = builtin!(|value| subtract(&0_u64.into(), value));

pub(super) fn find(name: &str) -> Option<Builtin> {
    Some(match name {
        "plus" => builtin!(|left, right| add(left, right)),
        "minus" => builtin!(|left, right| match (left, right) {
            (Value::Set(left), Value::Set(right)) => Some(left.difference(right).into()),
            _ => subtract(left, right),
        }),
        "mul" => builtin!(|left, right| multiply(left, right)),
        "div" => builtin!(|left, right| {
            calculate(left, right, |left, right| (left.checked_rem(right)? == 0).then(|| left / right), Ratio::over)
        }),
        "rem" => builtin!(|left, right| calculate(left, right, i64::checked_rem, |left, right| {
            // OPA looks for a zero in the last 64 bits alone.
            let divisor = right.integer().filter(|divisor| divisor.trailing_zeros().is_some_and(|zeros| zeros < 64))?;
            Some((left.integer()? % divisor).into())
        })),
        "sum" => builtin!(|values| items(values)?.into_iter().try_fold(0_u64.into(), |sum, it| add(&sum, it))),
        "product" => builtin!(|values| items(values)?.into_iter().try_fold(1_u64.into(), |all, it| multiply(&all, it))),
        "abs" => builtin!(|value| {
            let value = Ratio::operand(value)?;
            if value.is_negative() { value.negated() } else { value }.value()
        }),
        "round" => builtin!(|value| {
            let value = Ratio::operand(value)?;
            number::from_integer(value.plus(&value.half()).rounded().truncated())
        }),
        // OPA goes by the sign of the whole part. So between -1 and 0, `ceil` gives 1 and `floor` gives 0.
        "ceil" => builtin!(|value| to_whole(value, |whole| i8::from(*whole >= BigInt::ZERO))),
        "floor" => builtin!(|value| to_whole(value, |whole| -i8::from(*whole < BigInt::ZERO))),
        "to_number" => builtin!(|value| to_number(value)),
        "format_int" => builtin!(|value, base| {
            let base = integer(base).filter(|base| [2, 8, 10, 16].contains(base))?;
            Some(Ratio::operand(value)?.truncated().to_str_radix(base as u32).into())
        }),
        "units.parse" => builtin!(|value| quantity(text(value)?)),
        "units.parse_bytes" => builtin!(|value| bytes(text(value)?)),
        "numbers.range" => builtin!(|from, to| range(from, to, &1_u64.into())),
        "numbers.range_step" => builtin!(|from, to, step| range(from, to, step)),
        "bits.and" => builtin!(|left, right| bitwise(left, right, |left, right| Some(left & right))),
        "bits.or" => builtin!(|left, right| bitwise(left, right, |left, right| Some(left | right))),
        "bits.xor" => builtin!(|left, right| bitwise(left, right, |left, right| Some(left ^ right))),
        "bits.negate" => builtin!(|value| number::from_integer(!whole(value)?)),
        "bits.lsh" => builtin!(|value, count| bitwise(value, count, |value, count| Some(value << shift(count)?))),
        "bits.rsh" => builtin!(|value, count| bitwise(value, count, |value, count| Some(value >> shift(count)?))),
        _ => return None,
    })
}

fn add(left: &Value, right: &Value) -> Option<Value> {
    calculate(left, right, i64::checked_add, |left, right| Some(left.plus(right)))
}

fn subtract(left: &Value, right: &Value) -> Option<Value> {
    calculate(left, right, i64::checked_sub, |left, right| Some(left.plus(&right.negated())))
}

fn multiply(left: &Value, right: &Value) -> Option<Value> {
    calculate(left, right, i64::checked_mul, |left, right| Some(left.times(right)))
}

/// Most calculations stay within small integers, which need no rounding.
fn calculate(
    left: &Value,
    right: &Value,
    small: fn(i64, i64) -> Option<i64>,
    exact: fn(&Ratio, &Ratio) -> Option<Ratio>,
) -> Option<Value> {
    match integer(left).zip(integer(right)).and_then(|(left, right)| small(left, right)) {
        Some(result) => Some(result.into()),
        None => exact(&Ratio::operand(left)?, &Ratio::operand(right)?)?.value(),
    }
}

/// `step` says what is added to the whole part of a fraction.
fn to_whole(value: &Value, step: fn(&BigInt) -> i8) -> Option<Value> {
    let value = Ratio::operand(value)?;
    let whole = value.truncated();
    number::from_integer(value.integer().unwrap_or_else(|| step(&whole) + whole))
}

fn whole(value: &Value) -> Option<BigInt> {
    integer(value).map(BigInt::from).or_else(|| Ratio::operand(value)?.integer())
}

fn bitwise(left: &Value, right: &Value, operation: fn(BigInt, BigInt) -> Option<BigInt>) -> Option<Value> {
    number::from_integer(operation(whole(left)?, whole(right)?)?)
}

/// Any longer shift would also give zero, -1, or a number that is too long.
fn shift(count: BigInt) -> Option<u16> {
    u16::try_from(count.min(u16::MAX.into())).ok()
}

fn range(from: &Value, to: &Value, step: &Value) -> Option<Value> {
    let (mut next, to) = (whole(from)?, whole(to)?);
    let step = whole(step).filter(|step| *step > BigInt::ZERO)?;
    let is_rising = next <= to;
    let step = if is_rising { step } else { -step };
    if (&to - &next) / &step >= MAX_RANGE.into() {
        return evaluation::unsupported(format_args!("a range of more than {MAX_RANGE} numbers"));
    }
    let mut numbers = Vec::new();
    while if is_rising { next <= to } else { next >= to } {
        numbers.push(Value::Number(next.clone().into()));
        next += &step;
    }
    Some(numbers.into())
}

fn to_number(value: &Value) -> Option<Value> {
    let text = match value {
        Value::Null => return Some(0_u64.into()),
        Value::Bool(flag) => return Some(u64::from(*flag).into()),
        Value::Number(_) => return Some(value.clone()),
        _ => text(value)?,
    };
    if text.parse().is_ok_and(f64::is_finite) {
        return number::parse(text);
    }
    // Policies try this on every quantity, and those should cost no pattern.
    if !text.contains(['_', 'x', 'X']) {
        return None;
    }
    let is = |pattern: &str| reeve_re2::compile(pattern).is_ok_and(|pattern| pattern.is_match(text));
    if is(r"(?i)^[+-]?0x[0-9a-f_.]+p[+-]?[0-9_]+$") {
        return evaluation::unsupported("to_number of a hexadecimal float");
    }
    // Go takes an underscore between two digits.
    is(r"^[^_]*(\d(_\d)+[^_]*)+$").then(|| to_number(&text.replace('_', "").into()))?
}

/// The number and the unit of one such as `1.5Gi`.
fn split_unit(quantity: &str) -> Option<(Ratio, String)> {
    let quantity = quantity.replace('"', "");
    let (number, unit) = quantity.split_at(quantity.trim_end_matches(|it: char| it.is_ascii_alphabetic()).len());
    Some((Decimal::parse(number)?.ratio()?, unit.into()))
}

/// The factor of a prefix such as `k` or `gi`.
fn factor(prefix: &str) -> Option<Ratio> {
    let (letter, base) = prefix.strip_suffix('i').map_or((prefix, 1000), |letter| (letter, 1024));
    let power = ["k", "m", "g", "t", "p", "e"].iter().position(|known| *known == letter).map(|index| index as u32 + 1);
    Some(BigInt::from(base).pow(if prefix.is_empty() { 0 } else { power? }).into())
}

fn quantity(text: &str) -> Option<Value> {
    let (number, unit) = split_unit(text)?;
    let amount = match unit.as_str() {
        "m" => number.times(&BigInt::from(MILLI).into()).over(&BigInt::from(1_u64 << 60).into())?,
        _ => number.times(&factor(&unit.to_ascii_lowercase())?),
    };
    if let Some(whole) = amount.integer() {
        return number::from_integer(whole);
    }
    let scaled = amount.times(&BigInt::from(10).pow(UNIT_DECIMALS).into());
    number::parse(&format!("{}e-{UNIT_DECIMALS}", scaled.plus(&scaled.half()).truncated()))
}

/// Reads a size such as `1.5GiB`, in any case.
fn bytes(size: &str) -> Option<Value> {
    let (number, unit) = split_unit(&size.to_ascii_lowercase())?;
    let prefix = unit.strip_suffix('b').filter(|prefix| !prefix.is_empty()).unwrap_or(&unit);
    number::from_integer(number.rounded().times(&factor(prefix)?).rounded().truncated())
}
