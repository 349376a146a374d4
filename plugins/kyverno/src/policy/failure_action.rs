//! Whether a violation is refused or only reported: `failureAction` and its overrides.

use reeve_sdk::{Fault, Field};

use crate::{
    error::Result,
    matching::{LabelSelector, Subject, owned_strings},
    pattern::wildcard,
};

#[derive(Default)]
pub(super) struct FailureAction {
    /// The first that matches counts.
    overrides: Vec<Override>,
    is_enforced: bool,
}

struct Override {
    namespaces: Vec<String>,
    selector: Option<LabelSelector>,
    is_enforced: bool,
}

impl FailureAction {
    pub(super) const ENFORCE: Self = Self { overrides: Vec::new(), is_enforced: true };

    /// What the rule says goes before what the policy says.
    pub(super) fn compile(rule: &Field, spec: &Field) -> Result<Self, Fault> {
        let mut overrides = Override::compile_all(&rule.at("validate.failureActionOverrides"))?;
        let mut of_rule = is_enforced(&rule.at("validate.failureAction"))?;
        for verification in rule.get("verifyImages").items()? {
            of_rule = of_rule.max(is_enforced(&verification.get("failureAction"))?);
        }
        let of_policy = is_enforced(&spec.get("validationFailureAction"))?;
        if of_rule.is_none() {
            overrides.extend(Override::compile_all(&spec.get("validationFailureActionOverrides"))?);
        }
        Ok(Self { overrides, is_enforced: of_rule.or(of_policy).unwrap_or_default() })
    }

    pub(super) fn reads_namespace(&self) -> bool {
        self.overrides.iter().any(|it| it.selector.is_some())
    }

    pub(super) fn is_ever_enforced(&self) -> bool {
        self.is_enforced || self.overrides.iter().any(|it| it.is_enforced)
    }

    /// Where the namespace's labels are not known, an override counts only if it enforces.
    pub(super) fn is_enforced(&self, subject: &Subject) -> bool {
        let counts = |it: &&Override| it.matches(subject).unwrap_or(it.is_enforced);
        self.overrides.iter().find(counts).map_or(self.is_enforced, |it| it.is_enforced)
    }
}

impl Override {
    fn compile_all(list: &Field) -> Result<Vec<Self>, Fault> {
        let compile = |item: &Field| {
            item.expect_only(&["action", "namespaces", "namespaceSelector"])?;
            let action = item.get("action");
            Ok(Self {
                namespaces: owned_strings(&item.get("namespaces"))?,
                selector: LabelSelector::compile(&item.get("namespaceSelector"))?,
                is_enforced: is_enforced(&action)?.ok_or_else(|| action.invalid("is required"))?,
            })
        };
        list.items()?.iter().map(compile).collect()
    }

    fn matches(&self, subject: &Subject) -> Result<bool> {
        let is_named = self.namespaces.iter().any(|it| wildcard::matches(it, subject.request.namespace()));
        match &self.selector {
            Some(selector) if is_named || self.namespaces.is_empty() => selector.matches_namespace(subject),
            _ => Ok(is_named),
        }
    }
}

fn is_enforced(action: &Field) -> Result<Option<bool>, Fault> {
    match action.text()? {
        Some("Enforce" | "enforce") => Ok(Some(true)),
        Some("Audit" | "audit") => Ok(Some(false)),
        Some(_) => Err(action.invalid("must be Enforce or Audit")),
        None => Ok(None),
    }
}
