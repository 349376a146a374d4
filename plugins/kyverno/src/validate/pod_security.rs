//! `podSecurity`: a level of the Pod Security Standards, less what the rule and its exceptions exclude.

use reeve_pod_security::{Check, Pod, Standard, Version, Violation};
use reeve_sdk::{Fault, Field, ValueExt};
use serde::Deserialize;
use serde_json::Value;

use super::exclusion::{Finding, PodSecurityExclusion};
use crate::{
    error::{Error, Result},
    kinds,
    outcome::Outcome,
    variables::as_text,
};

pub(super) struct PodSecurity {
    /// None for `privileged`, which forbids nothing.
    standard: Option<Standard>,
    version: Version,
    /// Such as `restricted:latest`.
    name: String,
    exclusions: Vec<PodSecurityExclusion>,
}

impl PodSecurity {
    pub(super) fn compile(field: &Field) -> Result<Self, Fault> {
        field.expect_only(&["level", "version", "exclude"])?;
        let [level, version] = ["level", "version"].map(|key| field.get(key));
        let standard = match level.required_text()? {
            "privileged" => None,
            "baseline" => Some(Standard::Baseline),
            "restricted" => Some(Standard::Restricted),
            _ => return Err(level.invalid("must be privileged, baseline or restricted")),
        };
        Ok(Self {
            standard,
            name: format!("{}:{}", level.value().text(), version.value().text()),
            version: match version.text()? {
                // Kyverno's latest. Later versions allow more.
                None | Some("latest") => Version::default(),
                Some(_) => Version::try_from(version.value().clone()).map_err(|cause| version.invalid(cause))?,
            },
            exclusions: (field.get("exclude").items()?.iter().map(PodSecurityExclusion::compile))
                .collect::<Result<_, _>>()?,
        })
    }

    pub(super) fn evaluate(&self, rule: &str, object: &Value, exempt: &[&PodSecurityExclusion]) -> Result<Outcome> {
        let Some(standard) = self.standard else { return Ok(Outcome::Pass) };
        let kind = object["kind"].text();
        let not_for_it = || Error::invalid(format_args!("podSecurity is for pods and their controllers, not {kind}"));
        let keys = kinds::path_to_pod(kind).ok_or_else(not_for_it)?;
        let pod = keys.iter().fold(object, |outer, key| &outer[key]);
        let typed = Option::<Pod>::deserialize(pod);
        let typed = typed.map_err(|error| Error::invalid(format_args!("the pod is malformed: {error}")))?;
        let mut findings = findings(standard.check_separately(&typed.unwrap_or_default(), self.version), pod);

        self.exclusions.iter().for_each(|exclusion| exclusion.remove_from(&mut findings));
        if findings.is_empty() {
            return Ok(Outcome::Pass);
        }
        exempt.iter().for_each(|exclusion| exclusion.remove_from(&mut findings));
        if findings.is_empty() {
            return Ok(Outcome::Skip("rule is skipped due to policy exceptions".into()));
        }
        let path_to_pod = &String::from_iter(keys.iter().flat_map(|key| [key, "."]));
        let checks = findings.chunk_by(|a, b| a.check == b.check).map(|findings| describe(findings, path_to_pod));
        let checks = String::from_iter(checks);
        Ok(Outcome::Fail(format!(
            "Validation rule '{rule}' failed. It violates PodSecurity \"{}\": {checks}",
            self.name
        )))
    }
}

/// One for each field of each check, in Kubernetes' order of the checks.
fn findings(mut violations: Vec<Violation>, pod: &Value) -> Vec<Finding<'_>> {
    violations.sort_by_key(|violation| violation.check);
    let by_field = violations.chunk_by(|a, b| a.check == b.check && a.field == b.field);
    by_field.map(|violations| finding(violations, pod)).collect()
}

fn finding<'a>(violations: &[Violation], pod: &'a Value) -> Finding<'a> {
    let Violation { check, field, .. } = &violations[0];
    let value = value_at(pod, field);
    let has_parent = field.rsplit_once('.').is_some_and(|(parent, _)| value_at(pod, parent).is_object());
    let mut values: Vec<String> = match (check, value) {
        (Check::HostPathVolumes, _) => vec![value["path"].text().into()],
        (Check::AllowPrivilegeEscalation, Value::Null) if has_parent => vec!["nil".into()],
        (_, Value::Null | Value::Object(_)) => Vec::new(),
        (_, Value::Array(_)) if violations[0].item.is_some() => {
            violations.iter().filter_map(|violation| violation.item.clone()).collect()
        }
        (_, Value::Array(items)) => items.iter().map(|item| item.text().into()).collect(),
        _ => vec![as_text(value).into()],
    };
    values.sort();
    values.dedup();
    let list = field.split_once('[').map(|(list, _)| list);
    let is_in_container = matches!(list, Some("spec.containers" | "spec.initContainers" | "spec.ephemeralContainers"));
    let container = field.split_inclusive(']').next().filter(|_| is_in_container);
    let image = container.map(|container| value_at(pod, container)["image"].text());
    Finding { check: *check, field: field.clone(), value, values, image }
}

/// At a path such as `spec.volumes[0].nfs` or `metadata.annotations[a.b/c]`.
fn value_at<'a>(pod: &'a Value, path: &str) -> &'a Value {
    if let Some(key) = path.strip_prefix("metadata.annotations[").and_then(|rest| rest.strip_suffix(']')) {
        return &pod["metadata"]["annotations"][key];
    }
    let steps = path.split(['.', '[', ']']).filter(|step| !step.is_empty());
    steps.fold(pod, |value, step| step.parse::<usize>().map_or_else(|_| &value[step], |index| &value[index]))
}

/// The findings are those of one check.
fn describe(findings: &[Finding], path_to_pod: &str) -> String {
    let fields = findings.iter().map(|finding| {
        let what = match (finding.value, &finding.values[..]) {
            (Value::Null | Value::Array(_), []) => ": Required value".into(),
            (_, []) => ": Forbidden".into(),
            (Value::Array(_), values) => format!(" is forbidden, forbidden values found: [{}]", values.join(" ")),
            (_, [value, ..]) => format!(" is forbidden, forbidden values found: {value}"),
        };
        format!("{path_to_pod}{}{what}", finding.field)
    });
    let reason = reason(findings[0].check, findings.len());
    format!("(Forbidden reason: {reason}, field error list: [{}])", Vec::from_iter(fields).join(", "))
}

fn reason(check: Check, fields: usize) -> &'static str {
    match check {
        Check::AllowPrivilegeEscalation => "allowPrivilegeEscalation != false",
        Check::AppArmorProfile if fields == 1 => "forbidden AppArmor profile",
        Check::AppArmorProfile => "forbidden AppArmor profiles",
        Check::BaselineCapabilities => "non-default capabilities",
        Check::RestrictedCapabilities => "unrestricted capabilities",
        Check::HostNamespaces => "host namespaces",
        Check::HostPathVolumes => "hostPath volumes",
        Check::HostPorts => "hostPort",
        Check::HostProbesAndHooks => "probe or lifecycle host",
        Check::Privileged => "privileged",
        Check::ProcMount => "procMount",
        Check::RestrictedVolumes => "restricted volume types",
        Check::RunAsNonRoot => "runAsNonRoot != true",
        Check::RunAsUser => "runAsUser=0",
        Check::SeLinuxOptions => "seLinuxOptions",
        Check::BaselineSeccompProfile | Check::RestrictedSeccompProfile => "seccompProfile",
        Check::Sysctls => "forbidden sysctls",
        Check::WindowsHostProcess => "hostProcess",
    }
}
