use regorus::Value;

use super::{Builtin, array, array_of, delegate, integer, items, sprintf, text};

pub(super) fn find(name: &str) -> Option<Builtin> {
    Some(match name {
        "sprintf" => builtin!(|format, values| Some(sprintf::format(text(format)?, array(values)?).into())),
        // Go maps each character to one character, wherever it stands.
        "lower" => builtin!(|value| map_chars(value, |letter| letter.to_lowercase().next())),
        "upper" => builtin!(|value| map_chars(value, |letter| {
            let upper = letter.to_uppercase();
            Some(upper).filter(|upper| upper.len() == 1)?.next()
        })),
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
        "strings.replace_n" => builtin!(|replacements, value| replace_each(replacements, text(value)?)),
        "strings.any_prefix_match" => {
            builtin!(|values, parts| any_pair(values, parts, |it, part| it.starts_with(part)))
        }
        "strings.any_suffix_match" => builtin!(|values, parts| any_pair(values, parts, |it, part| it.ends_with(part))),
        _ => return None,
    })
}

fn map_chars(value: &Value, map: fn(char) -> Option<char>) -> Option<Value> {
    Some(text(value)?.chars().map(|letter| map(letter).unwrap_or(letter)).collect::<String>().into())
}

/// Where the part starts, in characters. Occurrences may overlap.
fn positions<'a>(value: &'a Value, part: &'a Value) -> Option<impl Iterator<Item = i64> + 'a> {
    let (value, part) = (text(value)?, text(part).filter(|part| !part.is_empty())?);
    let starts = value.char_indices().zip(0..).filter(move |((offset, _), _)| value[*offset..].starts_with(part));
    Some(starts.map(|(_, position)| position))
}

/// Replaces in one pass. Where several keys match, the first in sorted order wins.
fn replace_each(replacements: &Value, mut rest: &str) -> Option<Value> {
    let pairs = replacements.as_object().ok()?.iter_sorted().map(|(old, new)| text(old).zip(text(new)));
    let pairs = pairs.collect::<Option<Vec<_>>>()?;
    let mut replaced = String::new();
    let mut matched_nothing = false;
    loop {
        let found = pairs.iter().find(|(old, _)| rest.starts_with(old) && !(old.is_empty() && matched_nothing));
        matched_nothing = found.is_some_and(|(old, _)| old.is_empty());
        if let Some((old, new)) = found {
            replaced += new;
            rest = &rest[old.len()..];
        } else if let Some(next) = rest.chars().next() {
            replaced.push(next);
            rest = &rest[next.len_utf8()..];
        } else {
            return Some(replaced.into());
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

/// OPA also takes a leading `v`, and leading zeros.
fn version(value: &Value) -> Option<Value> {
    let version = text(value)?.strip_prefix('v').or(text(value))?;
    let (numbers, rest) = version.split_at(version.find(['-', '+']).unwrap_or(version.len()));
    let numbers = numbers.split('.').map(|number| Some(number.parse::<u64>().ok()?.to_string()));
    Some((numbers.collect::<Option<Vec<_>>>()?.join(".") + rest).into())
}
