//! What the restricted level adds to the baseline. What the baseline reports is not reported again.

use crate::{baseline, pod::Spec, version::Version, violations::Violations};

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
    volume_types(spec, violations);
    if spec.is_excused_by_user_namespace(version) {
        // Only the baseline excuses this.
        baseline::proc_mount(spec, violations);
    } else {
        running_as_non_root(spec, version, violations);
    }
    // The API server refuses a Windows pod that sets the fields which the rest demand.
    if version.is_at_least(25) && *spec.os.name == "windows" {
        return;
    }
    if version.is_at_least(8) {
        privilege_escalation(spec, violations);
    }
    if version.is_at_least(19) {
        seccomp(spec, violations);
    }
    if version.is_at_least(22) {
        capabilities(spec, violations);
    }
}

fn volume_types(spec: &Spec, violations: &mut Violations) {
    for (at, source) in spec.volume_sources() {
        if !VOLUME_SOURCES.contains(&source) && source != "hostPath" {
            violations.add(at, source, "must not be set");
        }
    }
}

fn running_as_non_root(spec: &Spec, version: Version, violations: &mut Violations) {
    for (at, context) in spec.security_contexts() {
        if context.run_as_non_root == Some(false) {
            violations.add(at, "securityContext.runAsNonRoot", "must not be false");
        }
        if version.is_at_least(23) && context.run_as_user == Some(0) {
            violations.add(at, "securityContext.runAsUser", "must not be 0");
        }
    }
    for (at, container) in spec.containers() {
        if container.security_context.run_as_non_root.or(spec.security_context.run_as_non_root).is_none() {
            violations.add(at, "securityContext.runAsNonRoot", "must be true, here or on the pod");
        }
    }
}

fn privilege_escalation(spec: &Spec, violations: &mut Violations) {
    for (at, container) in spec.containers() {
        if container.security_context.allow_privilege_escalation != Some(false) {
            violations.add(at, "securityContext.allowPrivilegeEscalation", "must be false");
        }
    }
}

fn seccomp(spec: &Spec, violations: &mut Violations) {
    for (at, container) in spec.containers() {
        if container.security_context.seccomp_profile.is_none() && spec.security_context.seccomp_profile.is_none() {
            let demand = "must be RuntimeDefault or Localhost, here or on the pod";
            violations.add(at, "securityContext.seccompProfile.type", demand);
        }
    }
}

fn capabilities(spec: &Spec, violations: &mut Violations) {
    for (at, container) in spec.containers() {
        let capabilities = &container.security_context.capabilities;
        if !capabilities.drop.iter().any(|dropped| dropped.as_str() == "ALL") {
            violations.add(at, "securityContext.capabilities.drop", r#"must include "ALL""#);
        }
        for added in capabilities.add.iter().map(|name| name.as_str()) {
            if added != "NET_BIND_SERVICE" && baseline::CAPABILITIES.contains(&added) {
                violations.add(at, "securityContext.capabilities.add", format!("must not include {added:?}"));
            }
        }
    }
}
