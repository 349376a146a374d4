//! Refuses Deployments that don't say who owns them.

use reeve_sdk::prelude::*;

/// The fields are the settings under `config` in the plugin config.
#[derive(Deserialize)]
#[serde(default)]
struct Policy {
    label: String,
}

impl Default for Policy {
    fn default() -> Self {
        Self { label: "owner".into() }
    }
}

/// Only the fields that the rule reads. Cargo.toml says how to get Kubernetes' whole types.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Deployment {
    metadata: Metadata,
}

impl Plugin for Policy {
    fn describe(&self) -> Result<Description> {
        Ok(Description::new(env!("CARGO_PKG_VERSION")).admits(Admits::writes("apps", ["deployments"])))
    }
}

impl Admit for Policy {
    fn admit(&self, _: &Context, review: &Review) -> Result<Ruling> {
        let deployment: Deployment = review.parse()?.unwrap_or_default();
        if !deployment.metadata.labels.contains_key(&self.label) {
            return Ok(Ruling::deny(format!("the Deployment needs the label {}", self.label)));
        }
        Ok(Ruling::allow())
    }
}

reeve_sdk::export!(Policy: admit);

/// `cargo test` runs the plugin natively, for what is easier to say in Rust than in cases/.
#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use reeve_sdk::testing::World;

    use super::*;

    #[test]
    fn a_deployment_with_no_labels_is_refused() {
        let review = Review::create(Kind::kubernetes("apps", "Deployment").at("shop", "web"), &json!({}));
        let ruling = World::<Policy>::new(json!({})).settle().admit(&review, SystemTime::now());
        assert!(ruling.unwrap().denial.is_some());
    }
}
