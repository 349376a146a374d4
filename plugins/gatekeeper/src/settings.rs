use serde::Deserialize;

pub(crate) const OPERATIONS: [&str; 4] = ["CREATE", "UPDATE", "DELETE", "CONNECT"];

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Settings {
    /// Which code runs if a template has both.
    pub preferred_engine: Engine,
    /// What constraints are asked about, unless their template names its own operations.
    pub operations: Vec<String>,
    /// The only namespace whose `Config` counts. A tenant could otherwise exclude itself.
    pub namespace: String,
    /// Takes the place of the webhook's and the audit's.
    pub enforcement_point: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
pub(crate) enum Engine {
    K8sNativeValidation,
    Rego,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            preferred_engine: Engine::K8sNativeValidation,
            operations: vec!["CREATE".into(), "UPDATE".into()],
            namespace: "gatekeeper-system".into(),
            enforcement_point: None,
        }
    }
}

impl Settings {
    pub(crate) fn check(&self) -> Result<(), String> {
        if self.operations.is_empty() || self.operations.iter().any(|given| !OPERATIONS.contains(&given.as_str())) {
            return Err(format!("config.operations: must list some of {}", OPERATIONS.join(", ")));
        }
        Ok(())
    }

    /// Whether the cases of a suite are being run, with no webhook in front and no cluster behind.
    pub(crate) fn is_gator(&self) -> bool {
        self.enforcement_point.as_deref() == Some("gator.gatekeeper.sh")
    }
}
