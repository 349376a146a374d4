//! The file that defines a test. As in Kyverno, a field that it doesn't know is an error.

use std::fmt;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use super::{
    any_case::{self, FieldError},
    values::Values,
};

const GROUP: &str = "cli.kyverno.io/";

/// Its paths are relative to its file.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Test {
    #[serde(rename = "apiVersion")]
    _api_version: IgnoredAny,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    #[serde(rename = "metadata")]
    _metadata: IgnoredAny,
    #[serde(rename = "name")]
    _name: IgnoredAny,
    pub(super) policies: Vec<String>,
    pub(super) exceptions: Vec<String>,
    pub(super) resources: Vec<String>,
    pub(super) target_resources: Vec<String>,
    pub(super) param_resources: Vec<String>,
    pub(super) cluster_resources: Vec<String>,
    pub(super) context: String,
    pub(super) userinfo: String,
    /// The file of the values, unless they are in `values`.
    pub(super) variables: String,
    pub(super) values: Option<Values>,
    pub(super) results: Vec<Expectation>,
    pub(super) json_payload: String,
    pub(super) checks: Vec<IgnoredAny>,
}

/// One of a test's `results`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Expectation {
    /// `NAME` or `NAMESPACE/NAME`.
    pub policy: String,
    pub rule: String,
    #[serde(alias = "status")]
    pub result: Option<Verdict>,
    pub kind: String,
    /// Each is `NAME` or `NAMESPACE/NAME`.
    pub resources: Vec<String>,
    pub resource_specs: Vec<ResourceSpec>,
    #[serde(alias = "patchedResource")]
    pub patched_resources: String,
    pub generated_resource: String,
    pub clone_source_resource: String,
    is_validating_policy: bool,
    is_mutating_policy: bool,
    is_generating_policy: bool,
    is_deleting_policy: bool,
    is_image_validating_policy: bool,
    is_validating_admission_policy: bool,
    is_mutating_admission_policy: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ResourceSpec {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    #[serde(rename = "subresource")]
    _subresource: IgnoredAny,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Verdict {
    Pass,
    Fail,
    /// What a policy that is not scored gives in place of `fail`.
    Warn,
    Error,
    Skip,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Test {
    pub fn parse(document: &Value) -> Result<Self, FieldError> {
        any_case::deserialize(document)
    }
}

impl Expectation {
    /// The policy's kind, if a flag gives it. It tells two policies of one name apart.
    pub(super) fn policy_kind(&self) -> Option<&'static str> {
        let flags = [
            (self.is_validating_policy, "ValidatingPolicy"),
            (self.is_mutating_policy, "MutatingPolicy"),
            (self.is_generating_policy, "GeneratingPolicy"),
            (self.is_deleting_policy, "DeletingPolicy"),
            (self.is_image_validating_policy, "ImageValidatingPolicy"),
            (self.is_validating_admission_policy, "ValidatingAdmissionPolicy"),
            (self.is_mutating_admission_policy, "MutatingAdmissionPolicy"),
        ];
        flags.into_iter().find_map(|(is_set, kind)| is_set.then_some(kind))
    }

    /// `POLICY/RULE`, or `POLICY` for the kinds that have no rules.
    pub(super) fn name(&self) -> String {
        if self.rule.is_empty() { self.policy.clone() } else { format!("{}/{}", self.policy, self.rule) }
    }

    /// A rule's name also stands for the rules that are generated from it for pod controllers.
    pub(super) fn is_about(&self, rule: &str) -> bool {
        matches!(rule.strip_suffix(&self.rule), Some("" | "autogen-" | "autogen-cronjob-"))
    }
}

pub(crate) fn is_test(text: &str) -> bool {
    let is_one = |document: &Value| {
        document["kind"] == "Test" && document["apiVersion"].as_str().is_some_and(|it| it.starts_with(GROUP))
    };
    reeve_formats::documents("", text.as_bytes()).is_ok_and(|all| all.iter().any(is_one))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(test: &Value) -> Result<Test, String> {
        Test::parse(test).map_err(|error| error.to_string())
    }

    #[test]
    fn a_field_may_be_written_in_any_case_but_not_misspelt() {
        let result = json!({"isMUtatingPolicy": true, "PatchedResources": "p.yaml", "result": "skip", "rule": null});
        let test = parse(&json!({"userInfo": "u.yaml", "results": [result]})).unwrap();
        let result = &test.results[0];
        assert_eq!((&*test.userinfo, &*result.patched_resources), ("u.yaml", "p.yaml"));
        assert_eq!((result.policy_kind(), result.result), (Some("MutatingPolicy"), Some(Verdict::Skip)));

        for (test, error) in [
            (json!({"results": [{"patched": "p.yaml"}]}), "results[0].patched: unknown field"),
            (json!({"results": [{"result": "passed"}]}), "results[0].result: unknown variant `passed`"),
            (json!({"policies": "p.yaml"}), "policies: invalid type"),
            (json!(["p.yaml"]), "invalid type"),
        ] {
            assert!(parse(&test).is_err_and(|found| found.starts_with(error)), "{test}: {:?}", parse(&test));
        }
    }

    #[test]
    fn a_rule_stands_for_its_generated_rules_and_no_others() {
        let about = |rule: &str| Expectation { rule: rule.into(), ..Expectation::default() };
        assert!(["tag", "autogen-tag", "autogen-cronjob-tag"].iter().all(|rule| about("tag").is_about(rule)));
        assert!(!about("tag").is_about("no-tag") && !about("autogen-tag").is_about("tag"));
    }
}
