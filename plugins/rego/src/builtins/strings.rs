use regorus::Value;

use super::{Builtin, array, array_of, delegate, integer, items, sprintf, text};
use crate::bytes;

pub(super) fn find(name: &str) -> Option<Builtin> {
    Some(match name {
        "sprintf" => builtin!(|format, values| Some(sprintf::format(text(format)?, array(values)?).into())),
        // Go maps each character to one character, wherever it stands.
        "lower" => builtin!(|value| map_chars(value, |letter| letter.to_lowercase().next())),
        "upper" => builtin!(|value| map_chars(value, upper)),
        // Policies call these on values of any type, and regorus takes long to word the error.
        "startswith" => builtin!(|value, start| Some(text(value)?.starts_with(text(start)?).into())),
        "endswith" => builtin!(|value, end| Some(text(value)?.ends_with(text(end)?).into())),
        "indexof" => builtin!(|value, part| Some(positions(value, part)?.next().unwrap_or(-1).into())),
        "indexof_n" => builtin!(|value, part| Some(array_of(positions(value, part)?))),
        "substring" => builtin!(|value, start, length| {
            let start = usize::try_from(integer(start)?.min(i32::MAX.into())).ok()?;
            let length = usize::try_from(integer(length)?).unwrap_or(usize::MAX);
            Some(text(value)?.chars().skip(start).take(length).collect::<String>().into())
        }),
        "trace" => builtin!(|note| text(note).map(|_| true.into())),
        "semver.is_valid" => builtin!(|value| {
            version(value).map_or(Some(false.into()), |version| delegate("semver.is_valid", &[version]))
        }),
        "semver.compare" => builtin!(|left, right| delegate("semver.compare", &[version(left)?, version(right)?])),
        "strings.count" => builtin!(|value, part| Some(text(value)?.matches(text(part)?).count().into())),
        "replace" => builtin!(|value, old, new| match (text(value)?, text(old)?, text(new)?) {
            (value, "", new) => Some(replace_each(&[("", new)], value)),
            (value, old, new) => Some(value.replace(old, new).into()),
        }),
        "strings.replace_n" => builtin!(|replacements, value| {
            let pairs = replacements.as_object().ok()?.iter_sorted().map(|(old, new)| text(old).zip(text(new)));
            Some(replace_each(&pairs.collect::<Option<Vec<_>>>()?, text(value)?))
        }),
        "strings.any_prefix_match" => {
            builtin!(|values, parts| any_pair(values, parts, |it, part| it.starts_with(part)))
        }
        "strings.any_suffix_match" => builtin!(|values, parts| any_pair(values, parts, |it, part| it.ends_with(part))),
        _ => return None,
    })
}

fn map_chars(value: &Value, map: fn(char) -> Option<char>) -> Option<Value> {
    Some(bytes::lossy(text(value)?).chars().map(|letter| map(letter).unwrap_or(letter)).collect::<String>().into())
}

fn upper(letter: char) -> Option<char> {
    match letter {
        // Rust knows only the forms of these that have two letters.
        'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ' => char::from_u32(u32::from(letter) + 8),
        'ᾳ' | 'ῃ' | 'ῳ' => char::from_u32(u32::from(letter) + 9),
        _ => Some(letter.to_uppercase()).filter(|upper| upper.len() == 1)?.next(),
    }
}

/// Where the part starts, in characters. Occurrences may overlap.
fn positions<'a>(value: &'a Value, part: &'a Value) -> Option<impl Iterator<Item = i64> + 'a> {
    let (value, part) = (text(value)?, text(part).filter(|part| !part.is_empty())?);
    let starts = value.char_indices().zip(0..).filter(move |((offset, _), _)| value[*offset..].starts_with(part));
    Some(starts.map(|(_, position)| position))
}

/// Replaces in one pass, and the first pair that matches wins. An empty string is found before each byte.
fn replace_each(pairs: &[(&str, &str)], value: &str) -> Value {
    let pairs: Vec<_> = pairs.iter().map(|(old, new)| (bytes::of(old), bytes::of(new))).collect();
    let mut rest = &*bytes::of(value);
    let mut replaced = Vec::new();
    let mut matched_nothing = false;
    loop {
        let found = pairs.iter().find(|(old, _)| rest.starts_with(old) && !(old.is_empty() && matched_nothing));
        matched_nothing = found.is_some_and(|(old, _)| old.is_empty());
        if let Some((old, new)) = found {
            replaced.extend_from_slice(new);
            rest = &rest[old.len()..];
        } else if let Some(&next) = rest.split_off_first() {
            replaced.push(next);
        } else {
            return bytes::to_string(&replaced);
        }
    }
}

fn any_pair(values: &Value, parts: &Value, holds: fn(&str, &str) -> bool) -> Option<Value> {
    fn texts(value: &Value) -> Option<Vec<&str>> {
        items(value).unwrap_or_else(|| vec![value]).into_iter().map(text).collect()
    }
    let (values, parts) = (texts(values)?, texts(parts)?);
    Some(values.iter().any(|value| parts.iter().any(|part| holds(value, part))).into())
}

/// OPA also takes a leading `v`, leading zeros, and a `-` or a `+` with nothing after it.
fn version(value: &Value) -> Option<Value> {
    let version = text(value)?.strip_prefix('v').or(text(value))?;
    let (version, build) = version.split_once('+').unwrap_or((version, ""));
    let (numbers, release) = version.split_once('-').unwrap_or((version, ""));
    let without_zeros = |parts: &str| {
        let parts = parts.split('.').map(|part| part.parse::<u64>().map_or(part.into(), |number| number.to_string()));
        parts.collect::<Vec<_>>().join(".")
    };
    let suffix = |sign, text: &str| if text.is_empty() { String::new() } else { format!("{sign}{text}") };
    Some([without_zeros(numbers), suffix('-', &without_zeros(release)), suffix('+', build)].concat().into())
}
