//! Runs a plugin natively, under the engine's own controller, over objects in memory.

use std::{cell::RefCell, rc::Rc, time::SystemTime};

use reeve_contract::{
    Admits, Answer, Assessment, Code, Edge, Extended, Extension, KUBERNETES, Kind, Member, Object, ObjectRef,
    Observation, Probe, Purpose, Question, Reply, Request, Review, Right, Ruling, Set, Verdict, Work,
};
use reeve_core::{
    CallError, Cursors, Failure, Fetcher, Grant, Guest, Owner, Rights, RightsError, Rule, SecretFields, SharedHost,
    simulation::Simulation,
};
use serde_json::{Value, json};

use crate::{Context, Plugin, ValueExt, native, settings, status};

/// What [`export!`](crate::export) implements in a native build.
pub trait Exported: Plugin {
    #[doc(hidden)]
    const HOOKS: Hooks<Self>;
}

type Hook<P, In, Out> = Option<fn(&P, &Context, &In) -> crate::Result<Out>>;

#[doc(hidden)]
#[allow(clippy::type_complexity)]
pub struct Hooks<P> {
    pub observe: Option<fn(&P, &Object) -> crate::Result<Observation>>,
    pub reconcile: Hook<P, Work, Answer>,
    pub authorize: Hook<P, Question, Verdict>,
    pub admit: Hook<P, Review, Ruling>,
    pub request: Hook<P, Request, Reply>,
    pub order: Option<fn(&P, &Set) -> crate::Result<Vec<Edge>>>,
    pub health: Hook<P, Probe, Option<Assessment>>,
    pub extend: Option<fn(&P, &Context) -> crate::Result<Extension>>,
    pub prepare: Option<fn(&P, &Context) -> crate::Result<()>>,
}

impl<P> Hooks<P> {
    pub const NONE: Self = Self {
        observe: None,
        reconcile: None,
        authorize: None,
        admit: None,
        request: None,
        order: None,
        health: None,
        extend: None,
        prepare: None,
    };
}

/// A plugin and the objects around it. Its methods panic, as a test wants, when something is wrong.
pub struct World<P>(Simulation<Native<P>>);

struct Native<P> {
    settings: Rc<str>,
    /// The instance that is prepared, and that admits.
    plugin: P,
    cursors: RefCell<Cursors>,
    last_prepared: Option<SharedHost>,
}

/// A clone has an instance of its own.
impl<P: Plugin> Clone for Native<P> {
    fn clone(&self) -> Self {
        Self::new(self.settings.clone())
    }
}

impl<P: Plugin> Native<P> {
    #[track_caller]
    fn new(settings: Rc<str>) -> Self {
        let plugin = settings::parse(&settings).expect("the settings should be valid");
        Self { settings, plugin, cursors: RefCell::default(), last_prepared: None }
    }
}

impl<P: Exported> Native<P> {
    /// As in the sandbox, only `admit` finds what `prepare` has built.
    fn unprepared<T>(&self, call: impl FnOnce(&P) -> T) -> T {
        if self.prepares() { call(&self.clone().plugin) } else { call(&self.plugin) }
    }

    fn call<In, Out>(&self, hook: Hook<P, In, Out>, host: &SharedHost, input: &In) -> Result<Out, CallError> {
        let hook = hook.ok_or_else(|| returned(NOT_EXPORTED))?;
        self.unprepared(|plugin| {
            native::call(host, &RefCell::default(), |cx| hook(plugin, cx, input)).0.map_err(returned)
        })
    }

    fn admit(&self, host: &SharedHost, review: &Review) -> Result<Ruling, CallError> {
        let hook = P::HOOKS.admit.ok_or_else(|| returned(NOT_EXPORTED))?;
        let (ruling, mut results) = native::call(host, &self.cursors, |cx| hook(&self.plugin, cx, review));
        let mut ruling = ruling.map_err(returned)?;
        results.append(&mut ruling.results);
        Ok(Ruling { results, ..ruling })
    }
}

fn returned(error: impl ToString) -> CallError {
    CallError::Returned(error.to_string())
}

const NOT_EXPORTED: &str = "`export!` does not name this hook";

impl<P: Exported> Guest for Native<P> {
    fn observe(&mut self, object: Object) -> Result<Observation, CallError> {
        let hook = P::HOOKS.observe.ok_or_else(|| returned(NOT_EXPORTED))?;
        self.unprepared(|plugin| hook(plugin, &object).map_err(returned))
    }

    fn reconcile(&mut self, host: SharedHost, work: Work) -> Result<Answer, CallError> {
        self.call(P::HOOKS.reconcile, &host, &work)
    }

    fn extend(&mut self, host: SharedHost) -> Result<Extension, CallError> {
        let hook = P::HOOKS.extend.ok_or_else(|| returned(NOT_EXPORTED))?;
        self.unprepared(|plugin| native::call(&host, &RefCell::default(), |cx| hook(plugin, cx)).0.map_err(returned))
    }

    fn prepares(&self) -> bool {
        P::HOOKS.prepare.is_some()
    }

    fn prepare(&mut self, host: SharedHost) -> Result<(), CallError> {
        let hook = P::HOOKS.prepare.ok_or_else(|| returned(NOT_EXPORTED))?;
        let run = |it: &Self, host: &SharedHost| {
            native::call(host, &it.cursors, |cx| hook(&it.plugin, cx)).0.map_err(returned)
        };
        let prepared = run(self, &host);
        // The sandbox drops an instance in which it fails, and prepares the next from the earlier policies.
        let last_good = if prepared.is_ok() { host.for_prepare() } else { self.last_prepared.take() };
        if prepared.is_err() {
            *self = self.clone();
            last_good.iter().try_for_each(|host| run(self, host))?;
        }
        self.last_prepared = last_good;
        prepared
    }
}

impl<P: Exported> World<P> {
    /// An empty world, in which the plugin has these settings and is granted all that it asks for.
    #[track_caller]
    pub fn new(config: Value) -> Self {
        let guest = Native::<P>::new(config.to_string().into());
        let description = guest.plugin.describe().expect("the plugin should describe itself");
        let mut grant = match Rights::new(&description, &Grant::default()) {
            Err(RightsError::Missing(grant)) => *grant,
            _ => Grant::default(),
        };
        let open = grant.objects.iter_mut().filter_map(|rule| rule.prefixes.as_mut());
        open.filter(|prefixes| prefixes.is_empty()).for_each(|prefixes| prefixes.push(String::new()));
        if description.extends.contains(&Extended::Objects) {
            grant.objects.extend([KUBERNETES, "files"].map(every_right));
        }
        Self::start(guest, &grant)
    }

    /// As [`World::new`], under the `grant` of a plugin config.
    #[track_caller]
    pub fn granted(config: Value, grant: Value) -> Self {
        let grant = serde_json::from_value(grant).expect("the grant should be valid");
        Self::start(Native::new(config.to_string().into()), &grant)
    }

    #[track_caller]
    fn start(guest: Native<P>, grant: &Grant) -> Self {
        let description = guest.plugin.describe().expect("the plugin should describe itself");
        let rights = Rights::new(&description, grant).expect("the description should be valid, and granted");
        let owner = Owner { installation: "reeve".into(), plugin: "under-test".into() };
        Self(Simulation::new(owner, rights, guest))
    }

    /// Makes the object, or merges this patch into it, as someone other than the plugin.
    pub fn put(&mut self, target: &ObjectRef, patch: Value) -> &mut Self {
        self.0.store.put(target, &patch);
        self
    }

    pub fn delete(&mut self, target: &ObjectRef) -> &mut Self {
        self.0.store.delete(target);
        self
    }

    /// From now on, refuses the plugin's writes to the targets that this picks.
    pub fn refuse(&mut self, picks: impl Fn(&ObjectRef) -> bool + 'static) -> &mut Self {
        self.0.refusal = Rc::new(move |write| picks(&write.target).then(|| Failure::new(Code::Refused, "refused")));
        self
    }

    /// Forgets all that the engine holds in memory.
    pub fn restart(&mut self) -> &mut Self {
        self.0.guest = self.0.guest.clone();
        self.0.restart();
        self
    }

    /// Keeps the objects, and starts the plugin again with other settings.
    #[track_caller]
    pub fn reconfigure(&mut self, config: Value) -> &mut Self {
        let mut next = Self::new(config);
        std::mem::swap(&mut next.0.store, &mut self.0.store);
        *self = next;
        self
    }

    /// Runs the plugin until it is done, then checks that a fresh start would write nothing.
    #[track_caller]
    pub fn settle(&mut self) -> &mut Self {
        self.0.writes.clear();
        self.0.settle().expect("the plugin should settle");
        let mut again = self.0.fork();
        again.settle().expect("the plugin should settle after a restart");
        assert!(again.writes.is_empty(), "a second pass should write nothing, but wrote {:?}", again.writes);
        self
    }

    /// Asks as the engine would at this time, on the world as it last settled. An error is a failed call.
    pub fn authorize(&self, question: &Question, now: SystemTime) -> Result<Verdict, String> {
        let hook = |host| self.0.guest.call(P::HOOKS.authorize, &host, question);
        self.0.controller().snapshot().authorize(unix_ms(now), question, hook).map_err(|error| error.to_string())
    }

    /// Asks as the engine would at this time, on the world as it last settled. An error is a failed call.
    pub fn admit(&self, review: &Review, now: SystemTime) -> Result<Ruling, String> {
        let hook = |host, review: &Review, _: &mut _| Ok(self.0.guest.admit(&host, review)?);
        self.0
            .controller()
            .snapshot()
            .admit(unix_ms(now), review, &SecretFields::default(), &mut Vec::new(), hook, |_| Ok(()))
            .map_err(|error| error.to_string())
    }

    /// The writes to Kubernetes that the plugin is asked about, with those that `extend` has added.
    pub fn admits(&self) -> Vec<Admits> {
        self.0.controller().rights().decisions().admission_rules(KUBERNETES).cloned().collect()
    }

    /// Calls a route, makes the reply's writes and settles. Returns its status and body.
    #[track_caller]
    pub fn request(&mut self, request: &Request, now: SystemTime) -> Result<(u16, Value), String> {
        let hook = |host| self.0.guest.call(P::HOOKS.request, &host, request);
        let handled = self.0.controller().snapshot().request(unix_ms(now), hook).map_err(|error| error.to_string())?;
        for write in &handled.writes {
            self.0.store.write(write).map_err(|failure| format!("{write}: {failure}"))?;
        }
        self.settle();
        Ok((handled.status, handled.body))
    }

    /// Has these manifests observed, and then ordered. An error is a failed call.
    pub fn order(&self, manifests: &[Object], purpose: Purpose) -> Result<Vec<Edge>, String> {
        let plugin = &self.0.guest.plugin;
        let member = |object: &Object| {
            let observed = P::HOOKS.observe.map(|observe| observe(plugin, object)).transpose()?;
            Ok(Member { reference: object.reference.clone(), entries: observed.unwrap_or_default().entries })
        };
        let order = P::HOOKS.order.ok_or(NOT_EXPORTED)?;
        let members = manifests.iter().map(member).collect::<crate::Result<_>>();
        members.and_then(|members| order(plugin, &Set { members, purpose })).map_err(|error| error.to_string())
    }

    /// Asks for the health of an object, which need not be in the world. An error is a failed call.
    pub fn health(&self, probe: &Probe) -> Result<Option<Assessment>, String> {
        let host = Fetcher {
            rights: self.0.controller().rights().clone(),
            secret_fields: SecretFields::default(),
            now_ms: 0,
            fetch: |target: &ObjectRef, _: Option<&str>| Ok(self.0.store.get(target).cloned()),
        };
        let health = P::HOOKS.health.ok_or(NOT_EXPORTED)?;
        health(&self.0.guest.plugin, &Context { host: &host }, probe).map_err(|error| error.to_string())
    }

    /// The engine underneath, for a test that chooses what is delivered, carried out or lost, and when.
    /// Its types are the host's own, and may change in any release.
    #[doc(hidden)]
    pub fn simulation(&mut self) -> &mut Simulation<impl Guest + Clone + use<P>> {
        &mut self.0
    }

    /// The object, or `null`.
    pub fn get(&self, target: &ObjectRef) -> Value {
        self.0.store.get(target).map(reeve_core::Object::value).unwrap_or_default()
    }

    pub fn list(&self, kind: &Kind) -> Vec<Value> {
        self.0.store.list(kind).map(reeve_core::Object::value).collect()
    }

    /// A condition in the object's status, as `Reason: message`.
    #[track_caller]
    pub fn condition(&self, target: &ObjectRef, name: &str) -> String {
        let object = self.get(target);
        let condition = status::condition(&object["status"], name);
        assert!(!condition.is_null(), "{target} should have the condition {name}");
        reason_and_message(condition)
    }

    /// Each Event as `Reason: message`, sorted.
    pub fn events(&self) -> Vec<String> {
        let mut events: Vec<_> = self.list(&Kind::EVENT).iter().map(reason_and_message).collect();
        events.sort();
        events
    }

    /// What the plugin reports about the object for its metrics.
    pub fn samples(&self, target: &ObjectRef) -> Vec<crate::Sample> {
        let served = self.0.controller().samples().served().samples.into_iter();
        served.filter(|(object, _)| *object == target).map(|(_, sample)| sample.clone()).collect()
    }

    /// What the last [`World::settle`] wrote to, in order.
    pub fn written(&self) -> Vec<ObjectRef> {
        self.0.writes.iter().map(|write| write.target.clone()).collect()
    }

    /// The calls and actions that are failing, as `reeve status` would show them.
    pub fn problems(&self) -> Vec<String> {
        self.0.controller().progress().problems
    }
}

/// A patch for [`World::put`] that sets an annotation. Null removes it.
pub fn annotated(key: &str, value: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": {key: value.into()}}})
}

/// Declares a wrapper around a [`World`], to which a plugin's tests can add methods of their own:
/// `fixture!(Fixture(MyPlugin))`. The world's methods work on it too.
#[macro_export]
macro_rules! fixture {
    ($(#[$attribute:meta])* $name:ident($plugin:ty)) => {
        $(#[$attribute])*
        struct $name($crate::testing::World<$plugin>);

        impl std::ops::Deref for $name {
            type Target = $crate::testing::World<$plugin>;

            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }

        impl std::ops::DerefMut for $name {
            fn deref_mut(&mut self) -> &mut Self::Target {
                &mut self.0
            }
        }
    };
}

fn every_right(source: &str) -> Rule {
    use Right::{Adopt, Apply, Create, Delete, Mutate, Patch, Read, Reveal, Use};
    let verbs = [Read, Reveal, Apply, Adopt, Create, Patch, Delete, Mutate, Use].into();
    Rule { source: source.into(), kinds: vec!["*".into()], verbs, namespaces: None, prefixes: None }
}

fn reason_and_message(report: &Value) -> String {
    format!("{}: {}", report["reason"].text(), report["message"].text())
}

fn unix_ms(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis().try_into().unwrap_or(u64::MAX)
}
