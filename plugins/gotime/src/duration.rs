//! Durations such as `-1h30.5m`, in nanoseconds.

pub const SECOND: i64 = 1_000_000_000;

pub fn parse(text: &str) -> Option<i64> {
    let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let mut total = 0_i128;
    loop {
        let (number, after) = rest.split_at(rest.find(|character| !is_numeric(character))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        total += term(number, nanoseconds_in(unit)?)?;
        let signed = i64::try_from(if text.starts_with('-') { -total } else { total }).ok()?;
        if after.is_empty() {
            return Some(signed);
        }
        rest = after;
    }
}

fn nanoseconds_in(unit: &str) -> Option<i64> {
    Some(match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" => SECOND,
        "m" => 60 * SECOND,
        "h" => 3600 * SECOND,
        _ => return None,
    })
}

fn term(number: &str, unit: i64) -> Option<i128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
        return None;
    }
    let fraction = &fraction[..fraction.len().min(18)];
    let digits = |digits: &str| if digits.is_empty() { Some(0) } else { digits.parse::<u64>().ok() };
    // Go computes the fraction in floating point.
    let part = digits(fraction)? as f64 * (unit as f64 / 10_u64.pow(fraction.len() as u32) as f64);
    Some(i128::from(digits(whole)?) * i128::from(unit) + part as i128)
}

pub fn format(nanoseconds: i64) -> String {
    let sign = if nanoseconds < 0 { "-" } else { "" };
    let length = nanoseconds.unsigned_abs();
    let minutes = length / 60_000_000_000;
    let seconds = || decimal(length % 60_000_000_000, 9);
    match length {
        0 => "0s".into(),
        1..1_000 => format!("{sign}{length}ns"),
        1_000..1_000_000 => format!("{sign}{}\u{b5}s", decimal(length, 3)),
        1_000_000..1_000_000_000 => format!("{sign}{}ms", decimal(length, 6)),
        _ if minutes == 0 => format!("{sign}{}s", seconds()),
        _ if minutes < 60 => format!("{sign}{minutes}m{}s", seconds()),
        _ => format!("{sign}{}h{}m{}s", minutes / 60, minutes % 60, seconds()),
    }
}

fn decimal(scaled: u64, places: usize) -> String {
    let one = 10_u64.pow(places as u32);
    format!("{}.{:0places$}", scaled / one, scaled % one).trim_end_matches('0').trim_end_matches('.').into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_written_in_its_largest_units() {
        for (text, written) in [
            ("0", "0s"),
            ("+5ns", "5ns"),
            ("1500ns", "1.5\u{b5}s"),
            (".25s", "250ms"),
            ("10s", "10s"),
            ("-90.5s", "-1m30.5s"),
            ("1.5h30m", "2h0m0s"),
            ("-9223372036854775808ns", "-2562047h47m16.854775808s"),
        ] {
            assert_eq!(parse(text).map(format).as_deref(), Some(written), "{text}");
        }
    }

    #[test]
    fn other_text_is_no_duration() {
        for text in ["", "5", "s", ".s", "1d", "1.2.3s", "1h ", "1h-5m", "9223372036854775808ns"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
