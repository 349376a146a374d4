//! A call's reads: taken down from the engine's host, and played back in its place.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use parking_lot::Mutex;
use reeve_contract::{Child, Detail, Filter, Host, Kind, Object, ObjectRef, Packed, ReadError};
use reeve_core::{CallHost, Reference, SharedHost};
use serde::{Deserialize, Serialize};

use super::{MAX_RECORDING_BYTES, input::as_it_was};
use crate::{Bytes, Given, is_default};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Read {
    pub asked: Asked,
    pub found: Found,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "lowercase")]
pub(super) enum Asked {
    Get {
        object: Reference,
        whole: bool,
    },
    List {
        /// Its namespace may be empty for all, and its name is a prefix.
        objects: Reference,
        #[serde(default, skip_serializing_if = "is_default")]
        labels: String,
        whole: bool,
    },
    Lookup(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Found {
    Objects(Vec<Given>),
    Values(Vec<Bytes>),
    Unavailable(String),
    Denied(String),
    Invalid(String),
}

impl Asked {
    fn get(target: &ObjectRef, detail: Detail) -> Self {
        Self::Get { object: target.into(), whole: detail == Detail::Whole }
    }

    fn list(kind: &Kind, Filter { namespace, name_prefix, labels }: &Filter, detail: Detail) -> Self {
        let objects = (&kind.at(namespace, name_prefix)).into();
        Self::List { objects, labels: labels.clone(), whole: detail == Detail::Whole }
    }
}

impl fmt::Display for Asked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Get { object, .. } => object.fmt(f),
            Self::List { objects, labels, .. } => f.write_str(format!("the list of {objects}* {labels}").trim_end()),
            Self::Lookup(key) => write!(f, "the index under {key:?}"),
        }
    }
}

impl From<&ReadError> for Found {
    fn from(error: &ReadError) -> Self {
        match error.clone() {
            ReadError::Unavailable(why) => Self::Unavailable(why),
            ReadError::Denied(why) => Self::Denied(why),
            ReadError::Invalid(why) => Self::Invalid(why),
        }
    }
}

pub(super) struct ReadLog {
    host: SharedHost,
    /// With their size.
    reads: Mutex<(BTreeMap<Asked, Found>, usize)>,
}

impl ReadLog {
    pub(super) fn new(host: SharedHost) -> Self {
        Self { host, reads: Mutex::default() }
    }

    /// None if they were too many to keep.
    pub(super) fn reads(&self) -> Option<Vec<Read>> {
        let (reads, bytes) = std::mem::take(&mut *self.reads.lock());
        (bytes <= MAX_RECORDING_BYTES).then(|| reads.into_iter().map(|(asked, found)| Read { asked, found }).collect())
    }

    fn note(&self, asked: Asked, bytes: usize, found: impl FnOnce() -> Found) {
        let (reads, total) = &mut *self.reads.lock();
        if *total <= MAX_RECORDING_BYTES && !reads.contains_key(&asked) {
            *total += bytes + asked.to_string().len();
            reads.extend((*total <= MAX_RECORDING_BYTES).then(|| (asked, found())));
        }
    }

    fn note_objects(&self, asked: Asked, objects: Result<Vec<Object>, ReadError>) -> Result<Vec<Object>, ReadError> {
        let given = |Object { reference, body }: &Object| Given::from_json(reference, body);
        self.note(asked, objects.iter().flatten().map(|object| object.body.len()).sum(), || {
            objects.as_ref().map_or_else(Found::from, |objects| Found::Objects(objects.iter().map(given).collect()))
        });
        objects
    }
}

impl CallHost for ReadLog {}

impl Host for ReadLog {
    fn get(&self, target: &ObjectRef, detail: Detail) -> Result<Option<String>, ReadError> {
        let object = |body| Object { reference: target.clone(), body };
        let found = self.host.get(target, detail).map(|body| Vec::from_iter(body.map(object)));
        Ok(self.note_objects(Asked::get(target, detail), found)?.pop().map(|object| object.body))
    }

    fn list(&self, kind: &Kind, filter: &Filter, detail: Detail) -> Result<Vec<Object>, ReadError> {
        self.note_objects(Asked::list(kind, filter, detail), self.host.list(kind, filter, detail))
    }

    fn lookup(&self, key: &str, values: &mut Packed) -> Result<(), ReadError> {
        let mut found = Packed::default();
        let read = self.host.lookup(key, &mut found);
        self.note(Asked::Lookup(key.into()), found.as_ref().len(), || match &read {
            Ok(()) => Found::Values(found.items().map(|value| Bytes(value.into())).collect()),
            Err(error) => error.into(),
        });
        read.map(|()| values.extend(found.items()))
    }

    fn children(&self) -> Vec<Child> {
        self.host.children()
    }

    fn now(&self) -> u64 {
        self.host.now()
    }
}

/// What is not in the read log is unavailable, since nobody knows that it was absent.
pub(super) struct Playback {
    reads: BTreeMap<Asked, Found>,
    children: Vec<Child>,
    now_ms: u64,
    missed: Mutex<BTreeSet<Asked>>,
}

impl Playback {
    pub(super) fn new(reads: &[Read], children: Vec<Child>, now_ms: u64) -> Self {
        let reads = reads.iter().cloned().map(|Read { asked, found }| (asked, found)).collect();
        Self { reads, children, now_ms, missed: Mutex::default() }
    }

    pub(super) fn missed(&self) -> Vec<String> {
        self.missed.lock().iter().map(Asked::to_string).collect()
    }

    fn find(&self, asked: Asked) -> Result<(&[Given], &[Bytes]), ReadError> {
        match self.reads.get(&asked) {
            Some(Found::Objects(objects)) => Ok((objects, &[])),
            Some(Found::Values(values)) => Ok((&[], values)),
            Some(Found::Unavailable(why)) => Err(ReadError::Unavailable(why.clone())),
            Some(Found::Denied(why)) => Err(ReadError::Denied(why.clone())),
            Some(Found::Invalid(why)) => Err(ReadError::Invalid(why.clone())),
            None => {
                let why = format!("{asked} is not in the recording");
                self.missed.lock().insert(asked);
                Err(ReadError::Unavailable(why))
            }
        }
    }
}

impl CallHost for Playback {}

impl Host for Playback {
    fn get(&self, target: &ObjectRef, detail: Detail) -> Result<Option<String>, ReadError> {
        Ok(self.find(Asked::get(target, detail))?.0.first().map(|given| as_it_was(given).body))
    }

    fn list(&self, kind: &Kind, filter: &Filter, detail: Detail) -> Result<Vec<Object>, ReadError> {
        Ok(self.find(Asked::list(kind, filter, detail))?.0.iter().map(as_it_was).collect())
    }

    fn lookup(&self, key: &str, values: &mut Packed) -> Result<(), ReadError> {
        self.find(Asked::Lookup(key.into())).map(|(_, found)| values.extend(found.iter().map(|value| &value.0)))
    }

    fn children(&self) -> Vec<Child> {
        self.children.clone()
    }

    fn now(&self) -> u64 {
        self.now_ms
    }
}
