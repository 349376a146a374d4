//! The checks of the Pod Security Standards, as a chosen [`Version`] of Kubernetes makes them.
//!
//! The cases of the plugin `pod-security` test each control.

mod baseline;
mod pod;
mod restricted;
mod text;
mod version;
mod violations;

use serde::Deserialize;

use crate::violations::Violations;
pub use crate::{
    pod::{OrEmpty, Pod},
    version::Version,
    violations::{Check, Violation},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standard {
    #[default]
    Baseline,
    Restricted,
}

impl Standard {
    pub fn name(self) -> &'static str {
        match self {
            Self::Baseline => "baseline",
            Self::Restricted => "restricted",
        }
    }

    /// All that the pod does which this standard forbids, each thing once.
    pub fn check(self, pod: &Pod, version: Version) -> Vec<Violation> {
        self.run_checks(pod, version, false)
    }

    /// What each [`Check`] finds on its own, for those who waive some. So a `hostPath` volume violates two, and no
    /// field is reported because another one implies it.
    pub fn check_separately(self, pod: &Pod, version: Version) -> Vec<Violation> {
        self.run_checks(pod, version, true)
    }

    fn run_checks(self, pod: &Pod, version: Version, is_separate: bool) -> Vec<Violation> {
        let mut violations = Violations { found: Vec::new(), is_separate };
        baseline::check(pod, version, &mut violations);
        if self == Self::Restricted {
            restricted::check(&pod.spec, version, &mut violations);
        }
        violations.found
    }
}
