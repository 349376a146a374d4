//! What plugins have said of an object, once modes and exemptions are applied.

use std::{collections::BTreeMap, fmt, sync::Arc};

use reeve_contract::{PolicyAction, PolicyOutcome, PolicyResult, Ruling};
use reeve_core::{Coverage, HookError};
use serde::{Deserialize, Serialize};

use super::decision::SEE_THE_LOG;
use crate::{Mode, OnError};

/// A later variant is graver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FindingVerdict {
    #[default]
    Pass,
    /// A violation or a warning that an exemption covers.
    Exempt,
    /// A policy's own warning.
    Warn,
    /// The policy could not be evaluated.
    Error,
    /// A violation, in whatever mode.
    Deny,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Finding {
    pub plugin: Arc<str>,
    /// Empty for the plugin itself.
    pub policy: String,
    pub rule: String,
    /// The plugin's.
    pub mode: Mode,
    pub verdict: FindingVerdict,
    /// It makes the cluster refuse the request, or for a pod template, the pods.
    pub enforced: bool,
    /// The API server would refuse it by itself, whatever the mode and the exemptions. Only `reeve audit` heeds this.
    pub refused_by_server: bool,
    /// Whoever made the request is shown a warning.
    pub warns: bool,
    /// Safe for whoever made the request.
    pub message: String,
    /// A failed call's own error, if that is only for the operator.
    pub detail: Option<String>,
    /// The name of the exemption that covers it.
    pub exemption: Option<Arc<str>>,
    pub severity: String,
    pub category: String,
    /// The message tells only of the object and the policy.
    pub self_contained: bool,
    /// It is about the pod that the object's template asks for.
    pub pod_template: bool,
    /// What the policy puts before its message in a refusal or a warning.
    pub prefix: String,
    /// The status that the policy wants its refusal to have.
    pub code: Option<u16>,
    pub reason: String,
    pub audit_annotations: BTreeMap<String, String>,
}

/// How the operator has set one plugin up for one review.
#[derive(Clone, Copy)]
pub(super) struct Terms<'a> {
    pub plugin: &'a Arc<str>,
    pub mode: Mode,
    pub on_error: OnError,
    /// It holds named policies, so its silence means that none of them applied.
    pub holds_policies: bool,
    pub coverage: &'a Coverage,
}

impl Finding {
    /// The message as a refusal or a warning has it, after the plugin's name.
    pub fn text(&self) -> String {
        let message =
            if self.message.is_empty() && self.verdict == FindingVerdict::Deny { "denied" } else { &self.message };
        match (&*self.prefix, &*self.policy) {
            ("", "") => message.to_owned(),
            ("", policy) => format!("{policy}: {message}"),
            (prefix, _) => format!("{prefix}{message}"),
        }
    }

    /// What whoever made the request is shown, if it [warns](Finding::warns).
    pub(super) fn warning(&self) -> String {
        let cause = match self.verdict {
            FindingVerdict::Deny => " would refuse this",
            FindingVerdict::Error => " failed",
            _ => "",
        };
        format!("{}{cause}: {}", self.plugin, self.text())
    }
}

impl Terms<'_> {
    pub(super) fn findings(self, ruling: Result<&Ruling, &HookError>) -> Vec<Finding> {
        let own = |outcome, action, message: &str| {
            self.finding(PolicyResult { outcome, action, message: message.into(), ..PolicyResult::default() })
        };
        let ruling = match ruling {
            Ok(ruling) => ruling,
            Err(error) if error.is_private() => {
                let finding = own(PolicyOutcome::Error, PolicyAction::Deny, SEE_THE_LOG);
                return vec![Finding { detail: Some(error.to_string()), ..finding }];
            }
            Err(error) => return vec![own(PolicyOutcome::Error, PolicyAction::Deny, &error.to_string())],
        };
        let denials = ruling.denial.iter().map(|reason| own(PolicyOutcome::Fail, PolicyAction::Deny, reason));
        let warnings = ruling.warnings.iter().map(|warning| own(PolicyOutcome::Fail, PolicyAction::Warn, warning));
        let results = ruling.results.iter().map(|result| self.finding(result.clone()));
        let mut findings = Vec::from_iter(denials.chain(warnings).chain(results));
        if findings.is_empty() && !self.holds_policies {
            findings.push(own(PolicyOutcome::Pass, PolicyAction::Deny, ""));
        }
        findings
    }

    pub(super) fn finding(self, result: PolicyResult) -> Finding {
        let exemption = self.coverage.exemption(self.plugin, &result.policy);
        let exemption = exemption.filter(|_| result.outcome != PolicyOutcome::Pass).cloned();
        let verdict = match (result.outcome, result.action) {
            (PolicyOutcome::Pass, _) => FindingVerdict::Pass,
            (PolicyOutcome::Error, _) => FindingVerdict::Error,
            (PolicyOutcome::Fail, _) if exemption.is_some() => FindingVerdict::Exempt,
            (PolicyOutcome::Fail, PolicyAction::Warn) => FindingVerdict::Warn,
            (PolicyOutcome::Fail, _) => FindingVerdict::Deny,
        };
        let is_ignored = verdict == FindingVerdict::Error && self.on_error == OnError::Ignore;
        let has_effect = verdict != FindingVerdict::Pass && exemption.is_none() && !is_ignored;
        // The weaker of the plugin's mode and the policy's own action holds.
        let effect = self.mode.max(match result.action {
            PolicyAction::Deny => Mode::Enforce,
            PolicyAction::Warn => Mode::Warn,
            PolicyAction::Audit => Mode::Audit,
        });
        Finding {
            refused_by_server: result.enforced_by_server && result.refuses(),
            plugin: self.plugin.clone(),
            policy: result.policy,
            rule: result.rule,
            mode: self.mode,
            verdict,
            enforced: has_effect && effect == Mode::Enforce,
            warns: has_effect && effect == Mode::Warn,
            message: result.message,
            detail: None,
            exemption,
            severity: result.severity,
            category: result.category,
            self_contained: result.self_contained,
            pod_template: false,
            prefix: result.prefix,
            code: result.code,
            reason: result.reason,
            audit_annotations: result.audit_annotations,
        }
    }
}

impl fmt::Display for FindingVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[cfg(test)]
mod tests {
    use reeve_contract::{Kind, Policy, Review};
    use reeve_core::{CallError, Exemption, ExemptionSet, Object, Occasion, Resource};
    use serde_json::json;

    use super::{FindingVerdict as Verdict, *};

    /// Each finding's verdict, and whether it refuses, warns or does neither.
    fn effects(mode: Mode, on_error: OnError, coverage: &Coverage, ruling: Result<&Ruling, &HookError>) -> String {
        let terms = Terms { plugin: &"p".into(), mode, on_error, holds_policies: false, coverage };
        let effect = |finding: Finding| match (finding.enforced, finding.warns) {
            (true, true) => panic!("{finding:?}"),
            (true, false) => format!("{} refuses", finding.verdict),
            (false, true) => format!("{} warns", finding.verdict),
            (false, false) => finding.verdict.to_string(),
        };
        Vec::from_iter(terms.findings(ruling).into_iter().map(effect)).join(", ")
    }

    fn in_each_mode(on_error: OnError, ruling: Result<&Ruling, &HookError>) -> [String; 3] {
        [Mode::Enforce, Mode::Warn, Mode::Audit].map(|mode| effects(mode, on_error, &Coverage::default(), ruling))
    }

    fn reporting(results: impl Into<Vec<PolicyResult>>) -> Ruling {
        Ruling { results: results.into(), ..Ruling::allow() }
    }

    fn exempting(policy: &str) -> Coverage {
        let spec = json!({"policies": [policy], "match": {"namespaces": ["shop"]}, "reason": "a test"});
        let body = json!({"apiVersion": "reeve.dev/v1", "kind": "Exemption", "metadata": {"name": "a"}, "spec": spec});
        let exemption = Exemption::parse(&Object::new(body).unwrap());
        let mut exemptions = ExemptionSet::default();
        exemptions.update(&[exemption.unwrap().into()], BTreeMap::new());
        let review = Review::create(Kind::POD.at("shop", "web"), &json!({}));
        exemptions.covering(&review, &Resource::default(), Occasion::Request, 0)
    }

    #[test]
    fn the_weaker_of_the_mode_and_the_policys_action_holds() {
        let policy = Policy::new("a");
        for (ruling, expected) in [
            (Ruling::allow(), ["pass"; 3]),
            (Ruling::deny("no"), ["deny refuses", "deny warns", "deny"]),
            (Ruling::allow().warn("mind"), ["warn warns", "warn warns", "warn"]),
            (reporting([policy.pass()]), ["pass"; 3]),
            (reporting([policy.fail(PolicyAction::Deny, "")]), ["deny refuses", "deny warns", "deny"]),
            (reporting([policy.fail(PolicyAction::Warn, "")]), ["warn warns", "warn warns", "warn"]),
            (reporting([policy.fail(PolicyAction::Audit, "")]), ["deny"; 3]),
            (reporting([policy.error("")]), ["error refuses", "error warns", "error"]),
            (reporting([policy.on_failure(PolicyAction::Audit).error("")]), ["error"; 3]),
        ] {
            assert_eq!(in_each_mode(OnError::Deny, Ok(&ruling)), expected, "{ruling:?}");
        }
    }

    #[test]
    fn a_failure_refuses_only_in_enforce_and_unless_it_is_ignored() {
        let failure = HookError::NotCalled("it is stale".into());
        assert_eq!(in_each_mode(OnError::Deny, Err(&failure)), ["error refuses", "error warns", "error"]);
        assert_eq!(in_each_mode(OnError::Ignore, Err(&failure)), ["error"; 3]);
        let ruling = reporting([Policy::new("a").error(""), Policy::new("b").fail(PolicyAction::Deny, "")]);
        assert_eq!(in_each_mode(OnError::Ignore, Ok(&ruling))[0], "error, deny refuses");
    }

    #[test]
    fn an_exemption_voids_only_the_policies_that_it_names() {
        let (a, b) = (Policy::new("a"), Policy::new("b"));
        let results = [a.fail(PolicyAction::Deny, ""), a.error(""), a.pass(), b.fail(PolicyAction::Deny, "")];
        let ruling = reporting(results).warn("mind");
        let under = |policy| effects(Mode::Enforce, OnError::Deny, &exempting(policy), Ok(&ruling));
        assert_eq!(under("p/a"), "warn warns, exempt, error, pass, deny refuses");
        assert_eq!(under("p"), "exempt, exempt, error, pass, exempt");
        assert_eq!(under("other"), "warn warns, deny refuses, error refuses, pass, deny refuses");
    }

    #[test]
    fn a_plugins_own_error_is_kept_from_the_user_and_silence_of_many_policies_is_no_pass() {
        let (plugin, coverage) = (&"p".into(), &Coverage::default());
        let terms = Terms { plugin, mode: Mode::Warn, on_error: OnError::Deny, holds_policies: true, coverage };
        assert_eq!(terms.findings(Ok(&Ruling::allow())), []);
        let finding = terms.findings(Err(&CallError::Returned("at 10.0.0.1".into()).into())).remove(0);
        assert_eq!((finding.verdict, finding.warning()), (Verdict::Error, format!("p failed: {SEE_THE_LOG}")));
        assert!(finding.detail.unwrap().contains("10.0.0.1"));
    }
}
