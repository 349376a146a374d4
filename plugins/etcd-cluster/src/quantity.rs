//! Amounts, as Kubernetes and etcd spell them.

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 8] = ["m", "", "k", "M", "G", "T", "P", "E"];
const SECONDS: [(&str, f64); 4] = [("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
/// etcd counts nanoseconds in 63 bits.
const MAX_SECONDS: f64 = 9e9;

/// The leading number, and the rest.
fn split(text: &str) -> Option<(f64, &str)> {
    let (number, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    Some((number.parse().ok()?, rest))
}

/// A Kubernetes quantity that is not negative, such as `5Gi`, `250m` or `1e9`.
pub(crate) fn parse(text: &str) -> Option<f64> {
    let (number, suffix) = split(text)?;
    let binary = BINARY.iter().zip(1..).find(|(it, _)| **it == suffix).map(|(_, power)| 1024f64.powi(power));
    let decimal = DECIMAL.iter().zip(-1..).find(|(it, _)| **it == suffix).map(|(_, power)| 1000f64.powi(power));
    let exponent = || Some(10f64.powi(suffix.strip_prefix(['e', 'E'])?.parse().ok()?));
    Some(number * binary.or(decimal).or_else(exponent)?).filter(|amount| *amount < i64::MAX as f64)
}

/// Whether etcd takes this as a retention: whole hours, or a duration such as `1h30m`.
pub(crate) fn is_retention(text: &str) -> bool {
    if text.bytes().all(|c| c.is_ascii_digit()) {
        return text.parse::<f64>().is_ok_and(|hours| hours * 3600.0 < MAX_SECONDS);
    }
    let (mut rest, mut seconds) = (text, 0.0);
    while let Some((number, tail)) = split(rest) {
        let Some((unit, length)) = SECONDS.iter().find(|(unit, _)| tail.starts_with(unit)) else { return false };
        (rest, seconds) = (&tail[unit.len()..], seconds + number * length);
    }
    rest.is_empty() && (1.0..MAX_SECONDS).contains(&seconds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_as_kubernetes_reads_them() {
        for (text, amount) in [("5Gi", 5_368_709_120.0), ("1.5k", 1500.0), ("250m", 0.25), ("2e3", 2e3), ("1E", 1e18)] {
            assert_eq!(parse(text), Some(amount), "{text}");
        }
        for text in ["", "Gi", "-1Gi", "5GB", "5 Gi", "1.2.3", "9Ei", "1e999"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    #[test]
    fn a_retention_is_hours_or_a_duration() {
        for text in ["0", "1", "72", "30m", "1h30m", "1.5h", "1500ms"] {
            assert!(is_retention(text), "{text}");
        }
        for text in ["", "-1", "1.5", "1d", "h", "1h30", "1ms", "soon", "99999999999", "$(HOME)"] {
            assert!(!is_retention(text), "{text}");
        }
    }
}
