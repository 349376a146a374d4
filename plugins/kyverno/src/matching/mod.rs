//! `match` and `exclude`: which requests a rule or an exception is for.

mod filter;
mod kind;
mod roles;
mod selector;
mod subject;
mod users;

use reeve_sdk::{Fault, Field};
use serde_json::Value;

use self::filter::Filter;
pub(crate) use self::{
    kind::{KindPattern, POD_SUBRESOURCES, has_wildcard},
    roles::{CLUSTER_ROLE_BINDING, ROLE_BINDING, Roles, names_roles, names_whole_request},
    selector::LabelSelector,
    subject::Subject,
};
use crate::error::Result;

pub(crate) const OPERATIONS: [&str; 4] = ["CREATE", "UPDATE", "DELETE", "CONNECT"];

/// A rule's `match` and `exclude`.
pub(crate) struct Matcher {
    included: Filters,
    excluded: Filters,
    operations: Vec<&'static str>,
}

/// What is in doubt counts for a match, and never for letting a request off.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Match,
    Exclude,
    Exception,
}

pub(crate) struct Filters {
    side: Side,
    needs_all: bool,
    filters: Vec<Filter>,
}

impl Matcher {
    /// `possible` are the operations that a rule of its type can apply to.
    pub(crate) fn compile(rule: &Field, possible: &[&'static str]) -> Result<Self, Fault> {
        let included = Filters::compile(&rule.get("match"), Side::Match)?;
        let allows = |filter: &Filter, operation| filter.operations.is_empty() || filter.operations.contains(operation);
        let operations = possible.iter().filter(|&operation| included.hold(|filter| allows(filter, operation)));
        let operations = operations.copied().collect();
        let matcher = Self { included, excluded: Filters::compile(&rule.get("exclude"), Side::Exclude)?, operations };
        if matcher.kinds().next().is_none() {
            return Err(rule.get("match").invalid("must name at least one kind"));
        }
        Ok(matcher)
    }

    pub(crate) fn kinds(&self) -> impl Iterator<Item = &KindPattern> {
        self.included.filters.iter().flat_map(|filter| &filter.kinds)
    }

    pub(crate) fn operations(&self) -> &[&'static str] {
        &self.operations
    }

    pub(crate) fn needs_user(&self) -> bool {
        [&self.included, &self.excluded].iter().flat_map(|it| &it.filters).any(|filter| !filter.users.is_empty())
    }

    pub(crate) fn needs_roles(&self) -> bool {
        self.included.need_roles() || self.excluded.need_roles()
    }

    /// Rules most requests out, with no read and without parsing the object.
    pub(crate) fn may_match(&self, subject: &Subject) -> bool {
        // A filter that has no kinds is only for those that the others name.
        self.kinds().any(|kind| kind.matches(subject, Side::Match))
            && (!subject.has_request() || self.operations.contains(&subject.request.review.operation.as_str()))
            && self.included.hold(|filter| filter.may_match(subject, Side::Match))
    }

    /// `object` is the request's, as mutations have left it.
    pub(crate) fn matches(&self, subject: &Subject, object: &Value) -> Result<bool> {
        if !self.may_match(subject) {
            return Ok(false);
        }
        // A certain exclusion settles it, even where the match is in doubt.
        match self.included.matches(subject, object) {
            Ok(false) => Ok(false),
            included => Ok(!self.excluded.matches(subject, object)? && included?),
        }
    }
}

impl Filters {
    pub(crate) fn compile(field: &Field, side: Side) -> Result<Self, Fault> {
        field.expect_only(&[&["any", "all"][..], &filter::FIELDS].concat())?;
        let (any, all) = (field.get("any").items()?, field.get("all").items()?);
        if !any.is_empty() && !all.is_empty() {
            return Err(field.invalid("can't have both `any` and `all`"));
        }
        let needs_all = !all.is_empty();
        let mut items = if needs_all { all } else { any };
        items.iter().try_for_each(|item| item.expect_only(&filter::FIELDS))?;
        if items.is_empty() {
            items.push(field.clone());
        }
        let mut filters = Vec::new();
        for item in &items {
            match Filter::compile(item)? {
                filter if !filter.is_empty() => filters.push(filter),
                _ if side != Side::Exclude => return Err(item.invalid("must not be empty")),
                // An empty filter excludes nothing.
                _ if needs_all => return Ok(Self { side, needs_all: false, filters: Vec::new() }),
                _ => {}
            }
        }
        Ok(Self { side, needs_all, filters })
    }

    pub(crate) fn need_roles(&self) -> bool {
        self.filters.iter().any(|filter| filter.users.has_roles())
    }

    pub(crate) fn matches(&self, subject: &Subject, object: &Value) -> Result<bool> {
        let matches = |filter: &Filter| filter.matches(subject, object, self.side);
        if self.needs_all {
            Ok(!any(&self.filters, |filter| Ok(!matches(filter)?))?)
        } else {
            any(&self.filters, matches)
        }
    }

    fn hold(&self, test: impl Fn(&Filter) -> bool) -> bool {
        if self.needs_all { self.filters.iter().all(test) } else { self.filters.iter().any(test) }
    }
}

/// One item that passes outweighs the errors of the others.
fn any<T>(items: &[T], test: impl Fn(&T) -> Result<bool>) -> Result<bool> {
    let mut answer = Ok(false);
    for item in items {
        match test(item) {
            Ok(true) => return Ok(true),
            other => answer = answer.and(other),
        }
    }
    answer
}

pub(crate) fn owned_strings(field: &Field) -> Result<Vec<String>, Fault> {
    Ok(field.strings()?.into_iter().map(String::from).collect())
}
