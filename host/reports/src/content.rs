//! What one report says, before it is split and turned into JSON.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use reeve_core::Name;
use reeve_formats::Escaped;
use reeve_sources::ResourceType;

const MAX_MESSAGE_BYTES: usize = 1024;
const MAX_NAME_BYTES: usize = 320;
const ELLIPSIS: char = '…';

/// The values of a result's `result`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Outcome {
    Pass,
    Fail,
    Warn,
    #[default]
    Error,
    Skip,
}

impl Outcome {
    pub(crate) const ALL: [Self; 5] = [Self::Pass, Self::Fail, Self::Warn, Self::Error, Self::Skip];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Warn => "warn",
            Self::Error => "error",
            Self::Skip => "skip",
        }
    }
}

/// What one rule of a policy says of an object. Objects of which it says the same share one entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Entry {
    /// Empty for an error of the audit itself.
    pub plugin: String,
    /// Empty for the plugin itself.
    pub policy: String,
    pub rule: String,
    pub outcome: Outcome,
    pub message: String,
    pub mode: String,
    pub exemption: String,
    pub severity: String,
    pub category: String,
}

impl Entry {
    /// Says that something could not be audited, so that it does not look clean.
    pub(crate) fn of_gap(message: &str) -> Self {
        Self { message: message.into(), ..Self::default() }.bounded()
    }

    pub(crate) fn check(&self) -> (&str, &str, &str) {
        (&self.plugin, &self.policy, &self.rule)
    }

    /// Escapes and cuts the texts that come from plugins, since people read reports in terminals.
    pub(crate) fn bounded(mut self) -> Self {
        for name in [&mut self.policy, &mut self.rule, &mut self.category] {
            bound(name, MAX_NAME_BYTES);
        }
        bound(&mut self.message, MAX_MESSAGE_BYTES);
        self
    }
}

fn bound(text: &mut String, max_bytes: usize) {
    if text.len() <= max_bytes && !text.contains(char::is_control) {
        return;
    }
    let mut escaped = Escaped(&text[..text.floor_char_boundary(2 * max_bytes)]).to_string();
    if escaped.len() > max_bytes {
        escaped.truncate(escaped.floor_char_boundary(max_bytes - ELLIPSIS.len_utf8()));
        escaped.push(ELLIPSIS);
    }
    escaped.shrink_to_fit();
    *text = escaped;
}

/// An object that a report names.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Subject {
    pub resource: Arc<ResourceType>,
    pub name: Name,
    pub uid: Box<str>,
}

impl Subject {
    pub(crate) fn key(&self) -> (&str, &str, &str, &str) {
        (self.name.namespace(), &self.resource.kind, &self.resource.group, self.name.name())
    }
}

/// One result of a report.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Listed {
    /// None if it is about a whole kind.
    pub subject: Option<Arc<Subject>>,
    pub entry: Arc<Entry>,
    /// The kind of the object that has it, if that is not the subject but something that the subject controls.
    pub found_in: Option<Arc<ResourceType>>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Content {
    pub passed: usize,
    /// By subject, so that every replica gives them in the same order.
    pub results: Vec<Listed>,
    /// For each exemption, the number of subjects that rely on it.
    pub reliance: BTreeMap<Arc<str>, usize>,
}

impl Content {
    pub(crate) fn new(passed: usize, mut results: Vec<Listed>) -> Self {
        fn subject(result: &Listed) -> Option<(&str, &str, &str, &str)> {
            result.subject.as_deref().map(Subject::key)
        }
        results.sort_by(|a, b| (subject(a), &a.entry).cmp(&(subject(b), &b.entry)));
        let exempted = results.iter().filter(|result| !result.entry.exemption.is_empty());
        let mut reliance = BTreeMap::new();
        for (exemption, _) in BTreeSet::from_iter(exempted.map(|result| (&*result.entry.exemption, subject(result)))) {
            *reliance.entry(exemption.into()).or_default() += 1;
        }
        Self { passed, results, reliance }
    }

    /// Adds an error for each thing that could not be audited.
    pub(crate) fn with_gaps(mut self, gaps: &[String]) -> Self {
        if gaps.is_empty() {
            return self;
        }
        self.results.extend(gaps.iter().map(|gap| Listed {
            subject: None,
            entry: Entry::of_gap(gap).into(),
            found_in: None,
        }));
        Self::new(self.passed, self.results)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.passed == 0 && self.results.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugins_text_can_neither_steer_a_terminal_nor_grow_without_bound() {
        let entry = Entry { rule: "a\nb".into(), message: "\u{1b}[2J é".into(), ..Entry::default() }.bounded();
        assert_eq!((&*entry.rule, &*entry.message), (r"a\nb", r"\u{1b}[2J é"));

        for filler in ["é", "\0", "x"] {
            let long = filler.repeat(100_000);
            let entry = Entry { policy: long.clone(), message: long, ..Entry::default() }.bounded();
            assert!((MAX_MESSAGE_BYTES - 4..=MAX_MESSAGE_BYTES).contains(&entry.message.len()), "{filler:?}");
            assert!(entry.policy.len() <= MAX_NAME_BYTES && entry.message.ends_with(ELLIPSIS), "{filler:?}");
        }
    }
}
