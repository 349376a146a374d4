//! The ownership mark: stored on each applied object, so that it outlives the process.
//!
//! Where an object's users can write its annotations, the mark is signed and names the object's UID. A new
//! object has no UID yet, so its first mark names the time instead, and a second write binds it to the UID.

use std::{fmt, sync::Arc, time::UNIX_EPOCH};

use reeve_contract::{OWNER_ANNOTATION, ObjectRef, Options, PLUGIN_LABEL};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::OwnershipKey;
use crate::{Meta, store::compare};

const UNSIGNED: u32 = 1;
const SIGNED: u32 = 2;
/// How far the creation of an object may be from the time in its mark. It covers slow writes and skewed clocks.
const CREATION_WINDOW_SECONDS: u64 = 300;

/// A plugin in one installation of Reeve.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub installation: String,
    pub plugin: String,
}

/// The keys of a unit's ancestors, then its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct UnitPath(pub Vec<Arc<str>>);

impl fmt::Display for UnitPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(" > "))
    }
}

/// The value of [`OWNER_ANNOTATION`].
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mark {
    version: u32,
    installation: String,
    plugin: String,
    pub unit: UnitPath,
    /// People and controllers copy annotations to other objects, which must not become ours.
    object: String,
    /// A digest of the applied fields' names, by which a dropped field is noticed. No value is in it.
    fields: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retain: bool,
    /// The position in `unit` of the one whose going leaves the object in place.
    #[serde(default, skip_serializing_if = "Option::is_none", rename = "orphanWith")]
    pub orphan_with: Option<u8>,
    /// Stands for the version and settings that last wrote the object. No write is made to change it.
    #[serde(default, skip_serializing_if = "Option::is_none", rename = "edition")]
    pub plugin_revision: Option<String>,
    /// Stands for the version of the stored policy for which it was last written. No write is made to change it.
    #[serde(default, skip_serializing_if = "Option::is_none", rename = "policy")]
    pub policy_revision: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    subject: Option<Subject>,
    /// Of the mark's JSON without this field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    signature: Option<String>,
}

/// Which of the objects that have ever had one name a signed mark is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Subject {
    Uid(String),
    /// In seconds since 1970.
    CreatedAt(u64),
}

/// What an object is written for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Revisions<'a> {
    pub plugin: Option<&'a str>,
    pub policy: Option<&'a str>,
}

pub(crate) struct Signing<'a> {
    pub key: &'a OwnershipKey,
    pub subject: Subject,
}

/// How well a mark shows that Reeve made or adopted the very object that bears it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Proof {
    /// It names the object's UID, or it is stored where only Reeve writes.
    Bound,
    /// It names the time at which the server created the object.
    CreationTime,
    /// It was signed for an earlier object of this name, as after a restore from a backup.
    OtherObject,
    /// It has no valid signature, but was already on the object when the key was made.
    PredatesKey,
}

impl Proof {
    /// With a weaker proof, the plugin must first apply the object again.
    pub(crate) fn allows_pruning(self) -> bool {
        matches!(self, Self::Bound | Self::CreationTime)
    }
}

/// Whose an object is, seen from one plugin.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Ownership {
    Ours(Mark, Proof),
    /// Who owns it, in words for an error.
    Theirs(String),
}

impl Mark {
    fn parse(text: &str) -> Option<Self> {
        serde_json::from_str::<Self>(text).ok().filter(|mark| matches!(mark.version, UNSIGNED | SIGNED))
    }

    fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// None if the mark is not genuine.
    fn prove(&mut self, key: &OwnershipKey, object: &Meta) -> Option<Proof> {
        let signature = self.signature.take();
        if !signature.is_some_and(|signature| key.verify(&self.to_json(), &signature)) {
            return key.is_earlier_mark(object).then_some(Proof::PredatesKey);
        }
        let created = object.created.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let is_near = |time: u64| created.is_some_and(|it| it.as_secs().abs_diff(time) <= CREATION_WINDOW_SECONDS);
        Some(match &self.subject {
            Some(Subject::Uid(uid)) if *uid == object.uid => Proof::Bound,
            Some(Subject::CreatedAt(time)) if is_near(*time) => Proof::CreationTime,
            _ => Proof::OtherObject,
        })
    }
}

impl Owner {
    /// Puts the marks into a body whose `metadata`, labels and annotations are maps or absent.
    pub(crate) fn stamp(&self, body: &mut Value, target: &ObjectRef, unit: &UnitPath, options: &Options) {
        let mark = Mark {
            version: UNSIGNED,
            installation: self.installation.clone(),
            plugin: self.plugin.clone(),
            unit: unit.clone(),
            object: identity(target),
            fields: compare::shape(body),
            retain: options.retain,
            orphan_with: options.orphan_with.and_then(|position| position.try_into().ok()),
            plugin_revision: None,
            policy_revision: None,
            subject: None,
            signature: None,
        };
        body["metadata"]["annotations"][OWNER_ANNOTATION] = mark.to_json().into();
        body["metadata"]["labels"][PLUGIN_LABEL] = self.plugin.as_str().into();
    }

    /// `key` is none for a source in which only Reeve can write a mark.
    pub(crate) fn ownership(&self, target: &ObjectRef, meta: &Meta, key: Option<&OwnershipKey>) -> Ownership {
        let nobody = || Ownership::Theirs("was not made by Reeve".into());
        let Some(text) = meta.annotations.get(OWNER_ANNOTATION) else { return nobody() };
        match Mark::parse(text) {
            None => Ownership::Theirs("has an ownership mark that this version of Reeve can't read".into()),
            Some(mark) if mark.object != identity(target) => nobody(),
            Some(mut mark) if mark.installation == self.installation && mark.plugin == self.plugin => {
                match key.map_or(Some(Proof::Bound), |key| mark.prove(key, meta)) {
                    Some(proof) => Ownership::Ours(mark, proof),
                    None => Ownership::Theirs("has an ownership mark that Reeve did not sign".into()),
                }
            }
            Some(Mark { plugin, installation, .. }) => {
                Ownership::Theirs(format!("belongs to the plugin {plugin:?} of the installation {installation:?}"))
            }
        }
    }
}

/// Adds to a body's mark the parts that are never a reason to apply the body again.
pub(crate) fn complete_mark(body: &mut Value, revisions: Revisions, signing: Option<Signing>) {
    let Some(text) = body.pointer_mut("/metadata/annotations").and_then(|all| all.get_mut(OWNER_ANNOTATION)) else {
        return;
    };
    let Some(mark) = text.as_str().and_then(Mark::parse) else { return };
    let (plugin_revision, policy_revision) = (revisions.plugin.map(str::to_owned), revisions.policy.map(Arc::from));
    let mut mark = Mark { version: UNSIGNED, plugin_revision, policy_revision, subject: None, signature: None, ..mark };
    if let Some(Signing { key, subject }) = signing {
        mark.version = SIGNED;
        mark.subject = Some(subject);
        mark.signature = Some(key.sign(&mark.to_json()));
    }
    *text = mark.to_json().into();
}

/// Undoes [`complete_mark`], so that a live body can be compared with a wanted one.
pub(crate) fn strip_mark(body: &mut Value) {
    complete_mark(body, Revisions::default(), None);
}

/// Leaves out the source, whose name is the operator's to change.
fn identity(target: &ObjectRef) -> String {
    format!("{}/{}/{}", target.kind.qualified(), target.namespace, target.name)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use reeve_contract::Kind;
    use serde_json::json;

    use super::*;

    /// As they are stored in users' clusters. They must read the same in every later release.
    const STORED: &str = r#"{"version":1,"installation":"reeve","plugin":"mirror","unit":["db","team-a"],"object":"Secret/team-a/db","fields":"71658dff0e122802"}"#;
    const STORED_BOUND: &str = r#"{"version":2,"installation":"reeve","plugin":"mirror","unit":["db","team-a"],"object":"Secret/team-a/db","fields":"71658dff0e122802","edition":"0123456789abcdef","subject":{"uid":"1234"},"signature":"f7583a5fe4861c6b45b296da349b001a"}"#;
    const STORED_NEW: &str = r#"{"version":2,"installation":"reeve","plugin":"mirror","unit":["db","team-a"],"object":"Secret/team-a/db","fields":"71658dff0e122802","edition":"0123456789abcdef","subject":{"createdAt":9000},"signature":"8e2d6ae9ff2c9e4bebbf25d2aaa91f94"}"#;

    fn owner(installation: &str, plugin: &str) -> Owner {
        Owner { installation: installation.into(), plugin: plugin.into() }
    }

    fn key() -> OwnershipKey {
        OwnershipKey::new([7; 32])
    }

    fn object(mark: &str, uid: &str, created: u64) -> Meta {
        let annotations = [(OWNER_ANNOTATION.into(), mark.into())].into();
        let created = Some(UNIX_EPOCH + Duration::from_secs(created));
        Meta { annotations, uid: uid.into(), created, ..Meta::default() }
    }

    fn is_ours(owner: &Owner, target: &ObjectRef, mark: &str) -> bool {
        matches!(owner.ownership(target, &object(mark, "", 0), None), Ownership::Ours(..))
    }

    fn proof(key: &OwnershipKey, object: &Meta) -> Option<Proof> {
        match owner("reeve", "mirror").ownership(&Kind::SECRET.at("team-a", "db"), object, Some(key)) {
            Ownership::Ours(_, proof) => Some(proof),
            Ownership::Theirs(_) => None,
        }
    }

    #[test]
    fn the_stored_form_is_fixed_and_holds_no_value() {
        for value in ["one", "another"] {
            let mut body = json!({"data": {"password": value}});
            let unit = UnitPath(vec!["db".into(), "team-a".into()]);
            owner("reeve", "mirror").stamp(&mut body, &Kind::SECRET.at("team-a", "db"), &unit, &Options::default());
            assert_eq!(body["metadata"]["annotations"][OWNER_ANNOTATION], STORED);
        }
    }

    #[test]
    fn what_completes_a_mark_is_stored_last_and_comes_off_again() {
        let key = key();
        let with_revision = STORED.replace('}', r#","edition":"0123456789abcdef"}"#);
        for (subject, stored) in [
            (None, with_revision.as_str()),
            (Some(Subject::Uid("1234".into())), STORED_BOUND),
            (Some(Subject::CreatedAt(9000)), STORED_NEW),
        ] {
            let mut body = json!({"metadata": {"annotations": {OWNER_ANNOTATION: STORED}}});
            let revisions = Revisions { plugin: Some("0123456789abcdef"), policy: None };
            complete_mark(&mut body, revisions, subject.map(|subject| Signing { key: &key, subject }));
            assert_eq!(body["metadata"]["annotations"][OWNER_ANNOTATION], stored);
            strip_mark(&mut body);
            assert_eq!(body["metadata"]["annotations"][OWNER_ANNOTATION], STORED);
        }
    }

    #[test]
    fn the_stored_form_of_what_a_policy_has_made_is_fixed() {
        let (mut body, mut options) = (json!({"data": {"password": "one"}}), Options::default());
        options.orphan_with = Some(0);
        let unit = UnitPath(vec!["db".into(), "team-a".into()]);
        owner("reeve", "mirror").stamp(&mut body, &Kind::SECRET.at("team-a", "db"), &unit, &options);
        complete_mark(&mut body, Revisions { plugin: Some("01"), policy: Some("ab") }, None);
        let stored = STORED.replace('}', r#","orphanWith":0,"edition":"01","policy":"ab"}"#);
        assert_eq!(body["metadata"]["annotations"][OWNER_ANNOTATION], stored);
        strip_mark(&mut body);
        assert_eq!(body["metadata"]["annotations"][OWNER_ANNOTATION], STORED.replace('}', r#","orphanWith":0}"#));
    }

    #[test]
    fn a_mark_counts_only_for_its_own_object_plugin_installation_and_version() {
        let (us, target) = (owner("reeve", "mirror"), Kind::SECRET.at("team-a", "db"));
        assert!(is_ours(&us, &target, STORED));
        assert!(!is_ours(&us, &Kind::SECRET.at("team-b", "db"), STORED));
        assert!(!is_ours(&owner("reeve", "other"), &target, STORED));
        assert!(!is_ours(&owner("staging", "mirror"), &target, STORED));
        assert!(!is_ours(&us, &target, &STORED.replace(r#""version":1"#, r#""version":3"#)));
        assert!(!is_ours(&us, &target, "garbage"));
    }

    #[test]
    fn a_signed_mark_proves_only_the_object_that_it_was_signed_for() {
        assert_eq!(proof(&key(), &object(STORED_BOUND, "1234", 0)), Some(Proof::Bound));
        assert_eq!(proof(&key(), &object(STORED_BOUND, "5678", 0)), Some(Proof::OtherObject));
        assert_eq!(proof(&key(), &object(STORED_NEW, "1234", 9001)), Some(Proof::CreationTime));
        assert_eq!(proof(&key(), &object(STORED_NEW, "1234", 9301)), Some(Proof::OtherObject));
        assert_eq!(proof(&key(), &object(STORED_NEW, "1234", 8699)), Some(Proof::OtherObject));
    }

    #[test]
    fn a_mark_that_is_edited_unsigned_or_signed_with_another_key_proves_nothing() {
        let (unsigned, signature) = STORED_BOUND.split_once(r#","signature":""#).unwrap();
        for mark in [
            STORED.to_owned(),
            STORED_BOUND.replace(r#"["db","#, r#"["gone","#),
            STORED_BOUND.replace(r#""edition""#, r#""retain":true,"edition""#),
            format!("{unsigned}}}"),
            format!(r#"{unsigned},"signature":""}}"#),
            format!(r#"{unsigned},"signature":"{}"}}"#, &signature[..2]),
        ] {
            assert!(Mark::parse(&mark).is_some(), "{mark}");
            assert_eq!(proof(&key(), &object(&mark, "1234", 0)), None, "{mark}");
        }
        assert_eq!(proof(&key(), &object(&STORED_BOUND.replace(r#""1234""#, r#""5678""#), "5678", 0)), None);
        assert_eq!(proof(&OwnershipKey::new([8; 32]), &object(STORED_BOUND, "1234", 0)), None);
    }

    #[test]
    fn an_earlier_mark_is_accepted_only_as_it_was_and_where_it_was() {
        let mut key = key();
        key.accept_earlier_mark(&object(STORED, "1234", 0));
        assert_eq!(proof(&key, &object(STORED, "1234", 0)), Some(Proof::PredatesKey));
        assert_eq!(proof(&key, &object(STORED, "5678", 0)), None);
        assert_eq!(proof(&key, &object(&STORED.replace(r#"["db","#, r#"["gone","#), "1234", 0)), None);
    }
}
