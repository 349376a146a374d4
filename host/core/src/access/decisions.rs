//! Which decisions a plugin is asked for, and whether it may allow.

use std::fmt::Display;

use reeve_contract::{API, Admits, Authorizes, Description, Extended, Fields, KUBERNETES, Kind, Review, Serves};

use super::{Grant, RightsError};

pub(super) const DOMAINS: [&str; 2] = [KUBERNETES, API];
const OPERATIONS: [&str; 4] = ["CREATE", "UPDATE", "DELETE", "CONNECT"];
/// Each becomes a rule of the webhook configuration, which every write to the cluster is matched against.
const MAX_RESOURCES: usize = 256;

/// What a request is for, as admission rules name it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub plural: String,
}

impl Resource {
    /// Whether the rule names a review of this resource. A Namespace is in no namespace.
    pub fn is_reviewed_by(&self, rule: &Admits, review: &Review) -> bool {
        let namespace = if review.target.kind == Kind::NAMESPACE { "" } else { &review.target.namespace };
        self.is_named_by(rule, &review.operation, &review.subresource) && rule.includes_namespace(namespace)
    }

    pub fn is_named_by(&self, rule: &Admits, operation: &str, subresource: &str) -> bool {
        let fits = |pattern: &str, word: &str| pattern == "*" || pattern == word;
        let mut resources = rule.resources.iter().map(|pattern| pattern.split_once('/').unwrap_or((pattern, "")));
        rule.operations.iter().any(|named| named == operation)
            && fits(&rule.group, &self.group)
            && fits(&rule.version, &self.version)
            && resources.any(|(plural, sub)| fits(plural, &self.plural) && fits(sub, subresource))
    }
}

/// What the description declares, in the domains that the grant leaves it.
#[derive(Clone, Debug, PartialEq)]
pub struct DecisionRights {
    authorizes: Vec<Authorizes>,
    admits: Vec<Admits>,
    admit_fields: Vec<(Kind, Fields)>,
    serves: Serves,
    /// Its `extend` hook may add rules for Kubernetes.
    pub(super) is_extensible: bool,
}

impl DecisionRights {
    pub(super) fn new(description: &Description, grant: &Grant) -> Self {
        let is_granted = |domain: &str| grant.domains.as_ref().is_none_or(|all| all.iter().any(|one| one == domain));
        Self {
            authorizes: description.authorizes.iter().filter(|one| is_granted(&one.domain)).cloned().collect(),
            admits: description.admits.iter().filter(|one| is_granted(&one.domain)).cloned().collect(),
            admit_fields: admit_fields(description).unwrap_or_default(),
            serves: if is_granted(API) { description.api.clone() } else { Serves::default() },
            is_extensible: description.extends.contains(&Extended::Admits) && is_granted(KUBERNETES),
        }
    }

    pub(super) fn with_admits(&self, more: impl Iterator<Item = Admits>) -> Self {
        let more = more.filter(|rule| self.is_extensible && !self.admits.contains(rule));
        Self { admits: self.admits.iter().cloned().chain(more).collect(), ..self.clone() }
    }

    /// The domains in which it asks to allow.
    pub(super) fn allowing(&self) -> impl Iterator<Item = &String> {
        self.authorizes.iter().filter(|one| one.allows).map(|one| &one.domain)
    }

    pub fn is_empty(&self) -> bool {
        self.authorizes.is_empty() && self.admits.is_empty() && self.serves.is_empty() && !self.is_extensible
    }

    pub fn serves(&self) -> &Serves {
        &self.serves
    }

    pub fn authorizes(&self, domain: &str) -> bool {
        self.authorizes.iter().any(|one| one.domain == domain)
    }

    pub fn admission_rules<'a>(&'a self, domain: &'a str) -> impl Iterator<Item = &'a Admits> {
        self.admits.iter().filter(move |rule| rule.domain == domain)
    }

    /// None if `admit` gets objects of this kind whole.
    pub(crate) fn admit_fields(&self, kind: &Kind) -> Option<&Fields> {
        self.admit_fields.iter().find(|(declared, _)| declared.is(kind)).map(|(_, fields)| fields)
    }

    pub fn admits(&self, review: &Review, resource: &Resource) -> bool {
        self.admission_rules(&review.domain).any(|rule| resource.is_reviewed_by(rule, review))
    }
}

fn admit_fields(description: &Description) -> Result<Vec<(Kind, Fields)>, RightsError> {
    let parse = |(kind, pointers): (&String, &Vec<String>)| {
        let fault = |why: &dyn Display| RightsError::Description(format!("admitFields: {kind:?} {why}"));
        if !kind.starts_with(|c: char| c.is_ascii_uppercase()) {
            return Err(fault(&"is no kind like Pod or Deployment.apps"));
        }
        Ok((Kind::parse("", kind), Fields::of_object(pointers).map_err(|error| fault(&error))?))
    };
    description.admit_fields.iter().map(parse).collect()
}

/// A rule that the API server would refuse must not get as far as the shared webhook configuration.
pub(super) fn check(description: &Description) -> Result<(), RightsError> {
    let domains =
        description.authorizes.iter().map(|one| &one.domain).chain(description.admits.iter().map(|one| &one.domain));
    check_domains(domains).map_err(|error| RightsError::Description(error.to_string()))?;
    admit_fields(description)?;
    if description.admits.iter().map(|rule| rule.resources.len()).sum::<usize>() > MAX_RESOURCES {
        return Err(RightsError::Description(format!("admits: more than {MAX_RESOURCES} resources")));
    }
    match description.admits.iter().enumerate().find_map(|(position, rule)| Some((position, fault_of(rule)?))) {
        Some((position, fault)) => Err(RightsError::Description(format!("admits[{position}]: {fault}"))),
        None => Ok(()),
    }
}

pub(super) fn fault_of(rule: &Admits) -> Option<&'static str> {
    let is_word = |word: &str| {
        word == "*" || word.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || b"-.".contains(&c))
    };
    let is_resource = |pattern: &String| pattern.splitn(2, '/').all(|part| !part.is_empty() && is_word(part));
    if !is_word(&rule.group) || rule.version.is_empty() || !is_word(&rule.version) {
        Some("`group` and `version` are lower-case names, or `*`")
    } else if rule.resources.is_empty() || !rule.resources.iter().all(is_resource) {
        Some("`resources` lists lower-case plurals, such as pods, pods/exec, pods/* or *")
    } else if rule.operations.is_empty() || !rule.operations.iter().all(|name| OPERATIONS.contains(&name.as_str())) {
        Some("`operations` lists any of CREATE, UPDATE, DELETE and CONNECT")
    } else {
        None
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no domain {:?}; there are `{}`", .0, DOMAINS.join("` and `"))]
pub struct UnknownDomain(String);

pub(super) fn check_domains<'a>(mut domains: impl Iterator<Item = &'a String>) -> Result<(), UnknownDomain> {
    match domains.find(|domain| !DOMAINS.contains(&domain.as_str())) {
        Some(unknown) => Err(UnknownDomain(unknown.clone())),
        None => Ok(()),
    }
}
