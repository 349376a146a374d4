use std::time::Duration;

use reeve_contract::{
    Access, Admits, Answer, Authorizes, Description, KUBERNETES, Kind, Object, ObjectRef, Observation, Packed,
    Question, Review, Ruling, Verdict, Work,
};
use serde_json::json;

use crate::{
    CallError, Event, Grant, Guest, Owner, Readiness, Rights, RightsError, SecretFields, SharedHost, Snapshot,
    simulation::Simulation,
};

const RULE: Kind = Kind::kubernetes("example.com", "Rule");
const CAUSE: &str = "cannot read /srv/policies";

/// Files each object under the user that it `denies`, and fails on one that is `odd`.
struct Denier;

impl Guest for Denier {
    fn observe(&mut self, object: Object) -> Result<Observation, CallError> {
        let body: serde_json::Value = object.parse().unwrap();
        match body["denies"].as_str() {
            _ if body["odd"] == true => Err(CallError::Returned("it is odd".into())),
            Some(user) => Ok(Observation::default().entry(user, &true).unwrap()),
            None => Ok(Observation::default()),
        }
    }

    fn reconcile(&mut self, _: SharedHost, _: Work) -> Result<Answer, CallError> {
        Ok(Answer::complete())
    }
}

fn in_files() -> Kind {
    RULE.in_source("files")
}

fn unlisted() -> Simulation<Denier> {
    let description = Description::new("1")
        .authorizes(Authorizes::domain(KUBERNETES).and_allows())
        .admits(Admits::writes("example.com", ["rules"]));
    let watches = [RULE, in_files(), Kind::NAMESPACE].map(|kind| Access::watch(&kind).optional());
    let description = watches.into_iter().fold(description, Description::uses);
    let Err(RightsError::Missing(grant)) = Rights::new(&description, &Grant::default()) else {
        panic!("it should need a grant")
    };
    let owner = Owner { installation: "reeve".into(), plugin: "denier".into() };
    Simulation::new(owner, Rights::new(&description, &grant).unwrap(), Denier)
}

/// A file denies `mallory`.
fn world() -> Simulation<Denier> {
    let mut world = unlisted();
    world.store.put(&in_files().named("ban"), &json!({"denies": "mallory"}));
    world.settle().unwrap();
    world
}

fn table(world: &Simulation<Denier>, kind: &Kind) -> usize {
    world.controller().rights().collections().position(|collection| collection.kind == *kind).unwrap()
}

fn lose(world: &mut Simulation<Denier>, kind: &Kind) {
    world.announce(table(world, kind), Event::Lost(CAUSE.into()));
}

fn spoil(world: &mut Simulation<Denier>, target: &ObjectRef) {
    world.store.put(target, &json!({"odd": true}));
    world.settle().unwrap();
}

fn is_denied(host: &SharedHost, user: &str) -> Result<bool, CallError> {
    let mut found = Packed::default();
    host.lookup(user, &mut found).map_err(|error| CallError::Returned(error.to_string()))?;
    Ok(!found.items().is_empty())
}

fn question(user: &str, namespace: &str) -> Question {
    let mut question = Question { domain: KUBERNETES.into(), namespace: namespace.into(), ..Question::default() };
    question.subject.user = user.into();
    question
}

fn answer(snapshot: &Snapshot, question: &Question) -> String {
    let hook = |host| -> Result<Verdict, CallError> {
        let is_denied = is_denied(&host, &question.subject.user)?;
        Ok(if is_denied { Verdict::Deny(String::new()) } else { Verdict::Allow(String::new()) })
    };
    match snapshot.authorize(0, question, hook) {
        Ok(Verdict::Allow(_)) => "allow".into(),
        Ok(Verdict::Deny(_)) => "deny".into(),
        Ok(Verdict::NoOpinion(_)) => "no opinion".into(),
        Err(error) => error.to_string(),
    }
}

/// For `ann` and `mallory`.
fn answers(snapshot: &Snapshot, namespace: &str) -> [String; 2] {
    ["ann", "mallory"].map(|user| answer(snapshot, &question(user, namespace)))
}

fn admits(snapshot: &Snapshot, operation: &str, target: ObjectRef) -> bool {
    let review = Review { operation: operation.into(), ..Review::create(target, &json!({})) };
    let hook = |host, _: &Review, _: &mut _| is_denied(&host, "ann").map(|_| Ruling::allow()).map_err(Into::into);
    snapshot.admit(0, &review, &SecretFields::default(), &mut Vec::new(), hook, |_| Ok(())).is_ok()
}

#[test]
fn a_snapshot_stops_allowing_when_a_watch_is_lost_and_only_a_later_one_allows_again() {
    let mut world = world();
    let before = world.controller().snapshot();
    assert_eq!(answers(&before, "shop"), ["allow", "deny"]);
    lose(&mut world, &RULE);
    assert_eq!(answers(&before, "shop"), ["no opinion", "deny"]);
    world.relist(table(&world, &RULE));
    assert_eq!(answers(&before, "shop"), ["no opinion", "deny"]);
    assert_eq!(answers(&world.controller().snapshot(), "shop"), ["allow", "deny"]);
}

#[test]
fn without_a_source_beside_the_cluster_its_last_denies_hold_and_the_rest_is_left_to_the_server() {
    let mut world = world();
    lose(&mut world, &in_files());
    assert_eq!(answers(&world.controller().snapshot(), "shop"), ["no opinion", "deny"]);
    assert_eq!(world.controller().readiness_to_decide(), Readiness::Ready);
    assert!(!admits(&world.controller().snapshot(), "CREATE", RULE.at("shop", "new")));
}

#[test]
fn without_the_cluster_or_a_source_that_was_never_listed_calls_fail_and_only_the_operator_learns_why() {
    for (mut world, kind) in [(world(), RULE), (unlisted(), in_files())] {
        lose(&mut world, &kind);
        world.settle().unwrap();
        assert_eq!(answers(&world.controller().snapshot(), "shop"), ["a source that it reads is unavailable"; 2]);
        assert!(matches!(world.controller().readiness_to_decide(), Readiness::Unavailable(why) if why.contains(CAUSE)));
    }
}

#[test]
fn an_object_that_cannot_be_observed_fails_only_its_own_namespace() {
    for odd in [RULE.at("wild", "odd"), Kind::NAMESPACE.named("wild")] {
        let mut world = world();
        spoil(&mut world, &odd);
        let snapshot = world.controller().snapshot();
        assert!(answers(&snapshot, "wild")[0].contains("`observe` failed"));
        assert!(!admits(&snapshot, "CREATE", RULE.at("wild", "new")));
        for other in ["", "shop", "wil", "wilder"] {
            assert_eq!(answers(&snapshot, other), ["allow", "deny"], "{other}");
            assert!(admits(&snapshot, "CREATE", RULE.at(other, "new")), "{other}");
        }
    }
}

#[test]
fn one_of_no_namespace_or_of_another_source_fails_every_namespace() {
    for odd in [RULE.named("odd"), in_files().at("wild", "odd")] {
        let mut world = world();
        spoil(&mut world, &odd);
        assert!(answers(&world.controller().snapshot(), "shop")[0].contains("`observe` failed"));
    }
}

#[test]
fn an_object_that_cannot_be_observed_can_be_deleted() {
    let mut world = world();
    ["odd", "odder"].into_iter().for_each(|name| spoil(&mut world, &RULE.at("wild", name)));
    let snapshot = world.controller().snapshot();
    for (verb, name, goes_ahead) in [("delete", "odd", true), ("delete", "other", false), ("update", "odd", false)] {
        let [verb, group, resource, name] = [verb, "example.com", "rules", name].map(str::to_owned);
        assert_eq!(admits(&snapshot, &verb.to_uppercase(), RULE.at("wild", &name)), goes_ahead);
        let asked = Question { verb, group, resource, name, ..question("ann", "wild") };
        assert_eq!(answer(&snapshot, &asked) == "allow", goes_ahead);
    }
}

#[test]
fn a_backlog_in_one_namespace_is_that_namespaces_lag() {
    let mut world = world();
    (0..10).for_each(|number| world.store.put(&RULE.at("busy", number.to_string()), &json!({})));
    world.store.put(&RULE.at("shop", "ban"), &json!({"denies": "ann"}));
    world.deliver_all();
    for _ in 0..3 {
        world.step();
        world.pass_time(Duration::from_secs(1));
    }
    assert!(world.controller().lags_only_in_namespaces());
    let snapshot = world.controller().snapshot();
    assert_eq!(["busy", "shop"].map(|namespace| snapshot.lag_in(namespace)), [Some(Duration::from_secs(3)), None]);
    assert_eq!(answer(&snapshot, &question("ann", "shop")), "deny");

    world.store.put(&in_files().at("busy", "new"), &json!({}));
    world.deliver_all();
    assert!(!world.controller().lags_only_in_namespaces());
}

#[test]
fn admit_is_shown_only_the_fields_that_were_declared_for_the_kind_and_no_secret_among_them() {
    let description = Description::new("1").admit_fields(&Kind::SECRET, ["/data/a", "/type"]);
    let snapshot = Snapshot::empty(Rights::new(&description, &Grant::default()).unwrap());
    let object = json!({"data": {"a": "c2VjcmV0", "b": "c2VjcmV0"}, "type": "Opaque", "immutable": true});
    let shown = |kind: Kind| {
        let review = Review { old_object: Some(object.to_string()), ..Review::create(kind.at("shop", "db"), &object) };
        let mut seen = None;
        let hook = |_, shown: &Review, _: &mut _| {
            seen = Some(shown.clone());
            Ok(Ruling::allow())
        };
        snapshot.admit(0, &review, &SecretFields::default(), &mut Vec::new(), hook, |_| Ok(())).unwrap();
        seen.unwrap()
    };
    assert_eq!(shown(Kind::CONFIG_MAP).object, Some(object.to_string()));
    let secret = shown(Kind::SECRET);
    assert!(secret.object.as_ref().unwrap().ends_with(r#"},"data":{"a":"***"},"type":"Opaque"}"#));
    assert_eq!(secret.old_object, secret.object);
    assert!(secret.parse::<serde_json::Value>().unwrap_err().to_string().contains("only some fields"));
}

#[test]
fn a_description_with_a_wrong_field_or_kind_for_admit_is_refused() {
    for (kind, pointer, why) in [("Pod", "spec", "no JSON pointer"), ("pods", "/spec", "no kind")] {
        let description = Description::new("1").admit_fields(&Kind::parse("", kind), [pointer]);
        let error = Rights::new(&description, &Grant::default()).err().unwrap().to_string();
        assert!(error.contains(&format!("admitFields: {kind:?}")) && error.contains(why), "{error}");
    }
}
