//! A plugin that was compiled against the first release still loads, and each hook means what it meant.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use insta::assert_snapshot;
use reeve_contract::{
    Action, ActionId, Answer, Assessment, Code, Edge, Entry, Gate, Kind, Member, ObjectRef, Observation, Origin,
    Outcome, Placeholder, Probe, Purpose, Question, Reply, Request, Review, Ruling, SecretRef, Set, Strength, Subject,
    Traits, Unit, Verb, Verdict, Work,
};
use reeve_sandbox::{Limits, Plugin};
use serde_json::{Value, json};

use crate::{
    guests::{SANDBOX, build},
    world::{World, object, transcript, work},
};

static PLUGIN: LazyLock<Plugin> =
    LazyLock::new(|| Plugin::new(SANDBOX.load(&build("release-1")).unwrap(), &json!({"a": 1}), Limits::default()));

fn world() -> Arc<World> {
    Arc::default()
}

fn wanted() -> ObjectRef {
    Kind::SECRET.at("shop", "wanted")
}

fn unit() -> Unit {
    Unit { key: "unit".into(), payload: vec![1] }
}

fn subject() -> Subject {
    Subject { user: "ann".into(), groups: vec!["dev".into(), "ops".into()] }
}

#[test]
fn it_has_all_eight_hooks_and_no_key_of_its_description_is_lost() {
    let described: Value = serde_json::from_str(include_str!("../../../../tests/released/1/description.json")).unwrap();
    assert_eq!((PLUGIN.hooks().len(), json!(PLUGIN.describe().result.unwrap())), (8, described));
}

#[test]
fn it_observes() {
    let call = PLUGIN.observe(object());
    assert_snapshot!(transcript(&call), @r#"Info Object { reference: ObjectRef { kind: Kind { source: "kubernetes", group: "", name: "Secret" }, namespace: "shop", name: "db" }, body: "{}" }"#);
    let entries = vec![Entry { key: "key".into(), value: vec![2] }];
    assert_eq!(call.result, Ok(Observation { entries, units: vec![unit()] }));
}

#[test]
fn it_reads_and_reconciles() {
    let last = Outcome { verb: Verb::Patch, target: wanted(), code: Code::Stale, message: "it moved".into() };
    let call = PLUGIN.reconcile(world(), Work { parents: vec!["parent".into()], last: vec![last], ..work("a", [9]) });
    assert_snapshot!(transcript(&call), @r#"
    Info Work { parents: ["parent"], unit: Unit { key: "a", payload: [9] }, last: [Outcome { verb: Verb::Patch, target: ObjectRef { kind: Kind { source: "kubernetes", group: "", name: "Secret" }, namespace: "shop", name: "wanted" }, code: "stale", message: "it moved" }] }
    Info Ok(Some("Metadata of Secret shop/wanted"))
    Info Ok([Object { reference: ObjectRef { kind: Kind { source: "kubernetes", group: "", name: "Secret" }, namespace: "shop", name: "wan" }, body: "Whole with a=b" }])
    Info Ok([5, 0, 0, 0, 1, 0, 0, 0, 97])
    Info ([Child { key: "child", payload: [1], state: ChildState::Failed, summary: [2], error: "refused" }], "{\"a\":1}", 1700000000123)
    "#);

    let from = SecretRef::new(&Kind::SECRET.at("shop", "db"), "b").at_version(Some("7".into()));
    let apply = Action::apply(wanted(), json!({"data": {"a": Placeholder::generated(), "b": Placeholder::From(from)}}));
    let mut answer = Answer::complete()
        .action(Action::create(wanted(), json!({})))
        .action(apply.after(ActionId(0)).retain().adopt().supersede("old").exact("/data").recreate_on("/type"))
        .action(Action::patch(wanted(), json!({})))
        .action(Action::delete(wanted()))
        .summary([3])
        .revisit_after(Duration::from_millis(1500));
    answer.children.push(unit());
    assert_eq!(call.result, Ok(answer));
}

#[test]
fn it_authorizes() {
    let [domain, verb, group, resource, subresource, namespace, name, path] =
        ["api", "get", "apps", "sites", "log", "shop", "web", "/x"].map(String::from);
    let (subject, extra) = (subject(), Some("{}".into()));
    let question = Question { domain, subject, verb, group, resource, subresource, namespace, name, path, extra };
    let texts = r"\x03...api\x03...ann\x03...get\x04...apps\x05...sites\x03...log\x04...shop\x03...web\x02.../x";
    let packed = [texts, r"\x02...{}\x0e...\x03...dev\x03...ops"].concat();
    assert_eq!(PLUGIN.authorize(world(), &question).result, Ok(Verdict::Deny(packed)));
}

#[test]
fn it_admits() {
    let (old_object, extra) = (Some("[]".into()), Some(r#"{"dryRun":true}"#.into()));
    let review = Review { subject: subject(), old_object, extra, ..Review::create(wanted(), &json!({})) };
    let call = PLUGIN.admit(world(), &review);
    assert_snapshot!(transcript(&call), @r#"Info Review { domain: "kubernetes", subject: Subject { user: "ann", groups: ["dev", "ops"] }, operation: "CREATE", target: ObjectRef { kind: Kind { source: "kubernetes", group: "", name: "Secret" }, namespace: "shop", name: "wanted" }, subresource: "", object: Some("{}"), old-object: Some("[]"), extra: Some("{\"dryRun\":true}") }"#);
    assert_eq!(call.result, Ok(Ruling::deny("no").patch(json!({"op": "remove", "path": "/a"})).warn("careful")));
}

#[test]
fn it_serves_a_request() {
    let call = PLUGIN.request(world(), &Request::new("GET /sites/{name}", "ann").with_path("name", "web"));
    assert_snapshot!(transcript(&call), @r#"Info Call { route: "GET /sites/{name}", caller: Some(Subject { user: "ann", groups: [] }), parameters: "{\"path\":{\"name\":\"web\"},\"query\":{}}", body: None }"#);
    assert_eq!(call.result, Ok(Reply { status: 200, body: json!([]), actions: vec![Action::delete(wanted())] }));
}

#[test]
fn it_orders() {
    let members = vec![Member { reference: wanted(), entries: vec![Entry { key: "key".into(), value: vec![2] }] }];
    let call = PLUGIN.order(Set { members, purpose: Purpose::deleting(true) });
    assert_snapshot!(transcript(&call), @r#"Info ([Member { reference: ObjectRef { kind: Kind { source: "kubernetes", group: "", name: "Secret" }, namespace: "shop", name: "wanted" }, entries: [Entry { key: "key", value: [2] }] }], "{\"deleting\":true}")"#);
    let edges = [
        (Origin::Outside(wanted().into()), Gate::Exists, Strength::Soft),
        (Origin::Member(0), Gate::Ready, Strength::Hard),
        (Origin::Member(0), Gate::Established, Strength::Holds),
    ];
    let edges = edges.map(|(first, gate, strength)| Edge { first, then: 0, gate, strength, reason: "why".into() });
    assert_eq!(call.result, Ok(edges.into()));
}

#[test]
fn it_judges_health() {
    let traits = Traits::default().with_status_subresource(true);
    let call = PLUGIN.health(world(), Probe { object: object(), waited: Duration::from_secs(2), traits });
    assert_snapshot!(transcript(&call), @r#"Info ("db", 2000, "{\"statusSubresource\":true}")"#);
    let assessment = Assessment::progressing("soon").revisit_after(Duration::from_millis(250)).generic();
    assert_eq!(call.result, Ok(Some(assessment)));
}
