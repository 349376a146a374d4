//! The last good version of each of a plugin's policies, kept in the state directory.

use std::io;

use reeve_contract::ObjectRef;
use reeve_core::{Controller, Object, Reference};
use reeve_state::{Currency, StateDirectory, StateFile};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::watch;
use tracing::warn;

const FORMAT_VERSION: u32 = 1;
/// A namespace's users may be able to store policies. Theirs must not crowd out another's, or the cluster's.
const MAX_BYTES_PER_NAMESPACE: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    policies: Vec<Stored>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    object: Reference,
    body: Value,
}

/// Its methods block. A policy with no stored version fails as its failure policy says, so an error here is a warning.
pub(crate) struct SavedPolicies {
    file: StateFile,
    /// Changes when the cluster's copy replaces the file, as this replica had missed a good version.
    pub(super) replacements: watch::Receiver<()>,
    /// The controller's revision at the last save.
    revision: u64,
}

impl SavedPolicies {
    pub(crate) fn new(state: &StateDirectory, plugin: &str) -> Self {
        let file = state.folder("plugins").file(&format!("{plugin}.policies"));
        let mut replacements = file.replacements();
        replacements.mark_changed();
        Self { file, replacements, revision: 0 }
    }

    /// Hands the controller what is stored, at the start and whenever that is replaced.
    pub(super) fn restore(&mut self, controller: &mut Controller) {
        if self.replacements.borrow_and_update().has_changed() {
            controller.restore_policies(self.load());
        }
    }

    /// Call it while the controller is indexed.
    pub(super) fn save(&mut self, controller: &Controller) {
        if std::mem::replace(&mut self.revision, controller.last_good_revision()) != self.revision
            && let Err(error) = self.write(controller.last_good_policies())
        {
            warn!(
                "can't write {}, so a restart may lose a policy's last good version: {error}",
                self.file.path().display()
            );
        }
        if self.revision > 0 || !controller.policies_are_current() {
            self.file.set_currency(if controller.policies_are_current() {
                Currency::Current
            } else {
                Currency::Fallback
            });
        }
    }

    pub(crate) fn remove(&self) {
        if let Err(error) = self.file.remove() {
            warn!("can't remove {}: {error}", self.file.path().display());
        }
    }

    fn load(&self) -> Vec<(ObjectRef, Object)> {
        let read = || -> io::Result<Vec<Stored>> {
            match self.file.read()?.map(|bytes| serde_json::from_slice(&bytes)).transpose()? {
                None => Ok(Vec::new()),
                Some(Record { version: FORMAT_VERSION, policies }) => Ok(policies),
                Some(Record { version, .. }) => Err(io::Error::other(format!("it has the unknown version {version}"))),
            }
        };
        let stored = read().inspect_err(|error| warn!("can't read {}: {error}", self.file.path().display()));
        let restored = |Stored { object, body }| Some(((&object).into(), Object::new(body).ok()?));
        stored.into_iter().flatten().filter_map(restored).collect()
    }

    fn write<'a>(&self, policies: impl Iterator<Item = (&'a ObjectRef, &'a Object)>) -> io::Result<()> {
        let mut bytes_in = std::collections::HashMap::<&str, usize>::new();
        let policies = policies.filter(|(target, object)| {
            let bytes = bytes_in.entry(&target.namespace).or_default();
            *bytes += object.body().len();
            target.namespace.is_empty() || *bytes <= MAX_BYTES_PER_NAMESPACE
        });
        let policies =
            policies.map(|(target, object)| Stored { object: target.into(), body: object.value() }).collect();
        let bytes = serde_json::to_vec(&Record { version: FORMAT_VERSION, policies })?;
        if self.file.read().is_ok_and(|stored| stored.as_ref() == Some(&bytes)) {
            return Ok(());
        }
        // An older file would bring back a version that has since been replaced.
        self.file.write_or_lose(&[&bytes])
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use reeve_contract::Kind;
    use serde_json::json;

    use super::*;

    /// As it is stored in users' state directories. It must open in every later release.
    const STORED: &str = concat!(
        r#"{"version":1,"policies":[{"object":{"source":"kubernetes","kind":"Rule.example.com","name":"a"},"#,
        r#""body":{"metadata":{"name":"a"},"spec":""}}]}"#
    );

    fn rule(namespace: &str, spec: String) -> (ObjectRef, Object) {
        let object = Object::new(json!({"metadata": {"name": "a"}, "spec": spec})).unwrap();
        (Kind::kubernetes("example.com", "Rule").at(namespace, "a"), object)
    }

    #[test]
    fn the_stored_form_is_fixed_and_a_damaged_or_newer_one_restores_nothing() {
        let state = tempfile::tempdir().unwrap();
        let saved = SavedPolicies::new(&StateDirectory::new(state.path()), "a");
        let policies = [rule("", String::new()), rule("greedy", "x".repeat(MAX_BYTES_PER_NAMESPACE))];
        saved.write(policies.iter().map(|(target, object)| (target, object))).unwrap();
        assert_eq!(fs::read_to_string(state.path().join("plugins/a.policies")).unwrap(), STORED);
        assert_eq!(saved.load(), policies[..1]);
        for text in ["", &STORED[1..], &STORED.replace(":1", ":2")] {
            fs::write(saved.file.path(), text).unwrap();
            assert_eq!(saved.load(), []);
        }
    }
}
