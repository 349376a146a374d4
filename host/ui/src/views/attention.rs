//! What needs attention, in the order in which an operator should look at it.

use std::time::SystemTime;

use reeve_console::{Note, Status, Topic, explain_hold, installation::Replicas};
use reeve_core::Hold;
use reeve_engine::{CANDIDATE, CallHistory, ExemptionState, ExemptionStatus, PluginStatus, State};
use serde::Serialize;

use self::Severity::{Critical, Info, Warning};
use super::{exemptions, plots};
use crate::commands::{Command, Commands};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Severity {
    /// Requests or writes are going wrong now.
    Critical,
    Warning,
    Info,
}

#[derive(Debug, Serialize)]
pub(super) struct Item {
    severity: Severity,
    title: String,
    detail: String,
    pub plugin: Option<String>,
    /// Empty if it is so on all.
    replicas: Vec<String>,
    /// The view that tells more.
    view: Option<&'static str>,
    commands: Vec<Command>,
}

impl Item {
    fn new(severity: Severity, title: impl Into<String>, detail: impl Into<String>) -> Self {
        let (plugin, replicas, view, commands) = Default::default();
        Self { severity, title: title.into(), detail: detail.into(), plugin, replicas, view, commands }
    }

    fn with(self, commands: impl IntoIterator<Item = Command>) -> Self {
        Self { commands: commands.into_iter().collect(), ..self }
    }

    fn about(self, plugin: &str) -> Self {
        Self { plugin: Some(plugin.to_owned()), ..self }
    }

    fn seen_in(self, view: &'static str) -> Self {
        Self { view: Some(view), ..self }
    }
}

pub(super) fn health<'a>(items: impl IntoIterator<Item = &'a Item>) -> &'static str {
    match items.into_iter().map(|item| item.severity).min() {
        Some(Critical) => "critical",
        Some(Warning) => "warning",
        Some(Info) | None => "ok",
    }
}

pub(super) fn items(replicas: &Replicas, calls: &CallHistory, commands: &Commands, now: SystemTime) -> Vec<Item> {
    let (mut items, answering) = (of_replicas(replicas, commands), replicas.answering());
    for (note, names) in replicas.notes() {
        let Some((_, status)) = answering.iter().find(|(name, _)| names.is_empty() || names.contains(name)) else {
            continue;
        };
        // An exemption that exempts nothing has an item of its own.
        let mut idle = status.engine.exemptions.iter().filter_map(ExemptionStatus::why_idle);
        if note.topic == Topic::Engine && idle.any(|why| note.text.ends_with(&why)) {
            continue;
        }
        let mut item = of_note(&note, status, commands);
        if item.commands.is_empty() {
            item = item.with(commands.logs(names.first().copied()).or_else(|| commands.status()));
        }
        item.replicas = names.into_iter().map(String::from).collect();
        match items.last_mut().filter(|last| last.title == item.title && last.replicas == item.replicas) {
            Some(last) => last.detail = format!("{}\n{}", last.detail, item.detail),
            None => items.push(item),
        }
    }
    if let Some(status) = replicas.combined() {
        items.extend(status.versions().filter_map(|plugin| of_calls(plugin, calls, commands)));
        items.extend(of_exemptions(&status, commands, now));
        items.extend(status.versions().filter_map(|plugin| of_shadow(plugin, commands)));
    }
    items.sort_by_key(|item| item.severity);
    items
}

fn of_replicas(replicas: &Replicas, commands: &Commands) -> Vec<Item> {
    let severity = if replicas.staying().any(|replica| replica.is_ready()) { Warning } else { Critical };
    let is_local = matches!(commands, Commands::Local { .. });
    let mut items = Vec::new();
    if replicas.staying().next().is_none() {
        items.push(Item::new(Critical, "Every replica is stopping", "").with(commands.status()));
    }
    for replica in replicas.staying().filter(|replica| !replica.is_ready()) {
        let name = if is_local { "The engine" } else { &replica.name };
        items.push(match &replica.error {
            Some(error) => {
                Item::new(severity, format!("{name} does not answer"), error).with(commands.describe_pod(name))
            }
            None => Item::new(severity, format!("{name} is not ready"), "It can't yet be trusted to decide requests.")
                .with(commands.logs(Some(name)).or_else(|| commands.status())),
        });
    }
    // An engine on this machine may follow one that the page can't see.
    if !is_local && !replicas.have_a_leader() && !replicas.answering().is_empty() {
        let item = Item::new(Critical, "No replica that answers is the leader", "Only a leader reconciles.");
        items.push(item.with(commands.logs(None)));
    }
    for mismatch in replicas.mismatches() {
        let title = format!("The replicas differ in {}", mismatch.plugin.as_deref().unwrap_or("their release"));
        let item = Item::new(Warning, title, mismatch.to_string()).with(commands.status());
        items.push(Item { plugin: mismatch.plugin, ..item });
    }
    items
}

fn of_note(Note { topic, subject, text }: &Note, status: &Status, commands: &Commands) -> Item {
    let item = |severity, title: String| Item::new(severity, title, text);
    match (topic, status.plugin(subject)) {
        (Topic::Refused | Topic::Waiting | Topic::Failing | Topic::Held, Some(plugin)) => {
            of_plugin(*topic, plugin, text, commands).about(subject)
        }
        (Topic::Reports, _) => item(Warning, "The reports are incomplete".into()).seen_in("violations"),
        (Topic::LostWatch, _) => item(Critical, format!("The source {subject} can't be watched")),
        (Topic::Source, _) => item(Warning, format!("The source {subject} has a problem")),
        (Topic::FailedWebhook, _) => item(Critical, format!("{subject} is not as the plugins need it")),
        (Topic::Webhook, _) => item(Warning, format!("{subject} needs a look")),
        (Topic::Exemption, _) => {
            let exemption = status.engine.exemptions.iter().find(|exemption| exemption.name == *subject);
            let commands = exemption.map(|it| exemptions::commands(it, commands)).unwrap_or_default();
            item(Warning, format!("The exemption {subject} names an unknown plugin"))
                .seen_in("violations")
                .with(commands)
        }
        (Topic::Election, _) => item(Warning, format!("The lease {subject} can't be claimed")),
        _ => item(Warning, "The engine has a problem".into()),
    }
}

fn of_plugin(topic: Topic, plugin: &PluginStatus, text: &str, commands: &Commands) -> Item {
    let (name, item) = (&plugin.name, |severity, title: String| Item::new(severity, title, text));
    // A candidate decides and writes nothing, so its troubles break nothing.
    let broken = if name.ends_with(CANDIDATE) { Warning } else { Critical };
    // Each stored policy has a hold of its own, and a note for it.
    let hold = plugin.held.iter().flat_map(Hold::each).find(|hold| explain_hold(name, hold) == text);
    match (topic, hold) {
        (Topic::Held, Some(hold)) => {
            let subject = hold.policy.as_ref().map_or(name.clone(), |policy| format!("{policy} of {name}"));
            let title = format!("{subject} would delete {} of its {} objects", hold.deletions, hold.owned);
            let detail = "The deletion guard holds that until you put the old version or policy back, or release it.";
            Item::new(Warning, title, detail).seen_in("changes").with(commands.release(name, hold))
        }
        (Topic::Refused, _) if plugin.out_of_service.is_some() => {
            let item = item(Warning, format!("The newest version of {name} was taken out of service"));
            item.seen_in("changes").with(commands.roll_back(name, None))
        }
        (Topic::Refused, _) if plugin.state == State::NeedsGrant => {
            item(broken, format!("{name} needs rights that it is not granted")).with(commands.grant(name))
        }
        (Topic::Refused, _) if plugin.digest.is_none() => item(broken, format!("{name} is not running")),
        (Topic::Refused, _) => item(Warning, format!("The newest files of {name} are not serving")),
        (Topic::Waiting, _) => item(if plugin.ready { Info } else { Warning }, format!("{name} is idle")),
        _ => item(Warning, format!("Some work of {name} fails")).with(commands.record(name)),
    }
}

fn of_calls(plugin: &PluginStatus, history: &CallHistory, commands: &Commands) -> Option<Item> {
    let (name, calls) = (&plugin.name, plots::last_minute(history, &plugin.name));
    // A failed unit has an item of its own, which says why.
    if calls.failures == 0 || plugin.failing > 0 {
        return None;
    }
    let is_serving = plugin.state != State::Shadow;
    let severity = if is_serving && calls.failures * 2 > calls.count() { Critical } else { Warning };
    let detail = format!("{} of its {} calls in the last minute failed.", calls.failures, calls.count());
    let item = Item::new(severity, format!("Calls of {name} fail"), detail).with(commands.record(name));
    let decides = plugin.hooks.iter().any(|hook| hook == "admit" || hook == "authorize");
    let view = if is_serving { decides.then_some("decisions") } else { Some("changes") };
    Some(Item { view, ..item.about(name) })
}

fn of_exemptions(status: &Status, commands: &Commands, now: SystemTime) -> Vec<Item> {
    let mut items = Vec::new();
    for exemption in &status.engine.exemptions {
        let (name, end) = (&exemption.name, exemption.not_after.as_deref().unwrap_or_default());
        let item = if exemption.state == ExemptionState::Invalid {
            Item::new(Warning, format!("The exemption {name} is invalid"), exemption.error.clone().unwrap_or_default())
        } else if exemption.state == ExemptionState::Expired {
            Item::new(Info, format!("The exemption {name} has expired"), format!("It ended at {end}."))
        } else if exemptions::is_expiring(exemption, now) {
            let (severity, reliance) = match exemption.objects {
                Some(0) => (Info, "No object relies on it.".into()),
                Some(1) => (Warning, "One object relies on it.".into()),
                Some(count) => (Warning, format!("{count} objects rely on it.")),
                None => (Warning, "Objects may still rely on it.".into()),
            };
            Item::new(
                severity,
                format!("The exemption {name} is about to expire"),
                format!("It ends at {end}. {reliance}"),
            )
        } else {
            continue;
        };
        items.push(item.seen_in("violations").with(exemptions::commands(exemption, commands)));
    }
    items
}

fn of_shadow(plugin: &PluginStatus, commands: &Commands) -> Option<Item> {
    let (name, shadow) = (&plugin.name, plugin.shadow?);
    let (differing, compared) = (shadow.verdicts.differing, shadow.verdicts.compared);
    let verdicts = (compared > 0).then(|| format!("{differing} of {compared} verdicts differ."));
    let writes = plugin.hooks.iter().any(|hook| hook == "reconcile").then(|| format!("It has {}.", shadow.actions));
    let detail = Vec::from_iter(verdicts.into_iter().chain(writes)).join(" ");
    let detail = if detail.is_empty() { "It has yet to be asked about a request.".into() } else { detail };
    let item = Item::new(Info, format!("{name} is on trial"), detail).about(name).seen_in("changes");
    Some(item.with(commands.promote(name.trim_end_matches(CANDIDATE))))
}

#[cfg(test)]
mod tests {
    use reeve_console::installation::Replica;
    use serde_json::{Value, json};

    use super::*;
    use crate::commands::tests::in_cluster;

    fn merged(mut base: Value, more: Value) -> Value {
        base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        base
    }

    fn plugin(name: &str, more: Value) -> Value {
        let plain = json!({
            "name": name, "digest": "d", "state": "active", "ready": true, "hooks": [], "units": 0, "pending": 0,
            "failing": 0, "problems": [],
        });
        merged(plain, more)
    }

    fn replica(name: &str, more: Value) -> Replica {
        let plain =
            json!({"version": "1", "leader": name == "a", "ready": true, "sources": [], "problems": [], "plugins": []});
        let status = Some(serde_json::from_value(merged(plain, more)).unwrap());
        Replica { name: name.into(), node: None, terminating: false, error: None, status }
    }

    fn silent(name: &str) -> Replica {
        Replica { status: None, error: Some("refused".into()), ..replica(name, json!({})) }
    }

    fn items_of(replicas: Vec<Replica>, calls: Value) -> Vec<Item> {
        let calls = serde_json::from_value(json!({"from_ms": 0, "until_ms": 1, "plugins": calls})).unwrap();
        items(&Replicas(replicas), &calls, &in_cluster(), humantime::parse_rfc3339("2027-01-01T00:00:00Z").unwrap())
    }

    fn titles(items: &[Item]) -> Vec<(Severity, &str)> {
        items.iter().map(|item| (item.severity, &*item.title)).collect()
    }

    #[test]
    fn what_breaks_requests_comes_first_and_each_item_has_a_command() {
        let exemption = |name: &str, end: &str, objects: usize| json!({"name": name, "source": "kubernetes", "state": "active", "plugins": [], "notAfter": end, "objects": objects});
        let shadow = json!({
            "verdicts": {"compared": 5, "differing": 2, "dropped": 0}, "actions": {"create": 0, "update": 0, "delete": 0},
        });
        let status = json!({
            "plugins": [
                plugin("edited", json!({"error": "line 3"})),
                plugin("held", json!({"held": {"id": "4f", "deletions": 40, "undecided": 0, "owned": 50}})),
                plugin("new", json!({"state": "failed", "digest": null, "error": "not Wasm"})),
                plugin("ousted", json!({"error": "it traps", "outOfService": {"revision": 2, "digest": "e"}})),
                plugin("teams", json!({"failing": 2, "problems": ["unit a: no", "unit b: no"]})),
                plugin("trapping", json!({})),
            ],
            "candidates": [plugin("teams.candidate", json!({"state": "shadow", "shadow": shadow}))],
            "exemptions": [
                exemption("later", "2027-01-09T00:00:00Z", 3),
                exemption("soon", "2027-01-07T00:00:00Z", 3),
                exemption("unused", "2027-01-02T00:00:00Z", 0),
                merged(exemption("wrong", "", 0), json!({"state": "invalid", "error": "it has no match"})),
            ],
            "problems": ["the exemption wrong exempts nothing: it has no match"],
        });
        let failing = json!({"0": {"failures": 9, "buckets": [[1, 10]]}});
        let items = items_of(vec![replica("a", status), silent("b")], json!({"trapping": failing, "teams": failing}));
        let expected = [
            (Critical, "new is not running"),
            (Critical, "Calls of trapping fail"),
            (Warning, "b does not answer"),
            (Warning, "The newest files of edited are not serving"),
            (Warning, "held would delete 40 of its 50 objects"),
            (Warning, "The newest version of ousted was taken out of service"),
            (Warning, "Some work of teams fails"),
            (Warning, "The exemption soon is about to expire"),
            (Warning, "The exemption wrong is invalid"),
            (Info, "The exemption unused is about to expire"),
            (Info, "teams.candidate is on trial"),
        ];
        assert_eq!(titles(&items), expected);
        assert_eq!(
            (&*items[6].detail, health(&items), health(&items[9..])),
            ("unit a: no\nunit b: no", "critical", "ok")
        );
        assert!(items.iter().all(|item| !item.commands.is_empty()), "{items:#?}");
    }

    #[test]
    fn each_policys_hold_is_released_by_itself() {
        let part = |id: &str| {
            let policy = json!({"source": "kubernetes", "kind": "Policy", "name": id});
            json!({"id": id, "policy": policy, "deletions": 2, "undecided": 0, "owned": 3})
        };
        let held = json!({"id": "all", "deletions": 4, "undecided": 0, "owned": 6, "parts": [part("x"), part("y")]});
        let items = items_of(vec![replica("a", json!({"plugins": [plugin("p", json!({"held": held}))]}))], json!({}));
        let expected =
            ["Policy x of p would delete 2 of its 3 objects", "Policy y of p would delete 2 of its 3 objects"];
        assert_eq!(titles(&items), expected.map(|title| (Warning, title)));
        assert!(items[1].commands[1].line.starts_with("reeve plugin release p --id y "), "{items:#?}");
    }

    #[test]
    fn a_followers_own_trouble_is_shown_under_its_name() {
        let with = |more| json!({"plugins": [plugin("p", more)]});
        let broken = with(json!({"state": "failed", "digest": null, "error": "no room"}));
        let items = items_of(vec![replica("a", with(json!({}))), replica("b", broken)], json!({}));
        assert_eq!(titles(&items), [(Critical, "p is not running"), (Warning, "The replicas differ in p")]);
        assert_eq!(items[0].replicas, ["b"]);
        assert!(items[0].commands[0].line.starts_with("kubectl logs b "), "{items:#?}");
    }

    #[test]
    fn all_is_well_only_with_a_ready_leader() {
        let of = |replicas| items_of(replicas, json!({}));
        assert_eq!(titles(&of(vec![replica("a", json!({})), Replica { terminating: true, ..silent("b") }])), []);
        assert_eq!(titles(&of(vec![silent("a")])), [(Critical, "a does not answer")]);
        assert_eq!(titles(&of(vec![replica("b", json!({}))])), [(Critical, "No replica that answers is the leader")]);
        assert_eq!(health(&of(vec![Replica { terminating: true, ..silent("a") }])), "critical");
    }
}
