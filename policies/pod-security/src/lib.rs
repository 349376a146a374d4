//! Enforces the Pod Security Standards of a chosen version of Kubernetes.
//!
//! The rules are in the crate `reeve-pod-security`. [`workload`] finds the pod in an object, and says which updates
//! are checked.

#[cfg(test)]
mod tests;
mod workload;

use reeve_pod_security::{Standard, Version};
use reeve_sdk::prelude::*;

use crate::workload::Shape;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSecurity {
    level: Standard,
    version: Version,
    exempt_namespaces: Vec<String>,
}

impl Plugin for PodSecurity {
    fn describe(&self) -> Result<Description> {
        // It declares no `admit_fields`. It reads so much of a pod that cutting out the rest saves no time.
        let mut description = Description::new(env!("CARGO_PKG_VERSION"));
        description.admits = reeve_sdk::workload::admits();
        Ok(description)
    }
}

impl Admit for PodSecurity {
    fn admit(&self, _: &Context, review: &Review) -> Result<Ruling> {
        if self.exempt_namespaces.contains(&review.target.namespace) {
            return Ok(Ruling::allow());
        }
        let shape = Shape::of(&review.target.kind);
        let violations = self.level.check(&shape.pod(review)?, self.version);
        if violations.is_empty() || shape.starts_nothing_new(review)? {
            return Ok(Ruling::allow());
        }
        let sentences =
            Vec::from_iter(violations.iter().map(|violation| format!("{}{violation}", shape.path_to_pod())));
        Ok(Ruling::deny(format!("violates the {} Pod Security Standard: {}", self.level.name(), sentences.join("; "))))
    }
}

reeve_sdk::export!(PodSecurity: admit);
