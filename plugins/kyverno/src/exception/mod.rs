//! PolicyExceptions of the group `kyverno.io`.

use std::collections::HashMap;

use reeve_sdk::{Fault, Field};
use serde_json::Value;

use crate::{
    cel::CelException,
    conditions::Conditions,
    index::Filed,
    kinds,
    matching::{Filters, Side, Subject, names_roles, owned_strings},
    pattern::wildcard,
    validate::PodSecurityExclusion,
    variables::Scope,
};

/// The exceptions of both API groups that are honoured.
#[derive(Default)]
pub(crate) struct Exceptions {
    pub cel: Vec<CelException>,
    all: Vec<Exception>,
    /// For each policy, its rules' names with the position of the exception that has them.
    by_policy: HashMap<String, Vec<(usize, Vec<String>)>>,
}

pub(crate) struct Exception {
    pub key: String,
    /// Each policy's key, and patterns of its rules' names.
    rules: Vec<(String, Vec<String>)>,
    filters: Filters,
    pub needs_roles: bool,
    conditions: Conditions,
    is_for_audits: bool,
    /// If it has any, it excepts only these from a `podSecurity` rule.
    pub pod_security: Vec<PodSecurityExclusion>,
}

impl Exceptions {
    /// One that is malformed excepts nothing.
    pub(crate) fn compile(filed: &[Filed]) -> Self {
        let mut exceptions = Self::default();
        for filed in filed {
            if filed.origin.kind().is(&kinds::CEL_EXCEPTION) {
                exceptions.cel.push(CelException::compile(filed));
            } else if let Ok(mut exception) = Exception::compile(filed) {
                for (policy, rules) in exception.rules.drain(..) {
                    exceptions.by_policy.entry(policy).or_default().push((exceptions.all.len(), rules));
                }
                exceptions.all.push(exception);
            }
        }
        exceptions
    }

    /// One that can't be evaluated excepts nothing, and doesn't keep the rule from being evaluated.
    pub(crate) fn matching(
        &self,
        (policy, rule): (&str, &str),
        subject: &Subject,
        object: &Value,
        scope: &Scope,
    ) -> Vec<&Exception> {
        let of_policy = self.by_policy.get(policy).into_iter().flatten();
        let of_rule = of_policy.filter(|(_, names)| names.iter().any(|name| wildcard::matches(name, rule)));
        let holds = |exception: &&Exception| {
            (exception.is_for_audits || !subject.request.extra.audit)
                && exception.filters.matches(subject, object) == Ok(true)
                && exception.conditions.exempt(scope) == Ok(true)
        };
        of_rule.map(|(position, _)| &self.all[*position]).filter(holds).collect()
    }
}

impl Exception {
    pub(crate) fn compile(filed: &Filed) -> Result<Self, Fault> {
        let spec = Field::new("spec", &filed.manifest["spec"]);
        spec.expect_only(&["exceptions", "match", "conditions", "background", "podSecurity"])?;
        let rules = |item: &Field| {
            item.expect_only(&["policyName", "ruleNames"])?;
            Ok((item.get("policyName").required_text()?.to_owned(), owned_strings(&item.get("ruleNames"))?))
        };
        let (background, pod_security) = (spec.get("background"), spec.get("podSecurity").items()?);
        let filters = Filters::compile(&spec.get("match"), Side::Exception)?;
        Ok(Self {
            key: filed.origin.key(),
            rules: spec.get("exceptions").items()?.iter().map(rules).collect::<Result<_, Fault>>()?,
            needs_roles: filters.need_roles() || names_roles(&spec.value()["conditions"].to_string()),
            filters,
            conditions: Conditions::compile(&spec.get("conditions"))?,
            is_for_audits: background.is_absent() || background.flag()?,
            pod_security: pod_security.iter().map(PodSecurityExclusion::compile).collect::<Result<_, _>>()?,
        })
    }
}
