//! What the replicas said of themselves, and where they differ.

use std::{collections::BTreeSet, fmt};

use reeve_engine::PluginStatus;
use serde::Serialize;

use crate::{Note, Status, Topic};

/// `sha256:` and twelve digits.
const SHORT_DIGEST: usize = 19;

/// It has either a status or an error.
#[derive(Serialize)]
pub struct Replica {
    /// The pod's.
    pub name: String,
    pub node: Option<String>,
    pub terminating: bool,
    /// Why it did not answer.
    pub error: Option<String>,
    pub status: Option<Status>,
}

impl Replica {
    pub fn is_ready(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.engine.ready)
    }

    pub fn leads(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.engine.leader)
    }
}

#[derive(Serialize)]
pub struct Replicas(pub Vec<Replica>);

/// Something that is not the same on all replicas.
#[derive(Debug, PartialEq, Serialize)]
pub struct Mismatch {
    /// `NAME` or `NAME.candidate`. None for Reeve's own version.
    pub plugin: Option<String>,
    /// `version` or `config`.
    pub field: &'static str,
    pub variants: Vec<Variant>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Variant {
    /// A version, a digest or a config hash. None where no version of the plugin runs.
    pub value: Option<String>,
    pub replicas: Vec<String>,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { plugin, field, variants } = self;
        let each = |Variant { value, replicas }: &Variant| {
            format!("{} on {}", value.as_deref().map_or("none", short_digest), replicas.join(" and "))
        };
        let variants = Vec::from_iter(variants.iter().map(each)).join("; ");
        write!(f, "The replicas differ in the {field} of {}: {variants}", plugin.as_deref().unwrap_or("Reeve"))
    }
}

/// Any other text stays as it is.
pub fn short_digest(digest: &str) -> &str {
    digest.get(..SHORT_DIGEST).filter(|_| digest.starts_with("sha256:")).unwrap_or(digest)
}

impl Replicas {
    /// A terminating replica is unready by design, and already has its replacement.
    pub fn staying(&self) -> impl Iterator<Item = &Replica> {
        self.0.iter().filter(|replica| !replica.terminating)
    }

    /// The staying replicas that answered, by name, with the leader first.
    pub fn answering(&self) -> Vec<(&str, &Status)> {
        let mut all = Vec::from_iter(self.staying().filter_map(|it| Some((&*it.name, it.status.as_ref()?))));
        all.sort_by_key(|(_, status)| !status.engine.leader);
        all
    }

    pub fn are_ready(&self) -> bool {
        self.staying().next().is_some() && self.staying().all(Replica::is_ready)
    }

    pub fn have_a_leader(&self) -> bool {
        self.0.iter().any(Replica::leads)
    }

    /// The leader's status, or else another's, with verdicts and the exemptions' uses taken over all replicas.
    pub fn combined(&self) -> Option<Status> {
        let answering = self.answering();
        let ((_, first), others) = answering.split_first()?;
        let mut status = Status::clone(first);
        for (_, other) in others {
            other.engine.verdicts.iter().for_each(|more| more.add_to(&mut status.engine.verdicts));
            for exemption in &mut status.engine.exemptions {
                let same = other.engine.exemptions.iter().find(|it| it.name == exemption.name);
                // These times sort as text.
                exemption.last_used = exemption.last_used.take().max(same.and_then(|it| it.last_used.clone()));
            }
        }
        for plugin in status.engine.plugins.iter_mut().chain(&mut status.engine.candidates) {
            let Some(total) = plugin.shadow.as_mut().map(|shadow| &mut shadow.verdicts) else { continue };
            let is_same = |it: &&PluginStatus| it.digest == plugin.digest && it.config_hash == plugin.config_hash;
            for more in others.iter().filter_map(|(_, other)| other.plugin(&plugin.name).filter(is_same)?.shadow) {
                total.compared += more.verdicts.compared;
                total.differing += more.verdicts.differing;
                total.dropped += more.verdicts.dropped;
            }
        }
        Some(status)
    }

    /// Each note once, with the replicas that have it. Those are left out if all have it.
    pub fn notes(&self) -> Vec<(Note, Vec<&str>)> {
        let answering = self.answering();
        let mut notes: Vec<(Note, Vec<&str>)> = Vec::new();
        for (replica, status) in &answering {
            let election = status.engine.election.iter();
            let claim = election.filter_map(|it| Some(Note::new(Topic::Election, &it.lease, it.error.as_ref()?)));
            for note in claim.chain(status.notes()) {
                match notes.iter_mut().find(|(known, _)| *known == note) {
                    Some((_, replicas)) if replicas.contains(replica) => {}
                    Some((_, replicas)) => replicas.push(replica),
                    None => notes.push((note, vec![*replica])),
                }
            }
        }
        notes.iter_mut().filter(|(_, replicas)| replicas.len() == answering.len()).for_each(|(_, all)| all.clear());
        notes
    }

    pub fn mismatches(&self) -> Vec<Mismatch> {
        let answering = self.answering();
        let versions = answering.iter().map(|(replica, status)| (*replica, Some(&status.engine.version)));
        let mut found = Vec::from_iter(mismatch(None, "version", versions));
        let names: BTreeSet<_> =
            answering.iter().flat_map(|(_, status)| status.versions()).map(|it| &*it.name).collect();
        for name in names {
            let each = || answering.iter().map(|(replica, status)| (*replica, status.plugin(name)));
            let digests = each().map(|(replica, plugin)| (replica, plugin.and_then(|it| it.digest.as_ref())));
            found.extend(mismatch(Some(name), "version", digests));
            // A replica that runs no version has been pointed out already.
            let running =
                each().filter_map(|(replica, plugin)| Some((replica, plugin.filter(|it| it.digest.is_some())?)));
            found.extend(mismatch(
                Some(name),
                "config",
                running.map(|(replica, it)| (replica, it.config_hash.as_ref())),
            ));
        }
        found
    }
}

fn mismatch<'a>(
    plugin: Option<&str>,
    field: &'static str,
    values: impl Iterator<Item = (&'a str, Option<&'a String>)>,
) -> Option<Mismatch> {
    let mut variants: Vec<Variant> = Vec::new();
    for (replica, value) in values {
        match variants.iter_mut().find(|variant| variant.value.as_ref() == value) {
            Some(variant) => variant.replicas.push(replica.to_owned()),
            None => variants.push(Variant { value: value.cloned(), replicas: vec![replica.to_owned()] }),
        }
    }
    (variants.len() > 1).then(|| Mismatch { plugin: plugin.map(str::to_owned), field, variants })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// `plugins` are the name, digest and config hash of each.
    fn replica(name: &str, plugins: &[[&str; 3]]) -> Replica {
        let plugin = |[name, digest, config]: &[&str; 3]| {
            let verdicts = json!({"compared": 5, "differing": 2, "dropped": 1});
            json!({
                "name": name, "digest": digest, "configHash": config, "state": "shadow", "ready": true, "hooks": [],
                "units": 0, "pending": 0, "failing": 0, "problems": [],
                "shadow": {"verdicts": verdicts, "actions": {"create": 1, "update": 0, "delete": 0}},
            })
        };
        let status = json!({
            "version": "1", "leader": name == "leader", "ready": true, "sources": [], "problems": [],
            "plugins": Vec::from_iter(plugins.iter().map(plugin)),
        });
        Replica { status: serde_json::from_value(status).ok(), error: None, ..silent(name) }
    }

    fn silent(name: &str) -> Replica {
        Replica { name: name.into(), node: None, terminating: false, error: Some("refused".into()), status: None }
    }

    fn mismatches(replicas: impl Into<Vec<Replica>>) -> Value {
        json!(Replicas(replicas.into()).mismatches())
    }

    #[test]
    fn replicas_that_serve_the_same_agree_whatever_a_terminating_or_silent_one_serves() {
        let leaving = Replica { terminating: true, ..replica("old", &[["p", "d0", "c0"]]) };
        let same = [["p", "d1", "c1"]];
        assert_eq!(mismatches([replica("a", &same), replica("leader", &same), leaving, silent("b")]), json!([]));
    }

    #[test]
    fn another_digest_another_config_and_an_absent_plugin_are_each_pointed_out() {
        let variant = |value: Option<&str>, replicas: &[&str]| json!({"value": value, "replicas": replicas});
        let found = mismatches([
            replica("a", &[["p", "d1", "c1"], ["q", "d1", "c2"]]),
            replica("b", &[["p", "d2", "c1"], ["q", "d1", "c2"]]),
            replica("leader", &[["p", "d2", "c1"], ["q", "d1", "c1"], ["r", "d1", "c1"]]),
        ]);
        let expected = [
            ("p", "version", [variant(Some("d2"), &["leader", "b"]), variant(Some("d1"), &["a"])]),
            ("q", "config", [variant(Some("c1"), &["leader"]), variant(Some("c2"), &["a", "b"])]),
            ("r", "version", [variant(Some("d1"), &["leader"]), variant(None, &["a", "b"])]),
        ];
        let expected =
            expected.map(|(plugin, field, variants)| json!({"plugin": plugin, "field": field, "variants": variants}));
        assert_eq!(found, json!(expected));
    }

    #[test]
    fn another_release_of_reeve_is_pointed_out() {
        let mut newer = replica("b", &[]);
        newer.status.as_mut().unwrap().engine.version = "2".into();
        let found = mismatches([replica("a", &[]), newer]);
        assert_eq!((&found[0]["plugin"], &found[0]["variants"][1]["value"]), (&Value::Null, &json!("2")));
    }

    #[test]
    fn all_that_stay_must_answer_to_be_ready() {
        let leaving = |replica| Replica { terminating: true, ..replica };
        assert!(Replicas(vec![replica("a", &[]), leaving(silent("b"))]).are_ready());
        assert!(!Replicas(vec![replica("a", &[]), silent("b")]).are_ready());
        assert!(!Replicas(vec![leaving(replica("a", &[]))]).are_ready());
    }

    #[test]
    fn verdicts_add_up_over_the_replicas_that_try_the_same_version_and_actions_do_not() {
        let (same, other) = ([["p", "d1", "c1"]], [["p", "d1", "c2"]]);
        let status =
            Replicas(vec![replica("a", &same), replica("b", &other), replica("leader", &same)]).combined().unwrap();
        let shadow = status.engine.plugins[0].shadow.unwrap();
        assert!(status.engine.leader);
        assert_eq!(json!(shadow.verdicts), json!({"compared": 10, "differing": 4, "dropped": 2}));
        assert_eq!(shadow.actions.create, 1);
    }
}
