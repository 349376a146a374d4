//! Kubernetes' quantities, such as `quantity('1.5Gi')`.

use std::cmp::Ordering;

use cel::{
    ExecutionError,
    common::{
        types::{CelBool, CelDouble, CelInt, Kind, Type},
        value::CowVal,
    },
};
use reeve_sdk::QuantityError;

use super::{Opaque, OpaqueType};
use crate::language::{Arguments, Declarations, Returned, failure, returns};

const NANOS_IN_ONE: i64 = 1_000_000_000;

#[derive(Clone, Debug)]
struct Quantity {
    amount: reeve_sdk::Quantity,
    scaled: Option<Scaled>,
}

/// The API server holds a short quantity as `value` × 10^`scale`, and only that form can be an integer. So `1k` and
/// `1Gi` are integers, but `1000m` and `1.5Gi` are not.
#[derive(Clone, Copy, Debug)]
struct Scaled {
    value: i64,
    scale: i32,
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.amount == other.amount
    }
}

impl OpaqueType for Quantity {
    const TYPE: &'static Type = &Type::simple_type(Kind::Opaque, "kubernetes.Quantity");
}

pub(super) fn declare(declarations: &mut Declarations) {
    let mut function = |signature: &str, implementation| {
        declarations.function(&signature.replace("Self", Quantity::TYPE.name()), implementation);
    };
    function("quantity(string) -> Self", |it| returns::<Opaque<Quantity>>(Quantity::parse(it.text(0)?)?));
    function("isQuantity(string) -> bool", |it| returns::<CelBool>(Quantity::parse(it.text(0)?).is_ok()));
    function("sign(Self) -> int", |it| returns::<CelInt>(i64::from(at(&it, 0)?.amount.sign())));
    function("Self::isGreaterThan(Self) -> bool", |it| returns::<CelBool>(compare(&it)?.is_gt()));
    function("Self::isLessThan(Self) -> bool", |it| returns::<CelBool>(compare(&it)?.is_lt()));
    function("Self::compareTo(Self) -> int", |it| returns::<CelInt>(compare(&it)? as i64));
    function("Self::asApproximateFloat() -> double", |it| returns::<CelDouble>(at(&it, 0)?.approximately()));
    function("Self::isInteger() -> bool", |it| returns::<CelBool>(at(&it, 0)?.as_integer().is_some()));
    function("Self::asInteger() -> int", |it| {
        returns::<CelInt>(at(&it, 0)?.as_integer().ok_or_else(|| failure("cannot convert value to integer"))?)
    });
    for operand in ["Self", "int"] {
        function(&format!("Self::add({operand}) -> Self"), |it| add(it, 1));
        function(&format!("Self::sub({operand}) -> Self"), |it| add(it, -1));
    }
}

fn at<'a>(arguments: &'a Vec<CowVal>, index: usize) -> Result<&'a Quantity, ExecutionError> {
    Ok(&arguments.at::<Opaque<Quantity>>(index)?.0)
}

fn compare(arguments: &Vec<CowVal>) -> Result<Ordering, ExecutionError> {
    Ok(at(arguments, 0)?.amount.cmp(&at(arguments, 1)?.amount))
}

fn add<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>, sign: i64) -> Returned<'b, 'v> {
    let left = at(&arguments, 0)?;
    let right = match arguments.integer(1) {
        Ok(value) => Quantity { amount: value.into(), scaled: Some(Scaled { value, scale: 0 }) },
        Err(_) => at(&arguments, 1)?.clone(),
    };
    let signed = right.scaled.and_then(|it| Some(Scaled { value: it.value.checked_mul(sign)?, ..it }));
    let scaled = left.scaled.zip(signed).and_then(|(left, right)| left.plus(right));
    returns::<Opaque<Quantity>>(Quantity { amount: left.amount.clone() + right.amount * sign, scaled })
}

impl Quantity {
    fn parse(text: &str) -> Result<Self, ExecutionError> {
        let amount = text.parse().map_err(|error| match error {
            QuantityError::Suffix => failure("unable to parse quantity's suffix"),
            QuantityError::Format => {
                failure("quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'")
            }
            other => failure(other),
        })?;
        Ok(Self { amount, scaled: Scaled::parse(text) })
    }

    fn as_integer(&self) -> Option<i64> {
        self.scaled?.at_scale(0)
    }

    /// It has the API server's rounding errors: `700m` is not 0.7.
    fn approximately(&self) -> f64 {
        let times_ten_to = |number: f64, power: i32| {
            let magnitude: f64 = format!("1e{}", power.abs()).parse().unwrap_or(f64::INFINITY);
            number * if power < 0 { 1.0 / magnitude } else { magnitude }
        };
        match self.scaled {
            Some(Scaled { value, scale }) => times_ten_to(value as f64, scale),
            None => times_ten_to((self.amount.clone() * NANOS_IN_ONE).to_f64(), -9),
        }
    }
}

impl Scaled {
    /// Of text that is known to be a quantity.
    fn parse(text: &str) -> Option<Self> {
        let unsigned = text.trim_start_matches(['+', '-']);
        let (number, suffix) =
            unsigned.split_at(unsigned.find(|it: char| it.is_ascii_alphabetic()).unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty()).unwrap_or("0");
        let sign = if text.starts_with('-') { -1 } else { 1 };
        let value = [whole, fraction].concat().parse::<i64>().ok()? * sign;

        if let Some(power) = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().position(|it| *it == suffix) {
            let is_short = fraction.is_empty() && whole.len() + 3 * (power + 1) <= 14;
            return is_short.then(|| Self { value: value << (10 * (power + 1)), scale: 0 });
        }
        let exponent = match ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().position(|it| *it == suffix) {
            Some(index) => 3 * index as i32 - 9,
            None => suffix[1..].parse().ok()?,
        };
        let scale = exponent - fraction.len() as i32;
        (whole.len() + fraction.len() <= 18 && scale >= -9).then_some(Self { value, scale })
    }

    /// None for a larger scale than its own.
    fn at_scale(self, scale: i32) -> Option<i64> {
        let zeros = u32::try_from(self.scale - scale).ok()?;
        if self.value == 0 { Some(0) } else { self.value.checked_mul(10_i64.checked_pow(zeros)?) }
    }

    fn plus(self, other: Self) -> Option<Self> {
        match (self.value, other.value) {
            (_, 0) => Some(self),
            (0, _) => Some(other),
            _ => {
                let scale = self.scale.min(other.scale);
                Some(Self { value: self.at_scale(scale)?.checked_add(other.at_scale(scale)?)?, scale })
            }
        }
    }
}
