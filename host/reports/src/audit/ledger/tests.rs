use reeve_sources::Resources;

use super::*;

const POD: TypeId = 0;
const REPLICA_SET: TypeId = 1;
const DEPLOYMENT: TypeId = 2;
const SECRET: TypeId = 3;

/// Its reads are a word.
type Words = Ledger<&'static str>;

fn ledger() -> Words {
    let (mut ledger, resources) = (Ledger::default(), Resources::built_in());
    for (id, name) in (0..).zip(["pods", "replicasets", "deployments", "secrets"]) {
        ledger.add_type(id, resources.named(name).unwrap().clone().into());
    }
    ledger
}

fn key(id: TypeId, name: &str) -> Key {
    let (namespace, name) = name.split_once('/').unwrap_or(("a", name));
    (id, Name::new(namespace, name))
}

/// An object's UID is its name. Each finding is a policy, its outcome, and perhaps a message.
fn verdict(name: &str, controller: Option<&str>, findings: &[&str]) -> Verdict<&'static str> {
    let entry = |finding: &&str| {
        let mut words = finding.splitn(3, ' ');
        let (policy, outcome) = (words.next().unwrap().into(), words.next().unwrap());
        let outcome = Outcome::ALL.into_iter().find(|known| known.as_str() == outcome).unwrap();
        let exemption = if outcome == Outcome::Skip { "legacy".into() } else { String::new() };
        Entry { policy, outcome, exemption, message: words.collect(), ..Entry::default() }
    };
    let entries = findings.iter().map(entry).collect();
    Verdict { uid: name.into(), controller: controller.map(Into::into), entries, ..Verdict::default() }
}

fn add(ledger: &mut Words, id: TypeId, name: &str, controller: Option<&str>, findings: &[&str]) {
    ledger.put(key(id, name), 1, State::Queued);
    ledger.set_verdict(&key(id, name), verdict(name, controller, findings));
}

fn report(ledger: &Words, scope: &str) -> (usize, Vec<String>) {
    let content = ledger.content(scope, |_| false).unwrap();
    let line = |crate::content::Listed { subject, entry, found_in }: &_| {
        let found_in = found_in.as_ref().map(|resource| format!(" in a {}", resource.kind)).unwrap_or_default();
        let name = subject.as_ref().unwrap().name.name();
        format!("{name}: {} {} {}{found_in}", entry.policy, entry.outcome.as_str(), entry.message)
    };
    (content.passed, content.results.iter().map(line).collect())
}

fn outdated(ledger: &Words) -> Vec<String> {
    let wanted = ledger.due.iter().flat_map(|scope| ledger.outdated(scope));
    wanted.flat_map(|wanted| wanted.names).map(|name| format!("{name:?}")).collect()
}

#[test]
fn a_violation_is_listed_once_on_the_top_level_workload_and_a_pass_is_counted_once() {
    let mut ledger = ledger();
    let template = ["limits fail app", "limits fail proxy", "labels pass", "sidecars pass"];
    add(&mut ledger, DEPLOYMENT, "web", None, &template);
    add(&mut ledger, REPLICA_SET, "web-1", Some("web"), &template);
    add(&mut ledger, POD, "web-1-a", Some("web-1"), &["limits fail of a", "labels pass", "sidecars fail of a"]);
    add(&mut ledger, POD, "web-1-b", Some("web-1"), &["limits fail of b", "labels pass", "sidecars fail of b"]);
    let (passed, listed) = report(&ledger, "a");
    assert_eq!(listed, ["web: limits fail app", "web: limits fail proxy", "web: sidecars fail of a in a Pod"]);
    assert_eq!(passed, 1);

    ledger.remove(&key(DEPLOYMENT, "web"));
    assert!(report(&ledger, "a").1.iter().all(|line| line.starts_with("web-1: ")));
}

#[test]
fn a_forged_owner_hides_nothing() {
    let mut ledger = ledger();
    add(&mut ledger, REPLICA_SET, "exempted", Some("looped"), &["root skip a"]);
    add(&mut ledger, POD, "looped", Some("exempted"), &["root fail b"]);
    add(&mut ledger, POD, "orphan", Some("nobody"), &["root fail c"]);
    add(&mut ledger, REPLICA_SET, "b/abroad", None, &["root fail d"]);
    add(&mut ledger, POD, "stray", Some("b/abroad"), &["root fail e"]);
    let expected =
        ["orphan: root fail c", "stray: root fail e", "exempted: root fail b in a Pod", "exempted: root skip a"];
    assert_eq!(report(&ledger, "a").1, expected);
}

#[test]
fn an_exemption_is_relied_on_by_each_listed_object_once() {
    let mut ledger = ledger();
    add(&mut ledger, REPLICA_SET, "web", None, &["root skip", "host skip"]);
    add(&mut ledger, POD, "web-a", Some("web"), &["root skip"]);
    add(&mut ledger, POD, "alone", None, &["root skip"]);
    assert_eq!(ledger.content("a", |_| false).unwrap().reliance, [("legacy".into(), 2)].into());
}

#[test]
fn a_secret_is_neither_named_nor_counted_in_its_namespace() {
    let mut ledger = ledger();
    add(&mut ledger, SECRET, "token", None, &["size fail big", "labels pass"]);
    assert_eq!(report(&ledger, "a"), (0, vec![]));
    assert_eq!(report(&ledger, ""), (1, vec!["token: size fail big".into()]));
}

#[test]
fn a_new_list_outdates_only_what_changed_meanwhile() {
    let mut ledger = ledger();
    ["same", "edited", "deleted"].iter().for_each(|name| add(&mut ledger, POD, name, None, &["root fail x"]));
    add(&mut ledger, DEPLOYMENT, "other", None, &["root pass"]);
    ledger.reset(POD, [("same", 1), ("edited", 2), ("new", 3)].map(|(name, at)| (key(POD, name).1, at)).into());
    assert_eq!((outdated(&ledger), ledger.pending()), (vec!["a/edited".into(), "a/new".into()], 2));
    assert!(ledger.state(&key(POD, "edited"), 1).is_none());

    // The report in the cluster may already list the new one.
    assert_eq!(ledger.content("a", |_| false), None);
    let without_waiting = ledger.content("a", |id| id == POD).unwrap().results;
    assert_eq!((without_waiting.len(), &*without_waiting[0].entry.message), (3, "can't read some objects of Pod"));
    ledger.set_verdict(&key(POD, "new"), verdict("new", None, &["root pass"]));
    assert_eq!(report(&ledger, "a"), (2, vec!["edited: root fail x".into(), "same: root fail x".into()]));

    ledger.remove_type(POD);
    assert_eq!((report(&ledger, "a"), ledger.pending(), ledger.objects()), ((1, vec![]), 0, 1));
}

#[test]
fn a_change_outdates_only_the_verdicts_that_rest_on_it() {
    let with_change = |change: fn(&mut Words)| {
        let mut ledger = ledger();
        for (id, name, reads) in [(POD, "a/x", "limits"), (POD, "b/y", "hosts"), (SECRET, "b/z", "limits")] {
            ledger.put(key(id, name), 1, State::Queued);
            ledger.set_verdict(&key(id, name), Verdict { reads, ..verdict(name, None, &[]) });
        }
        change(&mut ledger);
        outdated(&ledger).join(" ")
    };
    assert_eq!(with_change(|ledger| ledger.outdate_readers(|reads| *reads == "limits")), "b/z a/x");
    assert_eq!(with_change(|ledger| ledger.outdate_readers(|reads| *reads == "other")), "");
    assert_eq!(with_change(|ledger| ledger.outdate_namespaces(&["b".into()].into())), "b/z b/y");
    assert_eq!(with_change(|ledger| ledger.outdate_types(|resource| resource.kind == "Pod")), "a/x b/y");
}

#[test]
fn the_same_verdict_again_changes_no_report() {
    let mut ledger = ledger();
    add(&mut ledger, POD, "x", None, &["root fail x", "host pass"]);
    ledger.changed.clear();
    add(&mut ledger, POD, "x", None, &["host pass", "root fail x"]);
    assert!(ledger.changed.is_empty());
    add(&mut ledger, POD, "x", None, &["host pass", "root fail y"]);
    assert!(ledger.changed.contains("a"));
}

#[test]
fn an_error_is_judged_again_a_few_times_and_then_left() {
    let mut ledger = ledger();
    add(&mut ledger, POD, "sound", None, &["root fail x"]);
    assert!(!ledger.has_retries);
    add(&mut ledger, POD, "odd", None, &["root error x"]);
    for _ in 0..MAX_RETRIES {
        assert!(ledger.has_retries);
        ledger.retry_errors();
        assert_eq!(outdated(&ledger), ["a/odd"]);
        ledger.set_verdict(&key(POD, "odd"), verdict("odd", None, &["root error x"]));
    }
    assert!(!ledger.has_retries);
}

#[test]
fn what_a_policy_was_backed_off_for_is_judged_again_and_what_it_looped_on_is_not() {
    let mut ledger = ledger();
    let judge = |ledger: &mut Words, name, retry| {
        ledger.set_verdict(&key(POD, name), Verdict { retry, ..verdict(name, None, &["loops error x"]) });
    };
    for name in ["first", "later"] {
        ledger.put(key(POD, name), 1, State::Queued);
    }
    judge(&mut ledger, "first", Retry::Never);
    for _ in 0..=MAX_RETRIES {
        judge(&mut ledger, "later", Retry::UntilJudged);
        assert!(ledger.has_put_off && !ledger.has_retries);
        ledger.retry_put_off();
        assert_eq!(outdated(&ledger), ["a/later"]);
    }
    judge(&mut ledger, "later", Retry::Never);
    assert!(!ledger.has_put_off);
}
