//! What the deletion guard holds, as the operator sees and releases it. Each stored policy's deletions have an id of
//! their own, so nothing that happens to one policy releases another's, or voids its id.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::Controller;
use crate::{Effect, Reference, store::compare, view::Address};

/// Deletions that wait for the operator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    /// Identifies exactly these deletions by this version.
    pub id: String,
    /// The stored policy that all of the objects were made for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<Reference>,
    pub deletions: usize,
    /// Objects that the version has neither applied nor dropped, and so might yet delete.
    pub undecided: usize,
    /// What the plugin or the policy owned when the version took over.
    pub owned: usize,
    /// The holds that this one sums up, if there are several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Hold>,
}

impl Hold {
    /// Its parts, or else itself.
    pub fn each(&self) -> &[Self] {
        if self.parts.is_empty() { std::slice::from_ref(self) } else { &self.parts }
    }
}

/// The objects of one hold.
#[derive(Default)]
pub(super) struct Spared {
    pub unwanted: BTreeSet<Address>,
    pub undecided: usize,
    pub owned: usize,
}

/// By the key of a policy's root unit. None is for all other objects.
pub(super) type ByPolicy<T> = BTreeMap<Option<Arc<str>>, T>;

impl Controller {
    pub fn hold(&self) -> Option<&Hold> {
        self.hold.as_ref()
    }

    /// The hold as it is now, and the objects that it spares, in the order of [`Hold::each`].
    pub fn held(&mut self) -> Option<(Hold, Vec<Reference>)> {
        self.hold()?;
        let spared = self.update_hold().into_iter().flat_map(|spared| spared.unwanted);
        let objects = spared.map(|address| (&self.view.reference(&address)).into());
        Some((self.hold()?.clone(), objects.collect()))
    }

    /// Lets the deletions of this [`Hold::id`] go, and no others. Returns false if no hold has it.
    pub fn release(&mut self, id: &str) -> bool {
        let spared = self.update_hold();
        let Some(hold) = &self.hold else { return false };
        let chosen = hold.each().iter().zip(spared).filter(|(part, _)| part.id == id || hold.id == id);
        let freed = Vec::from_iter(chosen.flat_map(|(_, spared)| spared.unwanted));
        self.release_from_edits(&freed);
        self.release_from_version(&freed);
        self.update_hold();
        !freed.is_empty()
    }

    /// Returns the objects of each of [`Hold::each`].
    pub(super) fn update_hold(&mut self) -> Vec<Spared> {
        let mut all = self.spared_from_version();
        for (root, edit) in self.edits.held() {
            let of_edit = || Spared { undecided: edit.undecided, owned: edit.owned, ..Spared::default() };
            all.entry(Some(root.clone())).or_insert_with(of_edit).unwanted.extend(edit.unwanted.iter().cloned());
        }
        let mut parts = Vec::from_iter(all.iter().map(|(root, spared)| self.hold_of(root.as_deref(), spared)));
        self.warn_of_new(&parts);
        self.hold = if parts.len() > 1 { Some(sum(parts)) } else { parts.pop() };
        all.into_values().collect()
    }

    fn hold_of(&self, root: Option<&str>, spared: &Spared) -> Hold {
        let objects = Vec::from_iter(spared.unwanted.iter().map(|it| (it.table, it.name.namespace(), it.name.name())));
        Hold {
            id: id_of(&(&self.plugin_revision, root, objects)),
            policy: root.and_then(|root| self.edits.policy_of(root)).map(|it| (&self.view.reference(it)).into()),
            deletions: spared.unwanted.len(),
            undecided: spared.undecided,
            owned: spared.owned,
            parts: Vec::new(),
        }
    }

    fn warn_of_new(&mut self, parts: &[Hold]) {
        let known = BTreeSet::from_iter(self.hold.iter().flat_map(Hold::each).map(|hold| &hold.policy));
        for Hold { policy, deletions, owned, .. } in parts.iter().filter(|hold| !known.contains(&hold.policy)) {
            let (plugin, owner) = (&self.owner.plugin, policy.as_ref().map_or("it".into(), Reference::to_string));
            self.effects.push(Effect::Warn(format!(
                "the deletion guard holds {deletions} deletions, of {owned} objects that {owner} owns; \
                 see them with `reeve plugin release {plugin} --dry-run`"
            )));
        }
    }
}

fn sum(parts: Vec<Hold>) -> Hold {
    Hold {
        id: id_of(&Vec::from_iter(parts.iter().map(|part| &part.id))),
        policy: None,
        deletions: parts.iter().map(|part| part.deletions).sum(),
        undecided: parts.iter().map(|part| part.undecided).sum(),
        owned: parts.iter().map(|part| part.owned).sum(),
        parts,
    }
}

fn id_of(value: &impl Serialize) -> String {
    hex::encode(&compare::digest(value)[..6])
}
