//! The ownership mark: stored on each applied object, so that it outlives the process.

use std::{fmt, sync::Arc};

use reeve_contract::{OWNER_ANNOTATION, ObjectRef, PLUGIN_LABEL};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Meta, compare};

const VERSION: u32 = 1;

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
    /// Stands for the version and settings that last wrote the object. No write is made to change it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edition: Option<String>,
}

/// Whose an object is, seen from one plugin.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Ownership {
    Ours(Mark),
    /// In words, for a refusal.
    Theirs(String),
}

impl Owner {
    /// Puts the marks into a body whose `metadata`, labels and annotations are maps or absent.
    pub(crate) fn stamp(&self, body: &mut Value, target: &ObjectRef, unit: &UnitPath, retain: bool) {
        let mark = Mark {
            version: VERSION,
            installation: self.installation.clone(),
            plugin: self.plugin.clone(),
            unit: unit.clone(),
            object: identity(target),
            fields: compare::shape(body),
            retain,
            edition: None,
        };
        body["metadata"]["annotations"][OWNER_ANNOTATION] = serde_json::to_string(&mark).unwrap_or_default().into();
        body["metadata"]["labels"][PLUGIN_LABEL] = self.plugin.as_str().into();
    }

    pub(crate) fn ownership(&self, target: &ObjectRef, meta: &Meta) -> Ownership {
        let nobody = || Ownership::Theirs("was not made by Reeve".into());
        let Some(text) = meta.annotations.get(OWNER_ANNOTATION) else { return nobody() };
        match serde_json::from_str::<Mark>(text).ok().filter(|mark| mark.version == VERSION) {
            None => Ownership::Theirs("has an ownership mark that this version of Reeve can't read".into()),
            Some(mark) if mark.object != identity(target) => nobody(),
            Some(mark) if mark.installation == self.installation && mark.plugin == self.plugin => Ownership::Ours(mark),
            Some(Mark { plugin, installation, .. }) => {
                Ownership::Theirs(format!("belongs to the plugin {plugin:?} of the installation {installation:?}"))
            }
        }
    }
}

/// Sets the edition in a body's mark, or takes it out.
pub(crate) fn sign(body: &mut Value, edition: Option<&str>) {
    let Some(text) = body.pointer_mut("/metadata/annotations").and_then(|all| all.get_mut(OWNER_ANNOTATION)) else {
        return;
    };
    if let Some(mark) = text.as_str().and_then(|text| serde_json::from_str::<Mark>(text).ok()) {
        let mark = Mark { edition: edition.map(str::to_owned), ..mark };
        *text = serde_json::to_string(&mark).unwrap_or_default().into();
    }
}

/// Leaves out the source, whose name is the operator's to change.
fn identity(target: &ObjectRef) -> String {
    format!("{}/{}/{}", target.kind.qualified(), target.namespace, target.name)
}

#[cfg(test)]
mod tests {
    use reeve_contract::Kind;
    use serde_json::json;

    use super::*;

    /// As it is stored in users' clusters. It must read the same in every later release.
    const STORED: &str = r#"{"version":1,"installation":"reeve","plugin":"mirror","unit":["db","team-a"],"object":"Secret/team-a/db","fields":"71658dff0e122802"}"#;

    fn owner(installation: &str, plugin: &str) -> Owner {
        Owner { installation: installation.into(), plugin: plugin.into() }
    }

    fn is_ours(owner: &Owner, target: &ObjectRef, mark: &str) -> bool {
        let meta = Meta { annotations: [(OWNER_ANNOTATION.into(), mark.into())].into(), ..Meta::default() };
        matches!(owner.ownership(target, &meta), Ownership::Ours(_))
    }

    #[test]
    fn the_stored_form_is_fixed_and_holds_no_value() {
        for value in ["one", "another"] {
            let mut body = json!({"data": {"password": value}});
            let unit = UnitPath(vec!["db".into(), "team-a".into()]);
            owner("reeve", "mirror").stamp(&mut body, &Kind::SECRET.at("team-a", "db"), &unit, false);
            assert_eq!(body["metadata"]["annotations"][OWNER_ANNOTATION], STORED);
        }
    }

    #[test]
    fn an_edition_is_stored_last_and_comes_off_again() {
        let mut body = json!({"metadata": {"annotations": {OWNER_ANNOTATION: STORED}}});
        sign(&mut body, Some("0123456789abcdef"));
        let signed = STORED.replace('}', r#","edition":"0123456789abcdef"}"#);
        assert_eq!(body["metadata"]["annotations"][OWNER_ANNOTATION], signed);
        sign(&mut body, None);
        assert_eq!(body["metadata"]["annotations"][OWNER_ANNOTATION], STORED);
    }

    #[test]
    fn a_mark_counts_only_for_its_own_object_plugin_installation_and_version() {
        let (us, target) = (owner("reeve", "mirror"), Kind::SECRET.at("team-a", "db"));
        assert!(is_ours(&us, &target, STORED));
        assert!(!is_ours(&us, &Kind::SECRET.at("team-b", "db"), STORED));
        assert!(!is_ours(&owner("reeve", "other"), &target, STORED));
        assert!(!is_ours(&owner("staging", "mirror"), &target, STORED));
        assert!(!is_ours(&us, &target, &STORED.replace(r#""version":1"#, r#""version":2"#)));
        assert!(!is_ours(&us, &target, "garbage"));
    }
}
