//! Regular expressions and globs, in Go's syntax.

use std::{cell::RefCell, collections::BTreeMap, str::Chars, sync::Arc};

use regex::{Captures, Regex, escape};
use regorus::Value;

use super::{Builtin, array, array_of, integer, text};
use crate::{bytes, evaluation};

const MAX_CACHED: usize = 512;

thread_local! {
    /// None for a pattern that is not valid.
    static COMPILED: RefCell<BTreeMap<Box<str>, Option<Arc<Regex>>>> = RefCell::default();
}

pub(super) fn find(name: &str) -> Option<Builtin> {
    Some(match name {
        "regex.match" | "re_match" => builtin!(|pattern, value| is_match(text(pattern)?, value)),
        "regex.is_valid" => builtin!(|pattern| Some(text(pattern).and_then(compile).is_some().into())),
        "regex.split" => builtin!(|pattern, value| split(text(pattern)?, text(value)?)),
        "regex.replace" => builtin!(|value, pattern, with| replace(text(value)?, text(pattern)?, text(with)?)),
        "regex.find_n" => builtin!(|pattern, value, most| {
            let regex = compile(text(pattern)?)?;
            Some(array_of(regex.find_iter(text(value)?).take(limit(most)?).map(|found| found.as_str())))
        }),
        "regex.find_all_string_submatch_n" => builtin!(|pattern, value, most| {
            let regex = compile(text(pattern)?)?;
            let groups = |found: Captures| array_of(found.iter().map(|group| group.map_or("", |it| it.as_str())));
            Some(array_of(regex.captures_iter(text(value)?).take(limit(most)?).map(groups)))
        }),
        "regex.template_match" => builtin!(|template, value, open, close| {
            is_match(&template_pattern(text(template)?, character(open)?, character(close)?)?, value)
        }),
        "glob.match" => builtin!(|glob, separators, value| matches_glob(text(glob)?, separators, value)),
        "glob.quote_meta" => builtin!(|value| {
            let quoted = text(value)?.chars().flat_map(|it| [r"*?\[]{}".contains(it).then_some('\\'), Some(it)]);
            Some(quoted.flatten().collect::<String>().into())
        }),
        _ => return None,
    })
}

fn compile(pattern: &str) -> Option<Arc<Regex>> {
    COMPILED.with_borrow_mut(|compiled| {
        if let Some(regex) = compiled.get(pattern) {
            return regex.clone();
        }
        if compiled.len() == MAX_CACHED {
            compiled.clear();
        }
        let regex = match reeve_re2::compile(pattern) {
            Err(reeve_re2::Error::Unsupported(what)) => return evaluation::unsupported(what),
            result => result.ok(),
        };
        compiled.entry(pattern.into()).or_insert(regex).clone()
    })
}

fn is_match(pattern: &str, value: &Value) -> Option<Value> {
    Some(compile(pattern)?.is_match(&bytes::lossy(text(value)?)).into())
}

/// A negative number is no limit.
fn limit(most: &Value) -> Option<usize> {
    Some(usize::try_from(integer(most)?).unwrap_or(usize::MAX))
}

fn character(value: &Value) -> Option<char> {
    text(value)?.parse().ok()
}

/// An empty match at either end gives no empty part there.
fn split(pattern: &str, value: &str) -> Option<Value> {
    let regex = compile(pattern)?;
    if value.is_empty() && !pattern.is_empty() {
        return Some(array_of([""]));
    }
    let (mut parts, mut start, mut last_match) = (Vec::new(), 0, 0);
    for found in regex.find_iter(value) {
        if found.end() > 0 {
            parts.push(&value[start..found.start()]);
        }
        (start, last_match) = (found.end(), found.start());
    }
    if last_match != value.len() {
        parts.push(&value[start..]);
    }
    Some(array_of(parts))
}

fn replace(value: &str, pattern: &str, replacement: &str) -> Option<Value> {
    Some(reeve_re2::replace_all(&*compile(pattern)?, value, replacement).into())
}

/// What is between the delimiters is a regular expression, and the rest is plain text.
fn template_pattern(template: &str, open: char, close: char) -> Option<String> {
    let (mut pattern, mut depth) = (String::from("^"), 0_u32);
    for next in template.chars() {
        if next == open {
            pattern.push(if depth == 0 { '(' } else { next });
            depth += 1;
        } else if next == close {
            depth = depth.checked_sub(1)?;
            pattern.push(if depth == 0 { ')' } else { next });
        } else {
            pattern += &if depth == 0 { literal(next) } else { next.into() };
        }
    }
    (depth == 0).then(|| pattern + "$")
}

fn matches_glob(glob: &str, separators: &Value, value: &Value) -> Option<Value> {
    let pattern = glob_pattern(glob, separators)?;
    // OPA lets the two ends overlap here, so `a/**/b` matches `a/b`.
    let ends = glob.split_once("**").or_else(|| glob.split_once('*').filter(|_| *separators == Value::Null));
    match ends.filter(|(start, end)| ![start, end].iter().any(|it| it.contains(['*', '?', '[', '{', '\\']))) {
        Some((start, end)) => text(value).map(|value| (value.starts_with(start) && value.ends_with(end)).into()),
        // A glob for one character reads the end of the text as U+FFFD.
        None if text(value)?.is_empty() && is_one_character(glob) => is_match(&pattern, &"\u{fffd}".into()),
        None => is_match(&pattern, value),
    }
}

fn is_one_character(glob: &str) -> bool {
    let mut rest = glob.chars();
    let is_first = match rest.next() {
        Some('[') => class(&mut rest).is_some(),
        first => first == Some('?'),
    };
    is_first && rest.next().is_none()
}

/// With no separators given the separator is a dot, and with null there is none.
fn glob_pattern(glob: &str, separators: &Value) -> Option<String> {
    let separators = match separators {
        Value::Null => String::new(),
        _ if array(separators)?.is_empty() => literal('.'),
        _ => array(separators)?.iter().map(|separator| character(separator).map(literal)).collect::<Option<_>>()?,
    };
    let one = if separators.is_empty() { ".".into() } else { format!("[^{separators}]") };
    let (mut pattern, mut depth) = (String::from("(?s)^"), 0);
    let mut rest = glob.chars();
    while let Some(next) = rest.next() {
        pattern += &match next {
            '*' if rest.as_str().starts_with('*') => rest.next().map(|_| "(?:.*)".into())?,
            '*' => format!("(?:{one}*)"),
            '?' => one.clone(),
            '[' => class(&mut rest)?,
            '{' => {
                depth += 1;
                "(?:".into()
            }
            '}' if depth > 0 => {
                depth -= 1;
                ")".into()
            }
            ',' if depth > 0 => "|".into(),
            '\\' => rest.next().map(literal).unwrap_or_default(),
            other => literal(other),
        };
    }
    Some(pattern + &")".repeat(depth) + "$")
}

/// Reads what follows `[`: one range, or a list of characters.
fn class(rest: &mut Chars) -> Option<String> {
    let negation = if rest.as_str().starts_with('!') { rest.next().map(|_| "^")? } else { "" };
    let mut ahead = rest.clone();
    if let (Some(low), Some('-')) = (ahead.next(), ahead.next()) {
        let high = ahead.next()?;
        *rest = ahead;
        return (rest.next()? == ']').then(|| format!("[{negation}{}-{}]", literal(low), literal(high)));
    }
    let mut members = String::new();
    loop {
        members += &match rest.next()? {
            ']' => return (!members.is_empty()).then(|| format!("[{negation}{members}]")),
            '\\' => literal(rest.next()?),
            member => literal(member),
        };
    }
}

fn literal(character: char) -> String {
    escape(character.encode_utf8(&mut [0; 4]))
}
