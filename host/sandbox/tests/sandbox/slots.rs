//! Decisions under load: more instances than there are slots, and the largest inputs.

use std::{
    sync::{
        Arc, LazyLock, RwLock,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use reeve_contract::{Child, Detail, Filter, Host, Kind, Object, ObjectRef, Packed, Question, ReadError, Review};
use reeve_core::CallHost;
use reeve_sandbox::{CallError, Limits, Module, Plugin, Sandbox, Size};
use serde_json::json;

use crate::{guests::build, world::World};

const SLOTS: usize = 256;

/// In a sandbox of its own, so that no other test waits for its slots.
fn judge() -> Module {
    static WASM: LazyLock<Vec<u8>> = LazyLock::new(|| build("judge"));
    Sandbox::new(None).unwrap().load(&WASM).unwrap()
}

fn that(module: &Module, does: &str) -> Plugin {
    Plugin::new(module.clone(), &json!({"does": does}), Limits::default())
}

/// Holds each lookup for as long as `closed` is locked.
#[derive(Default)]
struct Gate {
    arrived: AtomicUsize,
    closed: RwLock<()>,
}

impl CallHost for Gate {}

impl Host for Gate {
    fn get(&self, _: &ObjectRef, _: Detail) -> Result<Option<String>, ReadError> {
        Ok(None)
    }

    fn list(&self, _: &Kind, _: &Filter, _: Detail) -> Result<Vec<Object>, ReadError> {
        Ok(Vec::new())
    }

    fn lookup(&self, _: &str, _: &mut Packed) -> Result<(), ReadError> {
        self.arrived.fetch_add(1, SeqCst);
        drop(self.closed.read());
        Ok(())
    }

    fn children(&self) -> Vec<Child> {
        Vec::new()
    }

    fn now(&self) -> u64 {
        0
    }
}

#[test]
fn idle_instances_make_way_for_decisions_and_for_a_new_version() {
    let module = judge();
    let plugins: Vec<_> = (0..SLOTS + 50).map(|_| that(&module, "deny")).collect();
    for plugin in plugins.iter().chain(&plugins) {
        assert_eq!(plugin.authorize(Arc::new(World::default()), &Question::default()).result.err(), None);
    }
    assert_eq!(that(&module, "allow").describe().result.err(), None);
}

#[test]
fn a_decision_waits_for_a_slot_and_is_not_charged_for_time_in_which_it_did_not_run() {
    let (plugin, gate) = (that(&judge(), "count"), Arc::new(Gate::default()));
    let closed = gate.closed.write().unwrap();
    thread::scope(|scope| {
        let decide = || plugin.authorize(gate.clone(), &Question::default()).result.err();
        let calls: Vec<_> = (0..SLOTS + 8).map(|_| scope.spawn(decide)).collect();
        while gate.arrived.load(SeqCst) < SLOTS && !calls.iter().any(|call| call.is_finished()) {
            thread::yield_now();
        }
        // It can only make a wrong limit show: every call must succeed however long this is.
        thread::sleep(Limits::default().decision_time * 12);
        drop(closed);
        calls.into_iter().for_each(|call| assert_eq!(call.join().unwrap(), None));
    });
}

#[test]
fn time_and_memory_grow_with_a_review_and_only_for_that_review() {
    let module = judge();
    let update = |object: String| Review {
        object: Some(object.clone()),
        old_object: Some(object),
        ..Review::create(Kind::POD.at("shop", "web"), &json!({}))
    };
    let admit = |plugin: &Plugin, review: &Review| plugin.admit(Arc::new(World::default()), review).result.err();
    // What the 1.5 MiB that etcd stores can come to as JSON.
    let escaped = format!(r#"{{"text":"{}"}}"#, r"\u003c".repeat(1_500_000));
    let many = format!(r#"{{"env":[{}{{}}]}}"#, r#"{"name":"a"},"#.repeat(150_000));
    for object in [escaped, many] {
        assert_eq!(admit(&that(&module, "allow"), &update(object)), None);
    }

    let patient = Limits { decision_time: std::time::Duration::from_secs(60), ..Limits::default() };
    let greedy = Plugin::new(module, &json!({"does": "allocate"}), patient);
    let padded = |bytes: usize| update(format!("{{}}{}", " ".repeat(bytes)));
    assert_eq!(admit(&greedy, &padded(256 << 10)), Some(CallError::Memory(Size(152 << 20))));
    assert_eq!(admit(&greedy, &padded(0)), Some(CallError::Memory(Size(128 << 20))));
}
