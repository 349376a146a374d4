//! Which namespaces a ClusterSecret matches.

use std::collections::BTreeMap;

use fancy_regex::{Expr, Regex, RegexBuilder};
use reeve_sdk::{Selector, prelude::*};

use crate::cluster_secret::{ClusterSecret, Fault, is_namespace, strings};

const SELECTOR: &str = "reeve.dev/namespace-selector";
/// A misspelt selector would otherwise give the data to every namespace.
const LIKE_SELECTOR: [&str; 2] = ["reeve.dev/namespace", "reeve.dev/selector"];

/// Namespaces are filed twice, so that a relabelling wakes only the ClusterSecrets that have a selector.
const NAMES: &str = "namespaces";
const NAMES_AND_LABELS: &str = "namespaces/labels";

/// A name has 63 characters at most, so a sound pattern needs far fewer steps.
const MAX_BACKTRACKING: usize = 20_000;
const MAX_COMPILED_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) struct Namespace {
    pub name: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub terminating: bool,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<String, String>,
}

pub(crate) fn observe(object: &Object) -> Result<Observation> {
    let metadata = Metadata::of(object)?;
    let bare = Namespace { terminating: metadata.is_deleting(), name: metadata.name, labels: BTreeMap::new() };
    Ok(Observation::default()
        .entry(NAMES, &bare)?
        .entry(NAMES_AND_LABELS, &Namespace { labels: metadata.labels, ..bare })?)
}

pub(crate) struct Targets {
    /// Every namespace if none.
    include: Option<Vec<Pattern>>,
    exclude: Vec<Pattern>,
    selector: Selector,
}

impl Targets {
    pub(crate) fn new(parent: &ClusterSecret) -> Result<Self, Fault> {
        let is_misspelt = |key: &&String| *key != SELECTOR && LIKE_SELECTOR.iter().any(|start| key.starts_with(start));
        if let Some(key) = parent.metadata.annotations.keys().find(is_misspelt) {
            return Err(Fault::invalid(key, format!("is not a known annotation; did you mean `{SELECTOR}`?")));
        }
        let selector = parent.metadata.annotation(SELECTOR).unwrap_or_default().parse::<Selector>();
        Ok(Self {
            include: patterns("matchNamespace", &parent.match_namespace)?,
            exclude: patterns("avoidNamespaces", &parent.avoid_namespaces)?.unwrap_or_default(),
            selector: selector.map_err(|error| Fault::invalid(SELECTOR, error.to_string()))?,
        })
    }

    /// In the order of their names.
    pub(crate) fn find(&self, cx: &Context) -> Result<Vec<Namespace>, Fault> {
        let key = if self.selector.is_empty() { NAMES } else { NAMES_AND_LABELS };
        let mut found = Vec::new();
        for namespace in cx.lookup::<Namespace>(key).map_err(|error| Fault::unreadable("namespaces", &error))? {
            if self.selector.matches(&namespace.labels)
                && self.include.as_ref().map_or(Ok(true), |include| any_matches(include, &namespace.name))?
                && !any_matches(&self.exclude, &namespace.name)?
            {
                found.push(namespace);
            }
        }
        Ok(found)
    }
}

struct Pattern {
    field: String,
    text: String,
    /// Most patterns are plain names, and need none.
    regex: Option<Regex>,
}

fn patterns(field: &str, list: &Value) -> Result<Option<Vec<Pattern>>, Fault> {
    let pattern = |(position, text): (usize, &str)| {
        let field = format!("{field}[{position}]");
        let regex = (!is_namespace(text)).then(|| compile(text)).transpose().map_err(|error| {
            let unglobbed = text.replace(".*", "*").replace('*', ".*");
            let hint =
                if compile(&unglobbed).is_ok() { format!("; did you mean `{unglobbed}`?") } else { String::new() };
            Fault::invalid(&field, format!("`{text}` is not a regular expression ({error}){hint}"))
        })?;
        Ok(Pattern { field, text: text.to_owned(), regex })
    };
    strings(field, list)?.map(|texts| texts.into_iter().enumerate().map(pattern).collect()).transpose()
}

/// Anchored at the start only, as Python's `re.match` is.
fn compile(text: &str) -> Result<Regex, fancy_regex::Error> {
    // Alone first, or the wrapping would mend `a)(b`.
    Expr::parse_tree(text)?;
    RegexBuilder::new(&format!(r"\A(?:{text})"))
        .backtrack_limit(MAX_BACKTRACKING)
        .delegate_size_limit(MAX_COMPILED_BYTES)
        .build()
}

fn any_matches(patterns: &[Pattern], name: &str) -> Result<bool, Fault> {
    for Pattern { field, text, regex } in patterns {
        let matched = regex.as_ref().map_or(Ok(name.starts_with(text)), |regex| regex.is_match(name));
        if matched
            .map_err(|_| Fault::invalid(field, format!("`{text}` takes too many steps on `{name}`; simplify it")))?
        {
            return Ok(true);
        }
    }
    Ok(false)
}
