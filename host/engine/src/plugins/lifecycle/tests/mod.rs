//! The lifecycle, with a loader that compiles nothing. A module is a word that says how its load ends. With `@`
//! before it, the config names it in a registry, where `@down` and `@busy` can't be fetched.

mod property;
mod table;

use std::sync::Arc;

use reeve_contract::{Access, Authorizes, Description, Kind};
use reeve_core::{Rights, SecretFields};

use super::*;

const GRANT: &str = "grant: {objects: [{kinds: [ConfigMap], verbs: [read]}]}";

fn desired(module: &str, config: &str) -> Desired {
    let parsed = PluginConfig::parse("a.yaml", config.as_bytes(), &[]).map_err(Refusal::from);
    let parsed = parsed.map(|config| PluginConfig { module: module.strip_prefix('@').map(str::to_owned), ..config });
    let spec = parsed.clone().and_then(|config| match module {
        "missing" => Err(Refusal::new(LoadPhase::Read, "it is missing")),
        _ if config.module.is_some() => Ok(None),
        _ => Ok(Some(PluginSpec::new(module.as_bytes().into(), config))),
    });
    Desired {
        config: parsed,
        spec: spec.transpose(),
        seems_required: PluginConfig::seems_required(config.as_bytes()),
        if_emptied: config.is_empty().then(|| Refusal::new(LoadPhase::Read, "it is empty")),
    }
}

fn files(module: &str, config: &str) -> Event {
    Event::FilesChanged(Box::new(desired(module, config)))
}

/// Takes the files of one module out of service, in favour of another that had [`GRANT`] and no settings.
fn removal(failed: &str, config: &str, previous: &str) -> Event {
    let spec = |module, config| desired(module, config).spec.unwrap().unwrap();
    let (failed, previous) = (StoredRevision::of(&spec(failed, config)), spec(previous, GRANT));
    Event::TakenOutOfService(Removal { failed, refusal: Refusal::new(LoadPhase::Serve, "it fails"), previous }.into())
}

fn module_of(spec: &PluginSpec) -> &str {
    str::from_utf8(&spec.module).unwrap()
}

fn marked_fields() -> SecretFields {
    let mut fields = SecretFields::default();
    fields.mark(Kind::CONFIG_MAP, "/data/password");
    fields
}

/// The module `modest` needs no grant. The others that load need [`GRANT`].
fn outcome(spec: &PluginSpec, secret_fields: &SecretFields) -> Event {
    let description = Description::new("1").authorizes(Authorizes::default());
    let description = match module_of(spec) {
        "broken" => return Event::LoadFailed(Refusal::new(LoadPhase::Read, "it is broken")),
        "slow" => return Event::LoadFailed(Refusal::new(LoadPhase::Describe, "it timed out").transient_if(true)),
        "modest" => description,
        _ => description.uses(Access::read(&Kind::CONFIG_MAP)),
    };
    match Rights::new(&description, &spec.config.grant) {
        Ok(rights) => {
            let rights = rights.with_secret_fields(secret_fields);
            Event::Loaded(Box::new(Running { spec: spec.clone(), description: Arc::new(description), rights }))
        }
        Err(error) => Event::LoadFailed(Refusal::new(LoadPhase::Grant, error)),
    }
}

fn fetch_outcome(config: PluginConfig) -> Event {
    let failure = Refusal::new(LoadPhase::Fetch, "the registry failed").transient_if(true);
    match config.module.clone().expect("only a module that a config names is fetched").as_str() {
        "down" => Event::FetchFailed(failure, Retry::Soon),
        "busy" => Event::FetchFailed(failure, Retry::Later),
        module => Event::Fetched(Box::new(PluginSpec::new(module.as_bytes().into(), config))),
    }
}

/// Carries out effects as an instance does, and checks that each is possible.
#[derive(Clone)]
struct Fixture {
    lifecycle: Lifecycle,
    stored: Option<PluginSpec>,
    fetching: Option<PluginConfig>,
    loading: Option<PluginSpec>,
    serving: Option<PluginSpec>,
    is_writing: bool,
    secret_fields: SecretFields,
}

impl Fixture {
    fn new(role: Role, stored: Option<PluginSpec>) -> Self {
        let lifecycle = Lifecycle::new(role, stored.clone());
        let secret_fields = SecretFields::default();
        Self { lifecycle, stored, fetching: None, loading: None, serving: None, is_writing: false, secret_fields }
    }

    /// Returns the effects, in words.
    fn send(&mut self, event: Event) -> String {
        if let Event::SecretFieldsChanged(fields) = &event {
            self.secret_fields = fields.clone();
        }
        let mut loaded = if let Event::Loaded(running) = &event { Some(running.spec.clone()) } else { None };
        let effects = self.lifecycle.step(event);
        let words: Vec<_> = effects.into_iter().map(|effect| self.carry_out(effect, &mut loaded)).collect();
        if self.lifecycle.state().load().is_none() {
            self.loading = None;
        }
        if self.lifecycle.state().fetch().is_none() {
            self.fetching = None;
        }
        assert_eq!(self.fetching.is_some(), self.lifecycle.state().fetch().is_some());
        assert_eq!(self.loading.is_some(), self.lifecycle.state().load().is_some());
        assert!(self.serving.as_ref() == self.lifecycle.state().running().map(|running| &running.spec));
        words.join(", ")
    }

    fn carry_out(&mut self, effect: Effect, loaded: &mut Option<PluginSpec>) -> String {
        match effect {
            Effect::Fetch => {
                self.fetching = self.lifecycle.desired.clone().unwrap().config.ok();
                "fetch".into()
            }
            Effect::Load(order) => format!("load {}", module_of(self.loading.insert(order.spec))),
            Effect::Swap => {
                self.serving = Some(loaded.take().expect("only a version that has just loaded can be swapped in"));
                self.is_writing = false;
                "swap".into()
            }
            Effect::StartWriting => {
                assert!(self.serving.is_some() && !self.is_writing);
                self.is_writing = true;
                "write".into()
            }
            Effect::Stop => {
                assert!(self.serving.take().is_some());
                self.is_writing = false;
                "stop".into()
            }
            Effect::Remember(spec) => format!("remember {}", module_of(self.stored.insert(*spec))),
            Effect::Forget => {
                self.stored = None;
                "forget".into()
            }
            Effect::ReportRefusal(_) | Effect::ReportFallbackFailure(_) => "report".into(),
        }
    }

    fn is_busy(&self) -> bool {
        self.fetching.is_some() || self.loading.is_some()
    }

    /// Or the fetch, if that is what is under way.
    fn end_load(&mut self) -> String {
        if let Some(config) = self.fetching.clone() {
            return self.send(fetch_outcome(config));
        }
        let spec = self.loading.clone().expect("a load should be under way");
        self.send(outcome(&spec, &self.secret_fields))
    }

    fn end_all_loads(&mut self) {
        for _ in 0..7 {
            if self.is_busy() {
                self.end_load();
            }
        }
        assert!(!self.is_busy(), "it loads for ever");
    }

    fn state(&self) -> String {
        let state = self.lifecycle.state();
        let name = match state {
            State::Absent => "absent".to_owned(),
            State::Off { .. } => "off".to_owned(),
            State::Fetching { fetch, .. } if fetch.is_slow => "slow fetch".to_owned(),
            State::Fetching { fetch, .. } if fetch.purpose == Purpose::Restrict => "restricting fetch".to_owned(),
            State::Fetching { .. } => "fetch".to_owned(),
            State::Loading { load, .. } => format!("{:?}", load.purpose).to_lowercase(),
            State::Serving { .. } => "serving".to_owned(),
            State::Refused { .. } => "refused".to_owned(),
        };
        let serving = state.running().map(|running| module_of(&running.spec).to_owned());
        let refusal = state.refusal().filter(|_| name != "refused").map(|_| "(refusal)".to_owned());
        let waiting = state.waiting().map(|_| "(waiting)".to_owned());
        [Some(name), serving, refusal, waiting].into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}
