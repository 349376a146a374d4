//! The release of Kubernetes whose standards apply.

use serde::Deserialize;
use serde_json::Value;

/// The minor version: 34 for v1.34.
#[derive(Clone, Copy, PartialEq, PartialOrd, Deserialize)]
#[serde(try_from = "Value")]
pub struct Version(u8);

impl Version {
    /// The newest whose rules are known.
    const LATEST: Self = Self(37);

    /// Whether it is v1.`minor` or later.
    pub(crate) fn is_at_least(self, minor: u8) -> bool {
        self.0 >= minor
    }
}

/// Later versions allow more, so an upgrade of Reeve never moves it.
impl Default for Version {
    fn default() -> Self {
        Self(34)
    }
}

/// It takes any value, so that the number 1.34 gets the same advice as any other misspelling.
impl TryFrom<Value> for Version {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let text = value.as_str().unwrap_or_default();
        let numbered = (0..=Self::LATEST.0).find(|minor| text == format!("v1.{minor}")).map(Self);
        numbered
            .or((text == "latest").then_some(Self::LATEST))
            .ok_or_else(|| format!("must be `latest`, or a version from v1.0 to v1.{}", Self::LATEST.0))
    }
}
