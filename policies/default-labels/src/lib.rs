//! Adds labels to the Pods and Deployments that lack them.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use reeve_sdk::{patch, prelude::*};

#[derive(Deserialize)]
struct DefaultLabels {
    #[serde(default)]
    labels: BTreeMap<String, String>,
}

impl Plugin for DefaultLabels {
    fn describe(&self) -> Result<Description> {
        // With one bad label, the API server would refuse every Pod.
        if let Some((key, value)) =
            self.labels.iter().find(|(key, value)| !names::is_label_key(key) || !names::is_label_value(value))
        {
            return Err(format!("config.labels: {key:?}: {value:?} is not a valid label").into());
        }
        Ok(Description::new(env!("CARGO_PKG_VERSION"))
            .uses(Access::to(&Kind::POD, [Right::Mutate]))
            .uses(Access::to(&Kind::kubernetes("apps", "Deployment"), [Right::Mutate]))
            .admits(Admits::writes("", ["pods"]))
            .admits(Admits::writes("apps", ["deployments"])))
    }
}

impl Admit for DefaultLabels {
    fn admit(&self, _: &Context, review: &Review) -> Result<Ruling> {
        let mut object: Value = review.parse()?.unwrap_or_default();
        for (key, default) in &self.labels {
            let label = &mut object["metadata"]["labels"][key];
            if label.is_null() {
                *label = json!(default);
            }
        }
        patch::changed(review, &object)
    }
}

reeve_sdk::export!(DefaultLabels: admit);
