//! The inputs as plain maps, and what [`Mirror`](super::mirror::Mirror) should make of them.

use std::collections::BTreeMap;

use reeve_contract::{Kind, ObjectRef};
use reeve_core::simulation::Store;
use serde_json::{Value, json};

use super::mirror::{MOTTO, TEAM};

/// A Team, a namespace and a Secret of this name are there from the start, and never change.
pub(super) const STEADY: &str = "steady";

/// Objects by reference, as a test wants to compare them.
pub(super) type Bodies = BTreeMap<ObjectRef, Value>;

/// All that others have written, apart from their tampering.
#[derive(Default)]
pub(super) struct Inputs(pub Bodies);

impl Inputs {
    pub(super) fn steady() -> Self {
        Self(Bodies::from([
            (TEAM.named(STEADY), json!({"source": STEADY})),
            (Kind::NAMESPACE.named(STEADY), json!({"metadata": {"labels": {"team": STEADY}}})),
            (Kind::SECRET.at("sources", STEADY), json!({"type": "plain", "data": {"key": "value"}})),
        ]))
    }

    pub(super) fn to_store(&self) -> Store {
        let mut store = Store::default();
        self.0.iter().for_each(|(target, body)| store.put(target, body));
        store
    }

    /// The `data` of each note and copy, and the `status` of each Team.
    pub(super) fn expected(&self, second_version: bool) -> Bodies {
        let of_kind = |kind: Kind| self.0.iter().filter(move |(target, _)| target.kind == kind);
        let mut expected = Bodies::new();
        for (team, spec) in of_kind(TEAM) {
            let source = self.0.get(&Kind::SECRET.at("sources", spec["source"].as_str().unwrap()));
            let (mut done, mut failed) = (0, 0);
            for (member, _) in
                of_kind(Kind::NAMESPACE).filter(|(_, body)| body["metadata"]["labels"]["team"] == team.name)
            {
                let mut note =
                    json!({"motto": self.0.get(&Kind::KEY.named(MOTTO)).map_or(&json!(""), |key| &key["value"])});
                for (map, body) in of_kind(Kind::CONFIG_MAP) {
                    if map.namespace == member.name && body["metadata"]["labels"]["chosen"] == "true" {
                        note[&map.name] = "chosen".into();
                    }
                }
                let name = format!("{}-{}", if second_version { "memo" } else { "note" }, team.name);
                expected.insert(Kind::CONFIG_MAP.at(&member.name, name), note);

                let copy = Kind::SECRET.at(&member.name, "copy");
                match source {
                    Some(_) if self.0.contains_key(&copy) => failed += 1,
                    _ => {
                        expected.extend(source.map(|source| (copy, source["data"].clone())));
                        done += 1;
                    }
                }
            }
            expected.insert(team.clone(), json!({"done": done, "failed": failed}));
        }
        expected
    }

    /// The same view of a store.
    pub(super) fn found(&self, store: &Store) -> Bodies {
        let output = |(target, mut body): (ObjectRef, Value)| match target.kind == TEAM {
            true => Some((target, body["status"].take())),
            false => (!self.0.contains_key(&target)).then(|| (target, body["data"].take())),
        };
        contents(store).into_iter().filter_map(output).collect()
    }
}

/// Every object that the plugin could write, less what depends on the order of writes.
pub(super) fn contents(store: &Store) -> Bodies {
    let mut contents = Bodies::new();
    for kind in [TEAM, Kind::CONFIG_MAP, Kind::SECRET] {
        for object in store.list(&kind) {
            let mut body = object.value();
            body["metadata"].as_object_mut().unwrap().retain(|field, _| field != "uid" && field != "resourceVersion");
            contents.insert(object.name().reference(&kind), body);
        }
    }
    contents
}
