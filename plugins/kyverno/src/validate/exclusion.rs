//! What a `podSecurity` rule, or an exception to one, excludes from the standards.

use reeve_pod_security::Check;
use reeve_sdk::{Fault, Field};
use serde_json::Value;

use crate::pattern::wildcard;

/// Where a control's fields are.
#[derive(Clone, Copy)]
enum Level {
    Pod,
    Container,
    Both,
}

const CONTROLS: [(&str, Level, &[Check]); 16] = [
    ("AppArmor", Level::Both, &[Check::AppArmorProfile]),
    ("Capabilities", Level::Container, &[Check::BaselineCapabilities, Check::RestrictedCapabilities]),
    ("Host Namespaces", Level::Pod, &[Check::HostNamespaces]),
    ("Host Ports", Level::Container, &[Check::HostPorts]),
    ("Host Probes / Lifecycle Hooks", Level::Container, &[Check::HostProbesAndHooks]),
    ("HostPath Volumes", Level::Pod, &[Check::HostPathVolumes]),
    ("HostProcess", Level::Both, &[Check::WindowsHostProcess]),
    ("Privilege Escalation", Level::Container, &[Check::AllowPrivilegeEscalation]),
    ("Privileged Containers", Level::Container, &[Check::Privileged]),
    ("/proc Mount Type", Level::Container, &[Check::ProcMount]),
    ("Running as Non-root", Level::Both, &[Check::RunAsNonRoot]),
    ("Running as Non-root user", Level::Both, &[Check::RunAsUser]),
    ("Seccomp", Level::Both, &[Check::BaselineSeccompProfile, Check::RestrictedSeccompProfile]),
    ("SELinux", Level::Both, &[Check::SeLinuxOptions]),
    ("Sysctls", Level::Pod, &[Check::Sysctls]),
    ("Volume Types", Level::Pod, &[Check::RestrictedVolumes]),
];

/// A field that one check forbids or misses.
pub(super) struct Finding<'a> {
    pub(super) check: Check,
    /// Within the pod.
    pub(super) field: String,
    /// Null if the field is missing.
    pub(super) value: &'a Value,
    /// The parts of the value that are forbidden.
    pub(super) values: Vec<String>,
    /// Its container's. None for a field of the pod's own.
    pub(super) image: Option<&'a str>,
}

pub(crate) struct PodSecurityExclusion {
    checks: &'static [Check],
    /// With none, it is for the pod's own fields.
    images: Vec<String>,
    /// With `*` for each index. None for all the control's fields.
    field: Option<String>,
    values: Vec<String>,
}

impl PodSecurityExclusion {
    pub(crate) fn compile(entry: &Field) -> Result<Self, Fault> {
        entry.expect_only(&["controlName", "images", "restrictedField", "values"])?;
        let [name, images, field, values] =
            ["controlName", "images", "restrictedField", "values"].map(|key| entry.get(key));
        let Some(&(_, level, checks)) = CONTROLS.iter().find(|(known, ..)| name.value() == known) else {
            return Err(name.invalid(format_args!("must be one of {}", CONTROLS.map(|(name, ..)| name).join(", "))));
        };
        let owned = |list: &Field| Ok::<Vec<_>, Fault>(list.strings()?.into_iter().map(String::from).collect());
        let exclusion = Self {
            checks,
            images: owned(&images)?,
            field: field.text()?.map(|field| generalised(within_pod(field))),
            values: owned(&values)?,
        };
        match (level, exclusion.images.is_empty()) {
            (Level::Container, true) => return Err(images.invalid("is required for a control of containers")),
            (Level::Pod, false) => return Err(images.invalid("must be empty for a control of the pod")),
            _ => {}
        }
        match (&exclusion.field, exclusion.values.is_empty()) {
            (Some(_), true) => Err(values.invalid("is required with restrictedField")),
            (None, false) => Err(field.invalid("is required with values")),
            _ => Ok(exclusion),
        }
    }

    pub(super) fn remove_from(&self, findings: &mut Vec<Finding>) {
        findings.retain(|finding| !(self.reaches(finding.image) && self.covers(finding)));
        if self.images.is_empty() {
            // Kyverno tries an exclusion for the pod on a pod with one bare container, and so excuses one container
            // for a field that is missing both there and on the pod. Policies for pods of one container rely on it.
            let is_missing = |it: &Finding| it.value.is_null() && it.field.starts_with("spec.containers[");
            if let Some(index) = findings.iter().position(|finding| is_missing(finding) && self.covers(finding)) {
                findings.remove(index);
            }
        }
    }

    fn reaches(&self, image: Option<&str>) -> bool {
        image.map_or(self.images.is_empty(), |image| matches_any(&self.images, image))
    }

    fn covers(&self, finding: &Finding) -> bool {
        let covers_field = |field: &String| {
            *field == generalised(&finding.field) && finding.values.iter().all(|it| matches_any(&self.values, it))
        };
        self.checks.contains(&finding.check) && self.field.as_ref().is_none_or(covers_field)
    }
}

fn matches_any(patterns: &[String], text: &str) -> bool {
    patterns.iter().any(|pattern| wildcard::matches(pattern, text))
}

/// An exception for a controller may name the field as the message does.
fn within_pod(field: &str) -> &str {
    let prefixes = ["spec.jobTemplate.spec.template.", "spec.template."];
    prefixes.iter().find_map(|prefix| field.strip_prefix(prefix)).unwrap_or(field)
}

/// With `*` for each run of digits, even within an annotation's key, as in Kyverno.
fn generalised(field: &str) -> String {
    let mut characters = Vec::from_iter(field.chars().map(|it| if it.is_ascii_digit() { '*' } else { it }));
    characters.dedup_by(|a, b| *a == '*' && *b == '*');
    String::from_iter(characters)
}
