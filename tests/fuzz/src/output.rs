//! What the host makes of a plugin's output. The guest `parrot` returns the input from the real sandbox.
//!
//! The first byte picks the hook.

use std::{fs, path::Path, sync::LazyLock, time::Duration};

use reeve_contract::{
    Access, Admits, Answer, Description, Extension, KUBERNETES, Kind, Member, Object, Observation, Purpose, Request,
    Review, Right, Set, Subject, Work,
};
use reeve_core::{
    CallError, Grant, Graph, Guest, Owner, Rights, RightsError, Schedule, SecretFields, SharedHost, Turn, Waiting,
    simulation::Simulation,
};
use reeve_sandbox::{Limits, Module, Plugin, Sandbox};
use reeve_toolchain::{Toolchain, shared_target_dir};
use serde_json::json;

const GRANTED: &str = "granted";
const MEMBERS: usize = 8;
/// A plugin may go on for ever, with children of children.
const STEPS: usize = 12;

static PARROT: LazyLock<Module> = LazyLock::new(|| {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let built = Toolchain::find().unwrap().build(&workspace, &["parrot"], &shared_target_dir(&workspace)).unwrap();
    Sandbox::new(None).unwrap().load(&fs::read(&built[0]).unwrap()).unwrap()
});

struct Sandboxed(Plugin);

impl Guest for Sandboxed {
    fn observe(&mut self, object: Object) -> Result<Observation, CallError> {
        self.0.observe(object).result
    }

    fn reconcile(&mut self, host: SharedHost, work: Work) -> Result<Answer, CallError> {
        self.0.reconcile(host, work).result
    }

    fn extend(&mut self, host: SharedHost) -> Result<Extension, CallError> {
        self.0.extend(host).result
    }
}

pub(crate) fn run(bytes: &[u8]) {
    let Some((hook, text)) = bytes.split_first() else { return };
    let plugin = Plugin::new(PARROT.clone(), &json!({"say": String::from_utf8_lossy(text)}), Limits::default());
    match hook {
        b'd' => plugin.describe().result.into_iter().for_each(|description| drop(all_it_asks(&description))),
        b'a' => admit(plugin),
        b'e' => extend(plugin),
        b'q' => request(plugin),
        b'o' => order(&plugin),
        _ => reconcile(plugin),
    }
}

fn all_it_asks(description: &Description) -> Result<Rights, RightsError> {
    match Rights::new(description, &Grant::default()) {
        Err(RightsError::Missing(grant)) => Rights::new(description, &grant),
        rights => rights,
    }
}

fn world(plugin: Plugin) -> Simulation<Sandboxed> {
    use Right::*;
    let within = |kind: &Kind| {
        let mut access = Access::to(kind, [Read, Apply, Adopt, Create, Patch, Delete, Mutate]);
        access.namespaces = Some(vec![GRANTED.into()]);
        access
    };
    let description = Description::new("1").uses(Access::watch(&Kind::NAMESPACE));
    let description = description.uses(within(&Kind::CONFIG_MAP)).uses(within(&Kind::SECRET));
    let rights = all_it_asks(&description.admits(Admits::writes("", ["configmaps"]))).unwrap();
    let owner = Owner { installation: "reeve".into(), plugin: "parrot".into() };
    let mut world = Simulation::new(owner, rights, Sandboxed(plugin));
    world.store.put(&Kind::NAMESPACE.named(GRANTED), &json!({}));
    for target in [Kind::CONFIG_MAP.at(GRANTED, "a"), Kind::SECRET.at(GRANTED, "a"), Kind::SECRET.at("other", "a")] {
        world.store.put(&target, &json!({"data": {"key": "dmFsdWU="}}));
    }
    world.deliver_all();
    world
}

fn reconcile(plugin: Plugin) {
    let mut world = world(plugin);
    for _ in 0..STEPS {
        if !world.step() {
            world.pass_time(Duration::from_secs(1));
        }
        while world.carry_out(0) {}
        world.deliver_all();
    }
    for write in &world.writes {
        let is_granted = [Kind::CONFIG_MAP, Kind::SECRET].contains(&write.target.kind);
        assert!(is_granted && write.target.namespace == GRANTED, "it got to {write}");
    }
}

fn admit(plugin: Plugin) {
    let object = json!({"metadata": {"name": "a", "namespace": GRANTED}, "data": {"key": "value"}, "list": [1, [2]]});
    let review = Review {
        domain: KUBERNETES.into(),
        subject: Subject::default(),
        operation: "CREATE".into(),
        target: Kind::CONFIG_MAP.at(GRANTED, "a"),
        subresource: String::new(),
        object: Some(object.to_string()),
        old_object: None,
        extra: None,
    };
    let mut world = world(plugin.clone());
    while !world.controller().is_indexed() {
        world.step();
    }
    drop(world.controller().snapshot().admit(
        0,
        &review,
        &SecretFields::default(),
        &mut Vec::new(),
        |host, review, _| Ok(plugin.admit(host, review).result?),
        |ruling| reeve_engine::apply_patch(review.object.as_deref(), &ruling.patch).map(drop),
    ));
}

/// Whatever it asks for, it gets nothing beyond its grant.
fn extend(plugin: Plugin) {
    let description = Description::new("1").extends_admits().extends_objects();
    let rule = json!({"kinds": ["ConfigMap", "*.example.com"], "verbs": ["read", "mutate"], "namespaces": [GRANTED]});
    let grant = serde_json::from_value(json!({"objects": [rule]})).unwrap();
    let owner = Owner { installation: "reeve".into(), plugin: "parrot".into() };
    let mut world = Simulation::new(owner, Rights::new(&description, &grant).unwrap(), Sandboxed(plugin));
    for _ in 0..STEPS {
        world.deliver_all();
        world.step();
    }
    let rights = world.controller().rights();
    for target in [Kind::CONFIG_MAP.at("other", "a"), Kind::SECRET.at(GRANTED, "a")] {
        assert!(!rights.allow(Right::Read, &target) && !rights.may_mutate(&target), "it got to {target}");
    }
    assert!(!rights.allow(Right::Apply, &Kind::CONFIG_MAP.at(GRANTED, "a")));
}

fn request(plugin: Plugin) {
    let hook = |host| plugin.request(host, &Request::default()).result;
    let handled = world(plugin.clone()).controller().snapshot().request(0, hook);
    assert!(handled.is_err() || handled.is_ok_and(|it| it.writes.is_empty()), "a route may write only to the API");
}

/// Unless the edges are refused, every member gets its turn.
fn order(plugin: &Plugin) {
    let member = |at| Member { reference: Kind::CONFIG_MAP.at(GRANTED, format!("{at}")), entries: Vec::new() };
    let edges = plugin.order(Set { members: (0..MEMBERS).map(member).collect(), purpose: Purpose::default() }).result;
    let Some(graph) = edges.ok().and_then(|edges| Graph::new(MEMBERS, edges).ok()) else { return };
    let mut schedule = Schedule::new(&graph, Waiting::ForAll);
    let (mut turns, mut started) = (schedule.begin(), 0);
    while let Some(turn) = turns.pop() {
        if let Turn::Start(member) = turn {
            started += 1;
            turns.extend(schedule.written(member));
            turns.extend(schedule.ready(member));
        }
    }
    assert_eq!(started, MEMBERS);
}
