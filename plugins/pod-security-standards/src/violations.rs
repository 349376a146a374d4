//! What is wrong with a pod, field by field.

use std::fmt;

use crate::pod::Place;

/// The checks that make up the standards, in the order that Kubernetes reports them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    AllowPrivilegeEscalation,
    AppArmorProfile,
    BaselineCapabilities,
    RestrictedCapabilities,
    HostNamespaces,
    HostPathVolumes,
    HostPorts,
    HostProbesAndHooks,
    Privileged,
    ProcMount,
    RestrictedVolumes,
    RunAsNonRoot,
    RunAsUser,
    SeLinuxOptions,
    BaselineSeccompProfile,
    RestrictedSeccompProfile,
    Sysctls,
    WindowsHostProcess,
}

/// It displays as a sentence, such as `spec.hostPID must not be true`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    pub check: Check,
    /// A path within the pod.
    pub field: String,
    /// What the standard demands of that field.
    pub demand: String,
    /// The forbidden item, if the field is a list that has one.
    pub item: Option<String>,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.field, self.demand)
    }
}

pub(crate) struct Violations {
    pub found: Vec<Violation>,
    /// Each check reports all that it finds in the pod as it is written, whatever the others report.
    pub is_separate: bool,
}

/// Where one check adds its violations.
pub(crate) struct Findings<'a> {
    check: Check,
    found: &'a mut Vec<Violation>,
    pub is_separate: bool,
}

impl Violations {
    pub(crate) fn of(&mut self, check: Check) -> Findings<'_> {
        Findings { check, found: &mut self.found, is_separate: self.is_separate }
    }
}

impl Findings<'_> {
    pub(crate) fn add(&mut self, at: Place, field: impl fmt::Display, demand: impl fmt::Display) {
        let field = format!("{at}.{field}");
        self.found.push(Violation { check: self.check, field, demand: demand.to_string(), item: None });
    }

    pub(crate) fn add_item(&mut self, at: Place, list: &str, item: &str) {
        let demand = format!("must not include {item:?}");
        self.found.push(Violation {
            check: self.check,
            field: format!("{at}.{list}"),
            demand,
            item: Some(item.into()),
        });
    }
}
