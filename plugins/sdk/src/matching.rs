//! Kubernetes' rules for which requests a policy covers: `matchConstraints` and `matchResources`.

use std::{cell::OnceCell, collections::BTreeMap};

use reeve_contract::{Admits, GroupVersionResource, Kind, ReadError, Review, ReviewExtra, Selector};

use crate::{Context, Fault, Field, metadata::Head};

/// The API server gives it to every namespace.
pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";
const OPERATIONS: [&str; 4] = ["CREATE", "UPDATE", "DELETE", "CONNECT"];
const ANY: &str = "*";

type Labels = BTreeMap<String, String>;

/// Kubernetes' `MatchResources`. The default matches every request.
#[derive(Clone, Debug, Default)]
pub struct MatchResources {
    rules: Vec<Rule>,
    exclusions: Vec<Rule>,
    namespace_selector: Selector,
    object_selector: Selector,
    /// `matchPolicy: Exact`: a request in another version than a rule's does not match.
    is_exact: bool,
}

#[derive(Clone, Debug)]
struct Rule {
    groups: Vec<String>,
    versions: Vec<String>,
    resources: Vec<String>,
    operations: Vec<String>,
    names: Vec<String>,
    /// None for both.
    namespaced: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Matched {
    No,
    Yes,
    /// It matches in these versions of the resource. The review's object is in none of them.
    InVersions(Vec<String>),
}

/// A review, and what has been read to match it.
pub struct Target<'a> {
    cx: &'a Context<'a>,
    review: &'a Review,
    /// As the object is shown, and as it was sent.
    shown: Option<&'a GroupVersionResource>,
    sent: Option<&'a GroupVersionResource>,
    /// Of the new object and of the old one.
    labels: OnceCell<[Option<Labels>; 2]>,
    namespace_labels: OnceCell<Result<Option<Labels>, ReadError>>,
}

impl MatchResources {
    /// Refuses what the API server would, and any unknown field.
    pub fn parse(field: &Field) -> Result<Self, Fault> {
        let known = ["resourceRules", "excludeResourceRules", "namespaceSelector", "objectSelector", "matchPolicy"];
        field.expect_only(&known)?;
        let rules = |name| field.get(name).items()?.iter().map(Rule::parse).collect::<Result<Vec<_>, _>>();
        Ok(Self {
            rules: rules("resourceRules")?,
            exclusions: rules("excludeResourceRules")?,
            namespace_selector: field.get("namespaceSelector").selector()?,
            object_selector: field.get("objectSelector").selector()?,
            is_exact: match field.get("matchPolicy").text()? {
                Some("Exact") => true,
                Some("Equivalent") | None => false,
                Some(_) => return Err(field.get("matchPolicy").invalid("must be Exact or Equivalent")),
            },
        })
    }

    /// The rules under which the plugin is asked about all that `resourceRules` covers.
    pub fn admits(&self) -> Vec<Admits> {
        let mut admits = Vec::new();
        for rule in &self.rules {
            let operations = OPERATIONS.into_iter().filter(|operation| covers(&rule.operations, operation));
            for group in &rule.groups {
                let of_group = Admits::writes(group, &rule.resources).operations(operations.clone());
                admits.extend(rule.versions.iter().map(|version| of_group.clone().version(version)));
            }
        }
        admits
    }

    /// Whether any rule or exclusion is for some versions only.
    pub fn names_versions(&self) -> bool {
        self.rules.iter().chain(&self.exclusions).any(|rule| !covers(&rule.versions, ANY))
    }

    /// Rules most requests out with no read, so that only the rest need [`isolate`](crate::isolate).
    pub fn may_match(&self, target: &Target) -> bool {
        let is_named = self.rules.is_empty() || Self::by_rules(&self.rules, self.is_exact, target) != Matched::No;
        is_named && self.selects_object(target)
    }

    /// A rule for another version counts only if the resource `is_served` in it. A `namespaceSelector` needs the
    /// right to read Namespaces.
    pub fn matches(
        &self,
        target: &Target,
        is_served: impl Fn(&str) -> Result<bool, ReadError>,
    ) -> Result<Matched, ReadError> {
        let by_served = |rules| match Self::by_rules(rules, self.is_exact, target) {
            Matched::InVersions(versions) => {
                let mut served = Vec::new();
                for version in versions {
                    if target.sent.is_some_and(|sent| sent.version == version) || is_served(&version)? {
                        served.push(version);
                    }
                }
                Ok::<_, ReadError>(if served.is_empty() { Matched::No } else { Matched::InVersions(served) })
            }
            decided => Ok(decided),
        };
        let matched = if self.rules.is_empty() { Matched::Yes } else { by_served(&self.rules)? };
        let is_selected = matched != Matched::No
            && by_served(&self.exclusions)? == Matched::No
            && self.selects_object(target)
            && self.selects_namespace(target)?;
        Ok(if is_selected { matched } else { Matched::No })
    }

    fn by_rules(rules: &[Rule], is_exact: bool, target: &Target) -> Matched {
        let (Some(sent), Some(shown)) = (target.sent, target.shown) else { return Matched::No };
        let versions_for = |resource: &GroupVersionResource| -> Vec<&str> {
            let rules = rules.iter().filter(|rule| rule.matches(resource, target));
            rules.flat_map(|rule| &rule.versions).map(String::as_str).collect()
        };
        let (as_sent, as_shown) = (versions_for(sent), versions_for(shown));
        if covers(&as_sent, &sent.version) {
            if sent == shown { Matched::Yes } else { Matched::InVersions(vec![sent.version.clone()]) }
        } else if is_exact {
            Matched::No
        } else if covers(&as_shown, &shown.version) {
            Matched::Yes
        } else if as_sent.is_empty() {
            Matched::No
        } else {
            Matched::InVersions(as_sent.into_iter().map(String::from).collect())
        }
    }

    fn selects_object(&self, target: &Target) -> bool {
        let selector = &self.object_selector;
        selector.is_empty() || target.labels().iter().flatten().any(|labels| selector.matches(labels))
    }

    fn selects_namespace(&self, target: &Target) -> Result<bool, ReadError> {
        let selector = &self.namespace_selector;
        let Review { target: object, operation, subresource, .. } = target.review;
        if selector.is_empty() || (object.namespace.is_empty() && !target.is_namespace()) {
            return Ok(true);
        }
        if target.is_namespace() && subresource.is_empty() && operation != "DELETE" {
            return Ok(selector.matches(target.labels()[0].as_ref().unwrap_or(&Labels::new())));
        }
        let name = if target.is_namespace() { &object.name } else { &object.namespace };
        let read = || Ok(target.cx.metadata(&Kind::NAMESPACE.named(name))?.map(|metadata| metadata.labels));
        Ok(match target.namespace_labels.get_or_init(read).as_ref().map_err(Clone::clone)? {
            Some(labels) => selector.matches(labels),
            // Of a namespace that has not been seen, only the name is known. It must not slip past a policy.
            None => selector.permits(NAMESPACE_NAME_LABEL, name),
        })
    }
}

fn covers(listed: &[impl AsRef<str>], wanted: &str) -> bool {
    listed.iter().any(|item| item.as_ref() == ANY || item.as_ref() == wanted)
}

impl Rule {
    fn parse(field: &Field) -> Result<Self, Fault> {
        field.expect_only(&["apiGroups", "apiVersions", "resources", "operations", "resourceNames", "scope"])?;
        let strings = |name| Ok::<Vec<_>, Fault>(field.get(name).strings()?.into_iter().map(String::from).collect());
        let required = |name, may_be_blank: bool| match strings(name)? {
            items if items.is_empty() => Err(field.get(name).invalid("is required")),
            items if !may_be_blank && items.iter().any(String::is_empty) => {
                Err(field.get(name).invalid("must not have an empty item"))
            }
            items => Ok(items),
        };
        let operations = required("operations", false)?;
        if !operations.iter().all(|operation| operation == ANY || OPERATIONS.contains(&operation.as_str())) {
            return Err(field.get("operations").invalid("must be among CREATE, UPDATE, DELETE, CONNECT and *"));
        }
        Ok(Self {
            groups: required("apiGroups", true)?,
            versions: required("apiVersions", false)?,
            resources: required("resources", false)?,
            operations,
            names: strings("resourceNames")?,
            namespaced: match field.get("scope").text()? {
                Some("Namespaced") => Some(true),
                Some("Cluster") => Some(false),
                Some(ANY) | None => None,
                Some(_) => return Err(field.get("scope").invalid("must be Cluster, Namespaced or *")),
            },
        })
    }

    /// Whatever the version.
    fn matches(&self, resource: &GroupVersionResource, target: &Target) -> bool {
        let review = target.review;
        let is_listed = |listed: &String| {
            let (plural, subresource) = listed.split_once('/').unwrap_or((listed, ""));
            covers(&[plural], &resource.resource) && covers(&[subresource], &review.subresource)
        };
        covers(&self.groups, &resource.group)
            && self.resources.iter().any(is_listed)
            && covers(&self.operations, &review.operation)
            && self.namespaced.is_none_or(|wanted| wanted != target.namespace().is_empty())
            && (self.names.is_empty() || self.names.contains(&review.target.name))
    }
}

impl<'a> Target<'a> {
    pub fn new(cx: &'a Context<'a>, review: &'a Review, extra: &'a ReviewExtra) -> Self {
        let shown = extra.resource.as_ref();
        let sent = extra.request_resource.as_ref().or(shown);
        Self { cx, review, shown, sent, labels: OnceCell::new(), namespace_labels: OnceCell::new() }
    }

    /// The namespace that the object is in. It is empty for a Namespace.
    pub fn namespace(&self) -> &'a str {
        if self.is_namespace() { "" } else { &self.review.target.namespace }
    }

    fn is_namespace(&self) -> bool {
        self.review.target.kind.is(&Kind::NAMESPACE)
    }

    fn labels(&self) -> &[Option<Labels>; 2] {
        let of = |head: Option<Head>| head.map(|head| head.metadata.labels);
        // The options of a CONNECT have no metadata, and match no selector.
        self.labels.get_or_init(|| [self.review.parse(), self.review.parse_old()].map(|head| head.ok().and_then(of)))
    }
}
