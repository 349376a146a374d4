//! The form in which the API server writes a resource's quantity: `0.5` is `"500m"`, and `1024Mi` is `"1Gi"`.

use serde_json::Value;

const DECIMAL: [&str; 8] = ["m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// A number becomes a string. Text in another form, such as `1e3`, stays as it is.
pub(super) fn canonicalize(quantity: &mut Value) {
    let text = match &*quantity {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        _ => return,
    };
    *quantity = canonical(&text).unwrap_or(text).into();
}

fn canonical(text: &str) -> Option<String> {
    let (number, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let power_in = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|power| power as u32);
    let (unit_in_millis, is_binary) = match power_in(&DECIMAL) {
        Some(power) => (1000_u128.pow(power), false),
        None => (1000 * 1024_u128.pow(power_in(&BINARY)?), true),
    };
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    // The server rounds a resource up to a thousandth.
    let millis = digits.checked_mul(unit_in_millis)?.div_ceil(10_u128.checked_pow(fraction.len().try_into().ok()?)?);
    Some(match millis {
        0 => "0".to_owned(),
        _ if is_binary && millis.is_multiple_of(1000) && millis >= 1024 * 1000 => {
            shortest(millis / 1000, 1024, &BINARY)
        }
        _ => shortest(millis, 1000, &DECIMAL),
    })
}

fn shortest(mut amount: u128, step: u128, suffixes: &[&str]) -> String {
    let mut power = 0;
    while amount.is_multiple_of(step) && power + 1 < suffixes.len() {
        amount /= step;
        power += 1;
    }
    format!("{amount}{}", suffixes[power])
}
