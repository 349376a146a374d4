//! Conversions between the standard types, and `size`, `type` and `dyn`.

use cel::{
    ExecutionError,
    common::types::{CelBool, CelDouble, CelInt, CelString, CelUInt},
};

use crate::language::{Arguments, Declarations, failure, returns, standard};

pub(super) fn declare(declarations: &mut Declarations) {
    for name in ["bool", "bytes", "double", "int", "list<dyn>", "map<dyn, dyn>", "null", "string", "type<dyn>", "uint"]
    {
        declarations.type_name(name);
    }
    for (to, from) in [
        ("bool", &["bool"][..]),
        ("bytes", &["bytes", "string"]),
        ("double", &["double", "int", "uint"]),
        ("int", &["int", "double", "uint"]),
        ("string", &["string", "bool", "bytes", "int", "uint"]),
        ("uint", &["uint", "double", "int"]),
    ] {
        from.iter().for_each(|from| declarations.standard(&format!("{to}({from}) -> {to}")));
    }
    for sized in ["bytes", "list<A>", "map<A, B>", "string"] {
        for signature in [format!("size({sized}) -> int"), format!("{sized}::size() -> int")] {
            declarations.function(&signature, |it| match it[0].as_sizer() {
                Some(sizer) => returns::<CelInt>(sizer.size()),
                None => standard("size", false, it),
            });
        }
    }
    declarations.standard("dyn(A) -> dyn");
    declarations.standard("type(A) -> type<A>");
    declarations.function("string(double) -> string", |it| returns::<CelString>(shortest(**it.at::<CelDouble>(0)?)));

    declarations.function("bool(string) -> bool", |it| returns::<CelBool>(convert(it.text(0)?, "bool", to_bool)?));
    declarations.function("int(string) -> int", |it| returns::<CelInt>(convert(it.text(0)?, "int", to_int)?));
    declarations.function("uint(string) -> uint", |it| returns::<CelUInt>(convert(it.text(0)?, "uint", to_uint)?));
    declarations
        .function("double(string) -> double", |it| returns::<CelDouble>(convert(it.text(0)?, "double", to_double)?));
}

pub(super) fn convert<T>(text: &str, to: &str, parse: fn(&str) -> Option<T>) -> Result<T, ExecutionError> {
    parse(text).ok_or_else(|| failure(format_args!("type conversion error from 'string' to '{to}'")))
}

fn to_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Some(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Some(false),
        _ => None,
    }
}

fn to_int(text: &str) -> Option<i64> {
    text.parse().ok()
}

fn to_uint(text: &str) -> Option<u64> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

/// Go also reads hexadecimal, and underscores between digits. A number that is too large is an error there.
fn to_double(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text).to_ascii_lowercase();
    let radix = if unsigned.starts_with("0x") { 16 } else { 10 };
    let is_digit = |character: char| character.is_digit(radix);
    let mut underscores = unsigned.match_indices('_').map(|(at, _)| (&unsigned[..at], &unsigned[at + 1..]));
    if !underscores.all(|(before, after)| before.ends_with(is_digit) && after.starts_with(is_digit)) {
        return None;
    }
    let digits = unsigned.replace('_', "");
    let magnitude = match digits.strip_prefix("0x") {
        Some(hexadecimal) => from_hexadecimal(hexadecimal)?,
        None => digits.parse::<f64>().ok().filter(|_| !digits.starts_with(['+', '-']))?,
    };
    let is_spelt_out = digits.starts_with("inf") || text.eq_ignore_ascii_case("nan");
    (magnitude.is_finite() || is_spelt_out).then_some(if text.starts_with('-') { -magnitude } else { magnitude })
}

fn from_hexadecimal(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once('p')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = u128::from_str_radix(&[whole, fraction].concat(), 16).ok().filter(|_| !text.starts_with('+'))?;
    Some(digits as f64 * (exponent.parse::<f64>().ok()? - 4.0 * fraction.len() as f64).exp2())
}

/// As Go's `%g`.
pub(super) fn shortest(number: f64) -> String {
    if number.is_infinite() {
        return if number > 0.0 { "+Inf" } else { "-Inf" }.into();
    }
    match scientific(&format!("{number:e}")) {
        (_, -4..=5) => number.to_string(),
        (mantissa, exponent) => format!("{mantissa}e{exponent:+03}"),
    }
}

/// The mantissa and the exponent of what `{:e}` wrote.
pub(super) fn scientific(written: &str) -> (&str, i32) {
    written.split_once('e').map_or((written, 0), |(mantissa, exponent)| (mantissa, exponent.parse().unwrap_or(0)))
}
