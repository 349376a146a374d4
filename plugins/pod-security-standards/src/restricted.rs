//! What the restricted level adds to the baseline. What the baseline reports is reported again only when
//! the checks are separate.

use crate::{
    baseline,
    pod::Spec,
    version::Version,
    violations::{Check, Findings, Violations},
};

const VOLUME_SOURCES: [&str; 9] = [
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

pub(crate) fn check(spec: &Spec, version: Version, violations: &mut Violations) {
    volume_types(spec, violations.of(Check::RestrictedVolumes));
    if spec.is_excused_by_user_namespace(version) {
        // Only the baseline excuses this.
        baseline::proc_mount(spec, violations.of(Check::ProcMount));
    } else {
        running_as_non_root(spec, violations.of(Check::RunAsNonRoot));
        if version.is_at_least(23) {
            running_as_non_root_user(spec, violations.of(Check::RunAsUser));
        }
    }
    // The API server refuses a Windows pod that sets the fields which the rest demand.
    if version.is_at_least(25) && spec.os.name.as_str() == "windows" {
        return;
    }
    if version.is_at_least(8) {
        privilege_escalation(spec, violations.of(Check::AllowPrivilegeEscalation));
    }
    if version.is_at_least(19) {
        if violations.is_separate {
            baseline::seccomp(spec, violations.of(Check::RestrictedSeccompProfile));
        }
        seccomp(spec, violations.of(Check::RestrictedSeccompProfile));
    }
    if version.is_at_least(22) {
        capabilities(spec, violations.of(Check::RestrictedCapabilities));
    }
}

fn volume_types(spec: &Spec, mut findings: Findings) {
    for (at, source) in spec.volume_sources() {
        if !VOLUME_SOURCES.contains(&source) && (findings.is_separate || source != "hostPath") {
            findings.add(at, source, "must not be set");
        }
    }
}

fn running_as_non_root(spec: &Spec, mut findings: Findings) {
    for (at, context) in spec.security_contexts() {
        if context.run_as_non_root == Some(false) {
            findings.add(at, "securityContext.runAsNonRoot", "must not be false");
        }
    }
    let is_settled_by_pod = spec.security_context.run_as_non_root.is_some_and(|is_on| is_on || !findings.is_separate);
    for (at, container) in spec.containers() {
        if container.security_context.run_as_non_root.is_none() && !is_settled_by_pod {
            findings.add(at, "securityContext.runAsNonRoot", "must be true, here or on the pod");
        }
    }
}

fn running_as_non_root_user(spec: &Spec, mut findings: Findings) {
    for (at, context) in spec.security_contexts() {
        if context.run_as_user == Some(0) {
            findings.add(at, "securityContext.runAsUser", "must not be 0");
        }
    }
}

fn privilege_escalation(spec: &Spec, mut findings: Findings) {
    for (at, container) in spec.containers() {
        if container.security_context.allow_privilege_escalation != Some(false) {
            findings.add(at, "securityContext.allowPrivilegeEscalation", "must be false");
        }
    }
}

fn seccomp(spec: &Spec, mut findings: Findings) {
    for (at, container) in spec.containers() {
        if container.security_context.seccomp_profile.is_none() && spec.security_context.seccomp_profile.is_none() {
            let demand = "must be RuntimeDefault or Localhost, here or on the pod";
            findings.add(at, "securityContext.seccompProfile.type", demand);
        }
    }
}

fn capabilities(spec: &Spec, mut findings: Findings) {
    for (at, container) in spec.containers() {
        let capabilities = &container.security_context.capabilities;
        if !capabilities.drop.iter().any(|dropped| dropped.as_str() == "ALL") {
            findings.add(at, "securityContext.capabilities.drop", r#"must include "ALL""#);
        }
        for added in capabilities.add.iter().map(|name| name.as_str()) {
            if added != "NET_BIND_SERVICE" && (findings.is_separate || baseline::CAPABILITIES.contains(&added)) {
                findings.add_item(at, "securityContext.capabilities.add", added);
            }
        }
    }
}
