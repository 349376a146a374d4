//! A plugin as the first release's contract would compile it: it uses no SDK and none of today's `wit/`.
//!
//! Each hook logs what it got and returns every case that it can. Never edit it to follow the host.
#![cfg(target_arch = "wasm32")]
#![expect(unsafe_code, reason = "the bindings speak the canonical ABI")]

use std::fmt::Debug;

use exports::reeve::plugin::{admit, authorize, describe, health, observe, order, reconcile, request};
use reeve::plugin::{
    host::{self, Detail, Filter, Level},
    types::{Action, Entry, Kind, Object, ObjectRef, Unit, Verb},
};

wit_bindgen::generate!({ path: "../../released/1/wit", world: "plugin" });

const OPTIONS: &str =
    r#"{"after": [0], "retain": true, "adopt": true, "supersede": ["old"], "exact": ["/data"], "recreate": ["/type"]}"#;
const SECRET: &str = r#"{"data": {"a": {"$generated": {}},
    "b": {"$from": {"namespace": "shop", "name": "db", "key": "b", "resourceVersion": "7"}}}}"#;

fn say(what: impl Debug) {
    host::log(Level::Info, &format!("{what:?}"));
}

fn wanted() -> ObjectRef {
    let kind = Kind { source: "kubernetes".into(), group: String::new(), name: "Secret".into() };
    ObjectRef { kind, namespace: "shop".into(), name: "wanted".into() }
}

fn action(verb: Verb, body: &str, options: &str) -> Action {
    Action { verb, target: wanted(), body: body.into(), options: options.into() }
}

fn unit() -> Unit {
    Unit { key: "unit".into(), payload: vec![1] }
}

struct Release1;
export!(Release1);

impl describe::Guest for Release1 {
    fn describe(_: String) -> Result<String, String> {
        Ok(include_str!("../../../released/1/description.json").into())
    }
}

impl observe::Guest for Release1 {
    fn observe(object: Object) -> Result<observe::Observation, String> {
        say(object);
        Ok(observe::Observation { entries: vec![Entry { key: "key".into(), value: vec![2] }], units: vec![unit()] })
    }
}

impl reconcile::Guest for Release1 {
    fn reconcile(work: reconcile::Work) -> Result<reconcile::Answer, String> {
        let filter = Filter { namespace: "shop".into(), name_prefix: "wan".into(), labels: "a=b".into() };
        say(work);
        say(host::get(&wanted(), Detail::Metadata));
        say(host::list(&wanted().kind, &filter, Detail::Whole));
        say(host::lookup(b"\x01\0\0\0a"));
        say((host::children(), host::settings(), host::now()));
        Ok(reconcile::Answer {
            actions: vec![
                action(Verb::Create, "{}", "{}"),
                action(Verb::Apply, SECRET, OPTIONS),
                action(Verb::Patch, "{}", "{}"),
                action(Verb::Delete, "null", "{}"),
            ],
            children: vec![unit()],
            summary: vec![3],
            revisit_after_ms: Some(1500),
            complete: true,
        })
    }
}

impl authorize::Guest for Release1 {
    fn authorize(question: authorize::Question) -> Result<authorize::Verdict, String> {
        Ok(authorize::Verdict::Deny(question.escape_ascii().to_string().replace(r"\x00", ".")))
    }
}

impl admit::Guest for Release1 {
    fn admit(review: admit::Review) -> Result<admit::Ruling, String> {
        say(review);
        let patch = r#"[{"op": "remove", "path": "/a"}]"#;
        Ok(admit::Ruling { denial: Some("no".into()), patch: Some(patch.into()), warnings: vec!["careful".into()] })
    }
}

impl request::Guest for Release1 {
    fn request(call: request::Call) -> Result<request::Reply, String> {
        say(call);
        Ok(request::Reply { status: 200, body: "[]".into(), actions: vec![action(Verb::Delete, "null", "{}")] })
    }
}

impl order::Guest for Release1 {
    fn order(set: Vec<order::Member>, extra: String) -> Result<Vec<order::Edge>, String> {
        use order::{Edge, Gate, Origin, Strength};
        say((set, extra));
        let edge = |first, gate, strength| Edge { first, then: 0, gate, strength, reason: "why".into() };
        Ok(vec![
            edge(Origin::Outside(wanted()), Gate::Exists, Strength::Soft),
            edge(Origin::Member(0), Gate::Ready, Strength::Hard),
            edge(Origin::Member(0), Gate::Established, Strength::Holds),
        ])
    }
}

impl health::Guest for Release1 {
    fn health(object: Object, waited_ms: u64, extra: String) -> Result<Option<health::Assessment>, String> {
        say((object.reference.name, waited_ms, extra));
        let state = health::State::Progressing;
        Ok(Some(health::Assessment { state, reason: "soon".into(), revisit_after_ms: Some(250), generic: true }))
    }
}
