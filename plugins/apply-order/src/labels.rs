//! Labels, and the selectors of webhooks and policies.

use reeve_sdk::prelude::*;

/// A list, since a map costs a large set far more memory.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Labels(Vec<(String, String)>);

impl Labels {
    pub(crate) const NONE: Self = Self(Vec::new());

    pub(crate) fn of(map: &Value) -> Self {
        let pairs = map.as_object().into_iter().flatten();
        Self(pairs.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub(crate) fn get(&self, wanted: &str) -> Option<&str> {
        self.pairs().find(|(key, _)| *key == wanted).map(|(_, value)| value)
    }

    pub(crate) fn include(&self, wanted: &Self) -> bool {
        wanted.pairs().all(|(key, value)| self.get(key) == Some(value))
    }
}

/// Whether a label selector, which may be null, chooses the thing whose labels `label` gives.
pub(crate) fn selects<'a>(selector: &Value, label: impl Fn(&str) -> Option<&'a str>) -> bool {
    let holds = |term: &Value| {
        let found = term["key"].as_str().and_then(&label);
        let is_listed =
            found.is_some_and(|found| term["values"].as_array().into_iter().flatten().any(|it| it == found));
        match term["operator"].as_str() {
            Some("In") => is_listed,
            Some("NotIn") => !is_listed,
            Some("DoesNotExist") => found.is_none(),
            _ => found.is_some(),
        }
    };
    selector["matchLabels"].as_object().into_iter().flatten().all(|(key, value)| label(key) == value.as_str())
        && selector["matchExpressions"].as_array().into_iter().flatten().all(holds)
}
