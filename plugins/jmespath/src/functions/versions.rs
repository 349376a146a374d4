//! Ranges of semantic versions, such as `>=1.2.x <2.0.0 || 3.0.0`.

use std::cmp::Ordering;

use semver::Version;

use super::Entry;
use crate::{Error, Result, data::owned};

pub(super) const FUNCTIONS: &[Entry] = &[("semver_compare", 2, |call| owned(is_in(call.text(0)?, call.text(1)?)?))];

fn is_in(version: &str, range: &str) -> Result<bool> {
    // Kyverno reads what is no version, such as `latest` or `v1.2.3`, as 0.0.0.
    let version = Version::parse(version).unwrap_or(Version::new(0, 0, 0));
    let answers = range.split("||").map(|alternative| meets_all(&version, alternative));
    let answers: Option<Vec<_>> = answers.collect();
    Ok(answers.ok_or_else(|| Error::invalid("argument #2 is not a range of versions"))?.contains(&true))
}

fn meets_all(version: &Version, comparisons: &str) -> Option<bool> {
    let mut rest = comparisons.trim();
    let mut meets = true;
    loop {
        let (operator, after) = rest.split_at(rest.find(|it: char| it.is_ascii_digit())?);
        let (bound, after) = after.split_once(' ').unwrap_or((after, ""));
        let position = position(version, bound)?;
        meets &= match operator.trim() {
            "" | "=" | "==" => position.is_eq(),
            "!" | "!=" => position.is_ne(),
            "<" => position.is_lt(),
            "<=" => position.is_le(),
            ">" => position.is_gt(),
            ">=" => position.is_ge(),
            _ => return None,
        };
        if after.is_empty() {
            return Some(meets);
        }
        rest = after;
    }
}

/// A bound such as `1.2.x` equals every version from 1.2.0 up to 1.3.0.
fn position(version: &Version, bound: &str) -> Option<Ordering> {
    if let Ok(exact) = Version::parse(bound) {
        return Some(version.cmp_precedence(&exact));
    }
    let number = |digits: &str| digits.parse::<u32>().ok().map(u64::from);
    let (first, beyond) = match bound.split('.').collect::<Vec<_>>()[..] {
        [major, "x"] | [major, "x", "x"] => {
            (Version::new(number(major)?, 0, 0), Version::new(number(major)? + 1, 0, 0))
        }
        [major, minor, "x"] => {
            (Version::new(number(major)?, number(minor)?, 0), Version::new(number(major)?, number(minor)? + 1, 0))
        }
        _ => return None,
    };
    Some(match (version.cmp_precedence(&first), version.cmp_precedence(&beyond)) {
        (Ordering::Less, _) => Ordering::Less,
        (_, Ordering::Less) => Ordering::Equal,
        _ => Ordering::Greater,
    })
}
