//! Which namespaces a ClusterSecret matches.

use fancy_regex::{Assertion, Expr, Regex, RegexBuilder};
use reeve_sdk::{Entry, Fault, Field, Items, Packed, ReadError, Selector, prelude::*};

use crate::{
    cluster_secret::{ClusterSecret, EVERYTHING},
    data::unreadable,
    restrictions::Restriction,
};

pub(crate) const SELECTOR: &str = "reeve.dev/namespace-selector";
/// The pattern that matches every namespace.
pub(crate) const EVERY_NAMESPACE: &str = ".*";

/// A namespace is in the index under the empty prefix, and under those that end at this many of its first dashes.
/// Thousands of namespaces share a prefix such as `team-`, and the index gives them far faster than a list does.
const DASHES_INDEXED: usize = 2;

const MAX_NAME_BYTES: usize = 63;
/// A name is short, so a reasonable pattern needs far fewer steps.
const MAX_BACKTRACKING: usize = 20_000;
const MAX_COMPILED_BYTES: usize = 1 << 20;

/// It borrows its name, since a new namespace waits while its ClusterSecret looks through all the others.
pub(crate) struct Namespace<'a> {
    pub name: &'a str,
    pub terminating: bool,
}

impl<'a> Namespace<'a> {
    fn of(metadata: &'a Metadata) -> Self {
        Self { name: &metadata.name, terminating: metadata.is_deleting() }
    }

    fn pack(&self) -> Packed {
        Packed::from_iter([self.name, if self.terminating { "terminating" } else { "" }])
    }

    fn unpack(packed: &'a [u8]) -> Self {
        let mut fields = Items::new(packed);
        Self { name: fields.text(), terminating: !fields.field().is_empty() }
    }
}

pub(crate) fn observe(object: &Object) -> Result<Observation> {
    let metadata = Metadata::of(object)?;
    let namespace = Namespace::of(&metadata);
    let entry = |prefix| Entry { key: key(prefix), value: namespace.pack().into() };
    Ok(Observation { entries: indexed_prefixes(namespace.name).map(entry).collect(), ..Observation::default() })
}

/// The index key of the namespaces whose names begin so.
fn key(prefix: &str) -> String {
    format!("namespaces/{prefix}")
}

fn indexed_prefixes(name: &str) -> impl Iterator<Item = &str> {
    let to_dashes = name.match_indices('-').take(DASHES_INDEXED).map(|(dash, _)| &name[..=dash]);
    std::iter::once("").chain(to_dashes)
}

pub(crate) struct Targets {
    /// Every namespace if none.
    include: Option<Vec<Pattern>>,
    exclude: Vec<Pattern>,
    selector: String,
}

impl Targets {
    pub(crate) fn new(parent: &ClusterSecret) -> Result<Self, Fault> {
        let include = match &parent.match_namespace {
            Some(Value::Null) => return Err(Restriction::MatchNamespace.fault()),
            list => list.as_ref().map(|list| patterns("matchNamespace", list)).transpose()?,
        };
        let exclude =
            parent.avoid_namespaces.as_ref().map_or(Ok(Vec::new()), |list| patterns("avoidNamespaces", list))?;
        let selector = match parent.metadata.annotation(SELECTOR).map(str::trim) {
            Some("") => return Err(Restriction::NamespaceSelector.fault()),
            None | Some(EVERYTHING) => String::new(),
            Some(selector) => selector.to_owned(),
        };
        // A template with an unset value can leave `env!=prod-`, which would exclude no namespace.
        let validated = selector.parse::<Selector>().and_then(|parsed| parsed.validate());
        validated.map_err(|error| Fault::invalid(SELECTOR, error))?;
        Ok(Self { include, exclude, selector })
    }

    /// Calls `found` with each, in the order of their names. It reads only the namespaces that might match, so that a
    /// change to another wakes nothing.
    pub(crate) fn find(&self, cx: &Context, mut found: impl FnMut(Namespace)) -> Result<(), Fault> {
        let mut consider = |namespace: Namespace| {
            if self.include.as_ref().map_or(Ok(true), |include| any_matches(include, namespace.name))?
                && !any_matches(&self.exclude, namespace.name)?
            {
                found(namespace);
            }
            Ok::<_, Fault>(())
        };
        let fault = |error: ReadError| unreadable("namespaces", &error);
        for name_prefix in self.starts() {
            if self.selector.is_empty() && indexed_prefixes(&name_prefix).any(|prefix| prefix == name_prefix) {
                let entries = cx.lookup_packed(&Packed::from_iter([key(&name_prefix)])).map_err(fault)?;
                entries.items().list().map(Namespace::unpack).try_for_each(&mut consider)?;
            } else {
                let filter = Filter { name_prefix, labels: self.selector.clone(), ..Filter::default() };
                let listed = cx.list_metadata(&Kind::NAMESPACE, &filter).map_err(fault)?;
                listed.iter().map(Namespace::of).try_for_each(&mut consider)?;
            }
        }
        Ok(())
    }

    /// The ranges of the names that might match, in order and apart.
    fn starts(&self) -> Vec<String> {
        let starts = |include: &[Pattern]| include.iter().map(|pattern| pattern.start.clone()).collect();
        let mut starts: Vec<_> = self.include.as_deref().map_or_else(|| vec![String::new()], starts);
        starts.sort();
        starts.dedup_by(|longer, shorter| longer.starts_with(&**shorter));
        starts
    }
}

struct Pattern {
    field: String,
    text: String,
    /// How every name that it matches begins.
    start: String,
    /// Most patterns ask for nothing but that start, and need none.
    regex: Option<Regex>,
}

fn patterns(field: &str, list: &Value) -> Result<Vec<Pattern>, Fault> {
    let pattern = |(position, text): (usize, &str)| {
        let field = format!("{field}[{position}]");
        let regex = (!is_only_a_start(text)).then(|| compile(text)).transpose().map_err(|error| {
            let unglobbed = text.replace(".*", "*").replace('*', ".*");
            let hint =
                if compile(&unglobbed).is_ok() { format!("; did you mean `{unglobbed}`?") } else { String::new() };
            Fault::invalid(&field, format!("`{text}` is not a regular expression ({error}){hint}"))
        })?;
        if Expr::parse_tree(text).is_ok_and(|tree| matches_empty_prefix(&tree.expr)) {
            let cause = format!("{text:?} asks for no letter, so every name would match; write `.*` if that is meant");
            return Err(Fault::invalid(&field, cause));
        }
        Ok(Pattern { field, text: text.to_owned(), start: start_of(text), regex })
    };
    Field::new(field, list).strings()?.into_iter().enumerate().map(pattern).collect()
}

/// A pattern is anchored at the start only, so one that can match an empty prefix matches every name. That is
/// what a template leaves of an unset value, as in `^` or `shop|`, and what becomes of the glob `a*`.
fn matches_empty_prefix(pattern: &Expr) -> bool {
    match pattern {
        Expr::Empty | Expr::Assertion(Assertion::StartText) => true,
        Expr::Concat(parts) => parts.iter().all(matches_empty_prefix),
        Expr::Alt(choices) => choices.iter().any(matches_empty_prefix),
        Expr::Group(inner) => matches_empty_prefix(inner),
        Expr::Repeat { child, lo: 0, .. } => matches!(**child, Expr::Literal { .. }),
        _ => false,
    }
}

/// As are `team-`, `^team-` and `team-.*`.
fn is_only_a_start(text: &str) -> bool {
    let text = text.strip_prefix('^').unwrap_or(text);
    let letters = text.strip_suffix(".*").unwrap_or(text);
    letters.len() <= MAX_NAME_BYTES && letters.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-')
}

/// The letters with which a pattern opens, up to the first that is optional, repeated or of either case.
fn start_of(text: &str) -> String {
    let parts = match Expr::parse_tree(text).map(|tree| tree.expr) {
        Ok(Expr::Concat(parts)) => parts,
        other => Vec::from_iter(other),
    };
    let letters = parts.iter().map_while(|part| match part {
        Expr::Assertion(Assertion::StartText) => Some(""),
        Expr::Literal { val, casei: false } => Some(val.as_str()),
        _ => None,
    });
    letters.flat_map(str::chars).take(MAX_NAME_BYTES).collect()
}

/// Anchored at the start only, as Python's `re.match` is.
fn compile(text: &str) -> Result<Regex, fancy_regex::Error> {
    // Parse it alone first, since the wrapping would make `a)(b` valid.
    Expr::parse_tree(text)?;
    RegexBuilder::new(&format!(r"\A(?:{text})"))
        .backtrack_limit(MAX_BACKTRACKING)
        .delegate_size_limit(MAX_COMPILED_BYTES)
        .build()
}

fn any_matches(patterns: &[Pattern], name: &str) -> Result<bool, Fault> {
    for Pattern { field, text, start, regex } in patterns {
        let matched = regex.as_ref().map_or(Ok(name.starts_with(start)), |regex| regex.is_match(name));
        if matched
            .map_err(|_| Fault::invalid(field, format!("`{text}` takes too many steps on `{name}`; simplify it")))?
        {
            return Ok(true);
        }
    }
    Ok(false)
}
