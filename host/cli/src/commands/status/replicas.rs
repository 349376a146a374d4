//! The replicas of an installation, as text.

use reeve_console::{
    Note,
    installation::{Mismatch, Replica, Replicas},
    remote::Accounts,
};
use reeve_formats::Escaped;

use super::engine::paragraph;
use crate::terminal::table;

pub(super) fn render(
    Accounts { namespace, installation }: &Accounts,
    all: &Replicas,
    mismatches: &[Mismatch],
) -> String {
    let (ready, staying) = (all.staying().filter(|replica| replica.is_ready()).count(), all.staying().count());
    let heading = format!("Reeve {namespace}/{installation} has {ready} of {staying} replicas ready.");
    let silent = all.0.iter().filter_map(|it| Some(format!("{} does not answer: {}", it.name, it.error.as_ref()?)));
    let is_leaderless = !all.have_a_leader() && !all.answering().is_empty();
    let leaderless =
        is_leaderless.then(|| "No replica that answers is the leader, and only a leader reconciles.".into());
    let notes = silent.chain(leaderless).chain(mismatches.iter().map(Mismatch::to_string));
    let rows = table(["REPLICA", "STATE", "ROLE", "VERSION", "NODE"], all.0.iter().map(row));
    format!("{}\n\n{rows}{}", Escaped(&heading), paragraph(notes.collect()))
}

fn row(replica: &Replica) -> [String; 5] {
    let state = match &replica.status {
        _ if replica.terminating => "terminating",
        None => "no answer",
        Some(status) if status.engine.ready => "ready",
        Some(_) => "not ready",
    };
    let role = replica.status.as_ref().map(|status| if status.engine.leader { "leader" } else { "follower" });
    let version = replica.status.as_ref().map(|status| &*status.engine.version);
    [Some(&*replica.name), Some(state), role, version, replica.node.as_deref()].map(|cell| cell.unwrap_or("-").into())
}

/// Each message once. One that not every replica has starts with the names of those that do.
pub(super) fn notes(all: &Replicas) -> Vec<String> {
    let attribute = |(note, replicas): (Note, Vec<&str>)| {
        if replicas.is_empty() { note.to_string() } else { format!("On {}: {note}", replicas.join(" and ")) }
    };
    all.notes().into_iter().map(attribute).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn replica(name: &str, ready: bool, digest: char, problems: &[&str]) -> Replica {
        let plugin = json!({
            "name": "owners", "digest": format!("sha256:{}", digest.to_string().repeat(64)), "state": "active",
            "ready": true, "hooks": [], "units": 0, "pending": 0, "failing": 0, "problems": [],
        });
        let status = json!({
            "version": "1.0", "leader": name == "b", "ready": ready, "sources": [], "problems": problems, "plugins": [plugin],
        });
        let status = serde_json::from_value(status).ok();
        Replica { name: name.into(), node: Some("n1".into()), terminating: false, error: None, status }
    }

    #[test]
    fn every_replica_has_a_row_and_what_is_wrong_follows() {
        let silent =
            Replica { status: None, node: None, error: Some("no\nroom".into()), ..replica("c", true, '1', &[]) };
        let leaving = Replica { terminating: true, ..replica("d", false, '3', &[]) };
        let all = Replicas(vec![replica("a", false, '1', &[]), replica("b", true, '2', &[]), silent, leaving]);
        let expected = "\
Reeve tools/blue has 1 of 3 replicas ready.

REPLICA   STATE         ROLE       VERSION   NODE
a         not ready     follower   1.0       n1
b         ready         leader     1.0       n1
c         no answer     -          -         -
d         terminating   follower   1.0       n1

c does not answer: no\\nroom
The replicas differ in the version of owners: sha256:222222222222 on b; sha256:111111111111 on a
";
        assert_eq!(render(&Accounts::new("tools", "blue"), &all, &all.mismatches()), expected);
    }

    #[test]
    fn it_says_so_when_nobody_leads() {
        let text = render(&Accounts::new("tools", "blue"), &Replicas(vec![replica("a", true, '1', &[])]), &[]);
        assert!(text.contains("No replica that answers is the leader"), "{text}");
    }

    #[test]
    fn a_message_of_all_replicas_is_shown_once_and_any_other_names_its_replica() {
        let all =
            Replicas(vec![replica("a", true, '1', &["shared", "own", "own"]), replica("b", true, '1', &["shared"])]);
        assert_eq!(notes(&all), ["shared", "On a: own"]);
    }
}
