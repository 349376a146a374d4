//! What an `AssignImage` does to an image's name.

use reeve_sdk::{Fault, Field};
use regex::Regex;

/// Each part that is set replaces the image's own.
pub(super) struct ImageParts {
    domain: Option<String>,
    path: Option<String>,
    /// With its `:` or `@`.
    tag: Option<String>,
}

impl ImageParts {
    /// No part may look like another, or each pass of the mutator would change the image again.
    pub(super) fn parse(parameters: &Field) -> Result<Self, Fault> {
        let part = |name, pattern: &str, example| {
            let field = parameters.get(name);
            let pattern = Regex::new(&format!("(?-u)^(?:{pattern})$")).map_err(|error| field.invalid(error))?;
            match field.text()? {
                Some(text) if !pattern.is_match(text) => Err(field.invalid(format_args!("must be like {example}"))),
                text => Ok(text.map(str::to_owned)),
            }
        };
        let parts = Self {
            domain: part("assignDomain", r"(localhost|\w[\w-]*\.[\w.-]*\w)(:\d+)?", "registry.example:5000")?,
            path: part("assignPath", r"[a-z0-9]+(([._/]|__|-+)[a-z0-9]+)*", "team/app")?,
            tag: part("assignTag", r":\w[\w.-]{0,127}|@[[:alpha:]][\w+.-]*:[[:xdigit:]]{32,}", ":1.0 or @sha256:HEX")?,
        };
        match (&parts.domain, &parts.path, &parts.tag) {
            (None, None, None) => Err(parameters.invalid("must have assignDomain, assignPath or assignTag")),
            (None, Some(path), _) if split_domain(path).0.is_some() => {
                Err(parameters.get("assignPath").invalid("starts with a domain, which belongs in assignDomain"))
            }
            _ => Ok(parts),
        }
    }

    pub(super) fn assign_to(&self, image: &str) -> String {
        let (domain, rest) = split_domain(image);
        let (path, tag) = rest.split_at(rest.find([':', '@']).unwrap_or(rest.len()));
        let domain = self.domain.as_deref().or(domain).map(|domain| format!("{domain}/")).unwrap_or_default();
        [&domain, self.path.as_deref().unwrap_or(path), self.tag.as_deref().unwrap_or(tag)].concat()
    }
}

fn split_domain(image: &str) -> (Option<&str>, &str) {
    match image.split_once('/') {
        Some((first, rest)) if first.contains(['.', ':']) || first == "localhost" => (Some(first), rest),
        _ => (None, image),
    }
}
