//! What the hook `extend` adds to a description.

use serde::{Deserialize, Serialize};

use crate::{Access, Admits, ObjectRef};

/// The index key under which the host lists what `extend` has asked for and the grant lacks: for each kind, an
/// [`Access`] with the missing verbs, as JSON.
pub const UNGRANTED_KEY: &str = "reeve.dev/ungranted";

/// A field of the description that `extend` adds to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Extended {
    Admits,
    Objects,
}

/// What the stored policies need. It replaces the last extension.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Extension {
    pub admits: Vec<Admits>,
    /// A kind may be listed many times. Each is optional, whatever it says.
    pub objects: Vec<Access>,
    /// What is wrong with policies, where that depends on more than one object.
    #[serde(with = "problems")]
    pub problems: Vec<(ObjectRef, String)>,
    /// What may be a mistake, but keeps no policy from doing what it says. Unlike a problem, it fails no audit.
    #[serde(with = "problems", skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<(ObjectRef, String)>,
}

impl Extension {
    #[must_use]
    pub fn admits(mut self, rule: Admits) -> Self {
        self.admits.push(rule);
        self
    }

    #[must_use]
    pub fn uses(mut self, access: Access) -> Self {
        self.objects.push(access);
        self
    }

    #[must_use]
    pub fn problem(mut self, object: ObjectRef, message: impl Into<String>) -> Self {
        self.problems.push((object, message.into()));
        self
    }
}

mod problems {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::{Kind, ObjectRef};

    #[derive(Serialize, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Problem {
        object: Reference,
        message: String,
    }

    #[derive(Serialize, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Reference {
        source: String,
        kind: String,
        #[serde(default)]
        namespace: String,
        name: String,
    }

    pub(super) fn serialize<S: Serializer>(problems: &[(ObjectRef, String)], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(problems.iter().cloned().map(|(ObjectRef { kind, namespace, name }, message)| {
            let object = Reference { kind: kind.qualified(), source: kind.source.into(), namespace, name };
            Problem { object, message }
        }))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<(ObjectRef, String)>, D::Error> {
        let read = |Problem { object: Reference { source, kind, namespace, name }, message }| {
            (Kind::parse(&source, &kind).at(namespace, name), message)
        };
        Ok(Vec::deserialize(input)?.into_iter().map(read).collect())
    }
}
