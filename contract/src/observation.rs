use serde::{Serialize, de::DeserializeOwned};

use crate::{METRICS_KEY, POLICY_KEY, PolicyState, Sample};

/// A value stored under a key of the plugin's own index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub key: String,
    pub value: Vec<u8>,
}

/// A unit of work. It runs when first named, when its payload changes, and when its reads do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    pub key: String,
    pub payload: Vec<u8>,
}

impl Unit {
    /// A unit with no payload.
    pub fn new(key: impl Into<String>) -> Self {
        Self { key: key.into(), payload: Vec::new() }
    }

    /// A unit whose payload is this value as JSON.
    pub fn with(key: impl Into<String>, payload: &impl Serialize) -> serde_json::Result<Self> {
        Ok(Self { key: key.into(), payload: serde_json::to_vec(payload)? })
    }

    /// Reads a payload that [`Unit::with`] wrote.
    pub fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_slice(&self.payload)
    }
}

/// The index entries and units of work that come from one object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Observation {
    pub entries: Vec<Entry>,
    pub units: Vec<Unit>,
}

impl Observation {
    /// Stores this value, as JSON, under the key.
    pub fn entry(mut self, key: impl Into<String>, value: &impl Serialize) -> serde_json::Result<Self> {
        self.entries.push(Entry { key: key.into(), value: serde_json::to_vec(value)? });
        Ok(self)
    }

    /// Reports the value that a [metric](crate::Description::metric) has for this object.
    #[must_use]
    pub fn sample(mut self, sample: Sample) -> Self {
        let Sample { name, value, labels } = sample;
        let value = serde_json::json!({"name": name, "value": value, "labels": labels}).to_string().into();
        self.entries.push(Entry { key: METRICS_KEY.into(), value });
        self
    }

    /// Says that the object is a policy in a good version. The host remembers it, across restarts too.
    #[must_use]
    pub fn usable(self) -> Self {
        self.policy(&PolicyState { usable: true, problem: None })
    }

    /// Has status name a problem of the object. Unless it is also [usable](Observation::usable), the index keeps
    /// the entries of its last usable version, if it has had one.
    #[must_use]
    pub fn problem(self, message: impl Into<String>) -> Self {
        self.policy(&PolicyState { usable: false, problem: Some(message.into()) })
    }

    fn policy(mut self, state: &PolicyState) -> Self {
        self.entries.push(Entry { key: POLICY_KEY.into(), value: serde_json::to_vec(state).unwrap_or_default() });
        self
    }

    #[must_use]
    pub fn unit(mut self, unit: Unit) -> Self {
        self.units.push(unit);
        self
    }
}
