//! A ChaosToolkitExperiment as it is stored. Its author can write all of it, the status too.

use reeve_sdk::prelude::*;
use serde_json::value::RawValue;

pub(crate) const EXPERIMENT: Kind = Kind::kubernetes("chaostoolkit.org", "ChaosToolkitExperiment");
pub(crate) const FINALIZER: &str = "reeve.dev/chaos";
pub(crate) const RUN: &str = "reeve.dev/run";
pub(crate) const PAUSED: &str = "reeve.dev/paused";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Place {
    pub namespace: String,
    pub name: String,
}

pub(crate) struct Experiment {
    pub metadata: Metadata,
    pub spec: Value,
    pub status: Value,
}

/// Read in two steps, so that nothing an author writes can fail the call and so evade the kill switch.
#[derive(Deserialize)]
struct Unparsed {
    metadata: Metadata,
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
}

impl Experiment {
    /// None if it is gone, even where another has taken its name.
    pub(crate) fn read(cx: &Context, place: &Place, uid: &str) -> Result<Option<Self>> {
        // What is nested too deeply to parse reads as `false`, which is no valid spec.
        let parse = |raw: Option<Box<RawValue>>| {
            raw.map_or(Value::Null, |raw| serde_json::from_str(raw.get()).unwrap_or(false.into()))
        };
        let found = cx.get::<Unparsed>(&EXPERIMENT.at(&place.namespace, &place.name))?;
        let found = found.filter(|found| found.metadata.uid == uid);
        Ok(found.map(|found| Self { metadata: found.metadata, spec: parse(found.spec), status: parse(found.status) }))
    }

    pub(crate) fn place(&self) -> Place {
        Place { namespace: self.metadata.namespace.clone(), name: self.metadata.name.clone() }
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.metadata.annotation(PAUSED).is_some_and(|value| value != "false")
    }

    /// Whether it asks for a schedule, valid or not.
    pub(crate) fn is_scheduled(&self) -> bool {
        !self.spec["schedule"].is_null()
    }

    /// Stands for the value of [`RUN`], which may be long.
    pub(crate) fn token(&self) -> Option<String> {
        self.metadata.annotation(RUN).map(crate::child::digest)
    }

    /// None if the field is of the wrong type.
    pub(crate) fn keeps_children(&self) -> Option<bool> {
        let keep = &self.spec["keep_resources_on_delete"];
        if keep.is_null() { Some(false) } else { keep.as_bool() }
    }
}
