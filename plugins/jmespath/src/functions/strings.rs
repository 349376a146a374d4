//! Text.

use std::{net::IpAddr, sync::Arc};

use regex::{NoExpand, Regex};
use serde_json::Value;
use wildmatch::WildMatch;

use super::{Arguments, Entry};
use crate::{
    Error, ImageInfo, Result,
    data::{Data, owned},
};

pub(super) const FUNCTIONS: &[Entry] = &[
    ("compare", 2, |call| owned(call.text(0)?.cmp(call.text(1)?) as i8)),
    ("ends_with", 2, |call| owned(call.text(0)?.ends_with(call.text(1)?))),
    ("equal_fold", 2, |call| owned(lower(&upper(call.text(0)?)) == lower(&upper(call.text(1)?)))),
    ("image_normalize", 1, |call| owned(ImageInfo::parse(call.text(0)?).map_err(Error::invalid)?.reference)),
    ("is_external_url", 1, |call| owned(is_external(call.text(0)?)?)),
    ("join", 2, join),
    ("path_canonicalize", 1, |call| owned(clean_path(call.text(0)?))),
    ("pattern_match", 2, |call| owned(WildMatch::new(call.text(0)?).matches(&call.scalar(1)?))),
    ("regex_match", 2, |call| owned(regex(call)?.is_match(&call.scalar(1)?))),
    ("regex_replace_all", 3, |call| owned(reeve_re2::replace_all(&*regex(call)?, &call.scalar(1)?, &call.scalar(2)?))),
    ("regex_replace_all_literal", 3, |call| {
        owned(regex(call)?.replace_all(&call.scalar(1)?, NoExpand(&call.scalar(2)?)))
    }),
    ("replace", 4, replace),
    ("replace_all", 3, |call| owned(call.text(0)?.replace(call.text(1)?, call.text(2)?))),
    ("split", 2, |call| owned(split(call.text(0)?, call.text(1)?))),
    ("starts_with", 2, |call| owned(call.text(0)?.starts_with(call.text(1)?))),
    ("to_lower", 1, |call| owned(lower(call.text(0)?))),
    ("to_upper", 1, |call| owned(upper(call.text(0)?))),
    ("trim", 2, |call| owned(call.text(0)?.trim_matches(&call.text(1)?.chars().collect::<Vec<_>>()[..]))),
    ("trim_prefix", 2, |call| owned(call.text(0)?.strip_prefix(call.text(1)?).unwrap_or(call.text(0)?))),
    ("truncate", 2, |call| owned(call.text(0)?.chars().take(call.number(1)? as usize).collect::<String>())),
];

fn regex(call: &Arguments) -> Result<Arc<Regex>> {
    Ok(reeve_re2::compile(call.text(0)?)?)
}

/// Go changes each character into one other, so `ß` stays.
fn upper(text: &str) -> String {
    let single = |character: char| Some(character.to_uppercase()).filter(|upper| upper.len() == 1)?.next();
    text.chars().map(|character| single(character).unwrap_or(character)).collect()
}

fn lower(text: &str) -> String {
    text.chars().filter_map(|character| character.to_lowercase().next()).collect()
}

fn join<'a>(call: &Arguments<'_, 'a>) -> Result<Data<'a>> {
    let items = call.list(1)?;
    let texts: Option<Vec<_>> = items.iter().map(Data::as_str).collect();
    owned(texts.ok_or_else(|| Error::invalid("each item must be a string"))?.join(call.text(0)?))
}

fn replace<'a>(call: &Arguments<'_, 'a>) -> Result<Data<'a>> {
    let times = call.number(3)?.trunc();
    let times = if times < 0.0 { usize::MAX } else { times as usize };
    owned(call.text(0)?.replacen(call.text(1)?, call.text(2)?, times))
}

fn split(text: &str, separator: &str) -> Value {
    if separator.is_empty() { text.chars().map(String::from).collect() } else { text.split(separator).collect() }
}

fn clean_path(path: &str) -> String {
    let root = if path.starts_with('/') { "/" } else { "" };
    let mut kept = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." if kept.last().is_some_and(|last| *last != "..") => drop(kept.pop()),
            ".." if root == "/" => {}
            _ => kept.push(segment),
        }
    }
    if kept.is_empty() && root.is_empty() && !path.is_empty() {
        ".".into()
    } else {
        format!("{root}{}", kept.join("/"))
    }
}

fn is_external(url: &str) -> Result<bool> {
    let (_, rest) = url.split_once("//").ok_or_else(|| Error::invalid("the URL has no host"))?;
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let host = authority.rsplit('@').next().unwrap_or_default();
    let host = host.strip_prefix('[').map_or(host.split(':').next(), |host| host.split(']').next());
    match host.unwrap_or_default().parse::<IpAddr>().map(|address| address.to_canonical()) {
        Ok(IpAddr::V4(address)) => Ok(!address.is_loopback() && !address.is_private()),
        Ok(IpAddr::V6(address)) => Ok(!address.is_loopback() && !address.is_unique_local()),
        Err(_) if host == Some("localhost") => Ok(false),
        Err(_) => Err(Error::Unsupported("is_external_url of a host's name, which needs DNS,")),
    }
}
