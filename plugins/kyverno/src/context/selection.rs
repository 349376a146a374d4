//! The query of an API call's path, which chooses among the objects of a list.

use percent_encoding::percent_decode_str;
use reeve_sdk::{Fault, Field, ValueExt};
use serde_json::Value;

use crate::{
    error::{Error, Result, unsupported},
    variables::{Part, Scope, Text, as_text},
};

#[derive(Debug, Default)]
pub(super) struct Selection {
    labels: Text,
    fields: Text,
    limit: Text,
}

impl Selection {
    pub(super) fn compile(query: Option<Text>, field: &Field) -> Result<Self, Fault> {
        let mut selection = Self::default();
        for parameter in query.into_iter().flat_map(|query| query.split('&')) {
            let (name, value) = parameter.split_once('=');
            let value = value.unwrap_or_default();
            match name.as_constant() {
                Some("labelSelector") => selection.labels = value,
                Some("fieldSelector") => selection.fields = value,
                Some("limit") => selection.limit = value,
                Some("" | "pretty" | "resourceVersion" | "resourceVersionMatch" | "timeout" | "timeoutSeconds") => {}
                name => return Err(unsupported(field, format_args!("the parameter {}", name.unwrap_or("{{ }}")))),
            }
        }
        Ok(selection)
    }

    pub(super) fn labels(&self, scope: &Scope) -> Result<String> {
        render(&self.labels, scope)
    }

    /// Those of the field selector.
    pub(super) fn words(&self) -> impl Iterator<Item = &str> {
        self.fields.words()
    }

    /// Applies the field selector and the limit, and says how many objects were beyond the limit.
    pub(super) fn narrow(&self, objects: &mut Vec<Value>, scope: &Scope) -> Result<usize> {
        for requirement in render(&self.fields, scope)?.split(',').filter(|requirement| !requirement.is_empty()) {
            let (path, wanted) =
                requirement.split_once('=').ok_or_else(|| Error::invalid("a fieldSelector has no ="))?;
            let (path, is_equal) = path.strip_suffix('!').map_or((path, true), |path| (path, false));
            let wanted = wanted.strip_prefix('=').unwrap_or(wanted);
            objects.retain(|object| has(object.at(path.trim()), wanted) == is_equal);
        }
        let limit = match render(&self.limit, scope)?.as_str() {
            "" | "0" => usize::MAX,
            digits => digits.parse().map_err(|_| Error::invalid("a limit must be a whole number"))?,
        };
        let remaining = objects.len().saturating_sub(limit);
        objects.truncate(limit);
        Ok(remaining)
    }
}

/// An object leaves out a field that is empty, false or zero.
fn has(field: &Value, wanted: &str) -> bool {
    if field.is_null() { matches!(wanted, "" | "false" | "0") } else { as_text(field) == wanted }
}

/// A variable is either the whole selector, or one key or value within it.
fn render(selector: &Text, scope: &Scope) -> Result<String> {
    let mut rendered = String::new();
    for part in selector.parts() {
        match part {
            Part::Literal(text) => rendered += &percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy(),
            Part::Variable(variable) => {
                let value = variable.evaluate(scope)?;
                let text = as_text(&value);
                let may_have_syntax = selector.parts().len() == 1 || variable.is_configuration(scope);
                if !may_have_syntax && text.contains([',', '=', '!', '(', ')', '<', '>', '\\', ' ']) {
                    return Err(Error::invalid("a variable within a selector must be one key or one value"));
                }
                rendered += &text;
            }
        }
    }
    Ok(rendered)
}
