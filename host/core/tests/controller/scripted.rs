//! A guest whose `reconcile` is a closure, and short ways to look at its world.
//!
//! Each Job is a unit whose payload is its `spec`, and with `isPolicy` a stored policy. Each Namespace files its name
//! under its `team` label.

use std::rc::Rc;

use reeve_contract::{
    Access, Action, Answer, Code, Description, Host, Kind, Object, ObjectRef, Observation, Right, Unit, Work,
};
use reeve_core::{
    CallError, Event, Failure, Grant, Guest, Owner, Rights, RightsError, SharedHost, simulation::Simulation,
};
use serde_json::{Value, json};

pub(crate) const JOB: Kind = Kind::kubernetes("example.com", "Job");

pub(crate) type World = Simulation<Scripted>;
type Script = dyn Fn(&dyn Host, &Work) -> Result<Answer, String>;

#[derive(Clone)]
pub(crate) struct Scripted {
    script: Rc<Script>,
    /// Every call of `reconcile`.
    pub calls: Vec<Work>,
    /// Every body that `observe` got.
    pub observed: Vec<Value>,
}

impl Scripted {
    pub(crate) fn new(script: impl Fn(&dyn Host, &Work) -> Result<Answer, String> + 'static) -> Self {
        Self { script: Rc::new(script), calls: Vec::new(), observed: Vec::new() }
    }
}

impl Guest for Scripted {
    fn observe(&mut self, object: Object) -> Result<Observation, CallError> {
        let (body, name) = (object.parse::<Value>().unwrap(), object.reference.name);
        self.observed.push(body.clone());
        if let Some(why) = body["unobservable"].as_str() {
            return Err(CallError::Returned(why.into()));
        }
        Ok(match body["metadata"]["labels"]["team"].as_str() {
            _ if body["isPolicy"] == true => {
                Observation::default().usable().unit(Unit::with(name, &body["spec"]).unwrap())
            }
            _ if object.reference.kind == JOB => Observation::default().unit(Unit::with(name, &body["spec"]).unwrap()),
            Some(team) => Observation::default().entry(team, &name).unwrap(),
            None => Observation::default(),
        })
    }

    fn reconcile(&mut self, host: SharedHost, work: Work) -> Result<Answer, CallError> {
        self.calls.push(work.clone());
        (self.script)(&*host, &work).map_err(CallError::Returned)
    }
}

pub(crate) fn owner() -> Owner {
    Owner { installation: "reeve".into(), plugin: "under-test".into() }
}

pub(crate) fn description(uses: impl IntoIterator<Item = Access>) -> Description {
    uses.into_iter().fold(Description::new("1").uses(Access::watch(&JOB)), Description::uses)
}

pub(crate) fn all_granted(description: &Description) -> Rights {
    let Err(RightsError::Missing(grant)) = Rights::new(description, &Grant::default()) else {
        panic!("it should need a grant")
    };
    Rights::new(description, &grant).unwrap()
}

/// The plugin watches Jobs and Namespaces, and may do anything with ConfigMaps and Secrets.
pub(crate) fn world(script: impl Fn(&dyn Host, &Work) -> Result<Answer, String> + 'static) -> World {
    use Right::{Adopt, Apply, Create, Delete, Patch, Reveal};
    let anything = |kind| Access::read(kind).and([Reveal, Apply, Adopt, Create, Patch, Delete]).optional();
    let uses = [Access::watch(&Kind::NAMESPACE).optional(), anything(&Kind::CONFIG_MAP), anything(&Kind::SECRET)];
    Simulation::new(owner(), all_granted(&description(uses)), Scripted::new(script))
}

pub(crate) fn map(name: &str) -> ObjectRef {
    Kind::CONFIG_MAP.at("default", name)
}

pub(crate) fn secret(name: &str) -> ObjectRef {
    Kind::SECRET.at("default", name)
}

pub(crate) fn apply(target: ObjectRef) -> Action {
    Action::apply(target, json!({"data": {"key": "wanted"}}))
}

pub(crate) fn spec(work: &Work) -> Value {
    work.unit.parse().unwrap()
}

/// A complete answer with an action for each name in the Job's `spec.names`.
pub(crate) fn for_each_name(work: &Work, action: impl Fn(&str) -> Action) -> Answer {
    let names: Vec<String> = serde_json::from_value(spec(work)["names"].take()).unwrap_or_default();
    names.iter().map(|name| action(name)).fold(Answer::complete(), Answer::action)
}

pub(crate) trait Looking {
    fn set_job(&mut self, name: &str, spec: Value);
    /// Settles, and returns the writes that this took.
    fn settled_writes(&mut self) -> Vec<String>;
    /// Settles, and returns the keys of the units that ran, sorted, each once.
    fn settled_runs(&mut self) -> Vec<String>;
    /// Does all that can be done with no news from the watches, and no time passing.
    fn work_blind(&mut self);
    fn body(&self, target: &ObjectRef) -> Value;
    fn table(&self, kind: &Kind) -> usize;
    fn lose(&mut self, kind: &Kind);
    fn regain(&mut self, kind: &Kind);
    fn refuse(&mut self, target: ObjectRef, message: &'static str);
    fn problems(&self) -> String;
    /// How the actions ended of which the plugin last heard.
    fn last_codes(&self) -> Vec<Code>;
}

impl Looking for World {
    fn set_job(&mut self, name: &str, spec: Value) {
        self.store.put(&JOB.named(name), &json!({"spec": spec}));
    }

    fn settled_writes(&mut self) -> Vec<String> {
        self.writes.clear();
        self.settle().unwrap();
        self.writes.iter().map(|write| format!("{:?} {}", write.operation, write.target.name)).collect()
    }

    fn settled_runs(&mut self) -> Vec<String> {
        self.guest.calls.clear();
        self.settle().unwrap();
        let mut keys: Vec<_> = self.guest.calls.iter().map(|work| work.unit.key.clone()).collect();
        keys.sort();
        keys.dedup();
        keys
    }

    fn work_blind(&mut self) {
        while self.step() || self.carry_out(0) {}
    }

    fn body(&self, target: &ObjectRef) -> Value {
        self.store.get(target).map(reeve_core::Object::value).unwrap_or_default()
    }

    fn table(&self, kind: &Kind) -> usize {
        self.controller().rights().collections().position(|collection| collection.kind == *kind).unwrap()
    }

    fn lose(&mut self, kind: &Kind) {
        self.announce(self.table(kind), Event::Lost("connection refused".into()));
    }

    fn regain(&mut self, kind: &Kind) {
        self.relist(self.table(kind));
    }

    fn refuse(&mut self, target: ObjectRef, message: &'static str) {
        self.refusal = Rc::new(move |write| (write.target == target).then(|| Failure::new(Code::Refused, message)));
    }

    fn problems(&self) -> String {
        self.controller().progress().problems.join("\n")
    }

    fn last_codes(&self) -> Vec<Code> {
        self.guest.calls.last().unwrap().last.iter().map(|outcome| outcome.code).collect()
    }
}

pub(crate) const NONE: [&str; 0] = [];
