//! An API call's `urlPath`. Its structure is fixed when the policy loads, so a variable can only fill in a name.

use std::borrow::Cow;

use reeve_sdk::{Fault, Field};

use super::selection::Selection;
use crate::{
    error::{Error, Result, unsupported},
    variables::{Scope, Text},
};

#[derive(Debug)]
pub(super) struct ApiPath {
    pub group: String,
    pub plural: String,
    pub version: Text,
    namespace: Option<Text>,
    /// None for a list.
    name: Option<Text>,
    pub selection: Selection,
}

impl ApiPath {
    pub(super) fn compile(field: &Field) -> Result<Self, Fault> {
        field.required_text()?;
        let (path, query) = Text::compile(field)?.split_once('?');
        let mut segments = path.split('/').filter(|segment| segment.as_constant() != Some(""));
        let no_objects = || unsupported(field, "a path that names no kind of object");
        let constant = |segment: Option<Text>| match segment.ok_or_else(no_objects)?.as_constant() {
            Some(text) => Ok(text.to_ascii_lowercase()),
            // Nobody could tell which kinds to watch, or which rights the policy needs.
            None => Err(unsupported(field, "a path whose group or resource comes from a variable")),
        };
        let group = match constant(segments.next())?.as_str() {
            "api" => String::new(),
            "apis" => constant(segments.next())?,
            _ => return Err(no_objects()),
        };
        let version = segments.next().ok_or_else(no_objects)?;
        let mut plural = constant(segments.next())?;
        let (mut namespace, mut name) = (None, segments.next());
        let mut after_name = segments.next();
        if plural == "namespaces" && after_name.as_ref().is_some_and(|next| next.as_constant() != Some("status")) {
            plural = constant(after_name)?;
            namespace = std::mem::replace(&mut name, segments.next());
            after_name = segments.next();
        }
        if after_name.is_some_and(|subresource| subresource.as_constant() != Some("status"))
            || segments.next().is_some()
        {
            return Err(unsupported(field, "a subresource other than status"));
        }
        Ok(Self { group, plural, version, namespace, name, selection: Selection::compile(query, field)? })
    }

    /// Empty if the path has none.
    pub(super) fn namespace<'a>(&'a self, scope: &'a Scope) -> Result<Cow<'a, str>> {
        self.namespace.as_ref().map_or(Ok("".into()), |namespace| segment(namespace, scope))
    }

    pub(super) fn name<'a>(&'a self, scope: &'a Scope) -> Result<Option<Cow<'a, str>>> {
        self.name.as_ref().map(|name| segment(name, scope)).transpose()
    }
}

/// An empty name would turn a get into a list, and an empty namespace would list the whole cluster.
fn segment<'a>(text: &'a Text, scope: &'a Scope) -> Result<Cow<'a, str>> {
    let segment = text.render(scope)?;
    if matches!(&*segment, "" | "." | "..") || segment.contains(['/', '%']) {
        return Err(Error::invalid("a name in urlPath must not be empty, . or .., nor have a / or a %"));
    }
    Ok(segment)
}
