//! Decides which version of a plugin serves. It does no I/O: events go in, and effects come out.

mod state;
#[cfg(test)]
mod tests;

use std::time::Duration;

use reeve_core::SecretFields;

pub(crate) use self::state::{Desired, Effect, Event, Fetch, Load, LoadOrder, Purpose, Removal, Running, State, Timer};
use crate::{LoadPhase, Mode, Origin, PluginConfig, PluginSpec, Refusal, Retry, StoredRevision};

/// A refusal that may pass by itself is tried again after this long, doubling up to the second.
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LAST_RETRY: Duration = Duration::from_secs(300);
/// The most for a fetch, so that a module which is signed after it was refused loads within a minute.
const LAST_FETCH_RETRY: Duration = Duration::from_secs(20);
/// For this long, a fetch may keep a resumed version from writing, and other plugins from starting.
const SLOW_FETCH: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// It was there when the engine started, so decisions wait for its first load.
    FromStart,
    /// It was dropped in later, and holds nothing up unless it is `required`.
    Added,
    /// It runs in shadow beside a plugin, and has no last good version.
    Candidate,
}

/// What the saved state says of a plugin that has yet to serve on this replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum History {
    Unknown,
    /// Earlier replicas served it, so it counts as required. A new replica never lets through what they refused.
    Served,
    /// Earlier replicas ran without it, so decisions don't wait for a slow registry.
    NeverServed,
}

#[derive(Clone)]
pub(crate) struct Lifecycle {
    role: Role,
    state: State,
    desired: Option<Desired>,
    /// What to go back to when the newest files are refused, in this run or the next.
    last_good: Option<PluginSpec>,
    removal: Option<Box<Removal>>,
    /// What the operator says now, as far as that is known. It binds every version.
    config: PluginConfig,
    secret_fields: SecretFields,
    /// From start-up until a version has served, or it is known that none can.
    is_starting: bool,
    history: History,
    /// Whether the serving version has been allowed to write.
    is_writing: bool,
    retry_after: Duration,
}

impl Lifecycle {
    pub(crate) fn new(role: Role, last_good: Option<PluginSpec>) -> Self {
        Self {
            role,
            state: State::Absent,
            desired: None,
            last_good,
            removal: None,
            config: PluginConfig::default(),
            secret_fields: SecretFields::default(),
            is_starting: role == Role::FromStart,
            history: History::Unknown,
            is_writing: false,
            retry_after: FIRST_RETRY,
        }
    }

    pub(crate) fn set_history(&mut self, history: History) {
        self.history = history;
    }

    pub(crate) fn is_required(&self) -> bool {
        self.config.required || self.history == History::Served
    }

    pub(crate) fn role(&self) -> Role {
        self.role
    }

    pub(crate) fn state(&self) -> &State {
        &self.state
    }

    pub(crate) fn config(&self) -> &PluginConfig {
        &self.config
    }

    pub(crate) fn is_starting(&self) -> bool {
        self.is_starting
    }

    /// Whether other plugins should wait to learn which fields it marks as secret.
    pub(crate) fn holds_up_others(&self) -> bool {
        self.is_starting && !self.state.fetch().is_some_and(|fetch| fetch.is_slow)
    }

    pub(crate) fn last_good(&self) -> Option<&PluginSpec> {
        self.last_good.as_ref()
    }

    /// The newest files, if they are what serves.
    pub(crate) fn accepted(&self) -> Option<(&PluginSpec, &Running)> {
        let State::Serving { running, refusal: None } = &self.state else { return None };
        Some((self.desired.as_ref()?.spec.as_ref()?.as_ref().ok()?, running))
    }

    /// A version that has been taken out of service, once it no longer runs and until newer files serve.
    pub(crate) fn out_of_service(&self) -> Option<&StoredRevision> {
        let failed = &self.removal.as_ref()?.failed;
        let is_running = self.state.running().is_some_and(|it| failed.has_code(&it.spec.digest, &it.spec.config));
        (self.state.refusal().is_some() && !is_running).then_some(failed)
    }

    /// Where the serving version's module is from, unless it is a file.
    pub(crate) fn origin(&self) -> Option<&Origin> {
        self.state.running()?.spec.origin.as_ref()
    }

    /// No version serves, and no request may be decided without one.
    pub(crate) fn is_awaited(&self) -> bool {
        // Not while a new plugin merely compiles, or dropping it in would fail requests.
        let is_refused = self.state.refusal().is_some_and(|refusal| !self.is_still_arriving(refusal));
        let is_stuck = is_refused || self.state.waiting().is_some();
        self.role != Role::Candidate
            && self.state.running().is_none()
            && self.config.mode == Mode::Enforce
            && (self.is_starting || (self.is_required() && is_stuck))
    }

    /// A new plugin's first pulls may fail without failing every request, as when it is signed just after it is named.
    fn is_still_arriving(&self, refusal: &Refusal) -> bool {
        let is_new = self.role == Role::Added && self.last_good.is_none();
        let is_early = refusal.is_transient && self.retry_after < LAST_FETCH_RETRY;
        let has_arrived = self.state.load().is_some();
        is_new && refusal.phase == LoadPhase::Fetch && (is_early || has_arrived)
    }

    /// A timer keeps running for as long as this returns the same one.
    pub(crate) fn timer(&self) -> Option<Timer> {
        match &self.state {
            State::Fetching { fetch, .. } if fetch.purpose == Purpose::Restrict => Some(Timer::Deadline),
            State::Fetching { fetch, .. } => (!fetch.is_slow).then_some(Timer::SlowFetch(SLOW_FETCH)),
            State::Loading { load, .. } => (load.purpose == Purpose::Restrict).then_some(Timer::Deadline),
            state => state.refusal().filter(|refusal| refusal.is_transient).map(|_| Timer::Retry(self.retry_after)),
        }
    }

    pub(crate) fn step(&mut self, event: Event) -> Vec<Effect> {
        let before = std::mem::replace(&mut self.state, State::Absent);
        let purpose = before.load().map(|load| load.purpose);
        let mut step = Step {
            serving: before.running().cloned(),
            refusal: before.refusal().cloned(),
            waiting: before.waiting().map(str::to_owned),
            effects: Vec::new(),
            plugin: self,
        };
        let state = match (event, purpose) {
            (Event::FilesChanged(desired), _) => {
                step.plugin.desired = Some(*desired);
                step.plugin.retry_after = FIRST_RETRY;
                step.evaluate()
            }
            (Event::FilesGone, _) => step.remove(),
            (Event::SecretFieldsChanged(fields), _) => {
                step.plugin.secret_fields = fields;
                // A load may have marked the fields itself, so they are looked at when it ends.
                if purpose.is_none() && step.is_outdated() { step.evaluate() } else { before }
            }
            (Event::LastGoodChanged(spec), _) if step.plugin.desired.is_some() => {
                step.plugin.last_good = Some(*spec);
                step.evaluate()
            }
            (Event::TakenOutOfService(removal), _) => {
                step.plugin.removal = Some(removal);
                if step.plugin.desired.is_some() { step.evaluate() } else { before }
            }
            (Event::BackInService, _) => {
                let was_out = step.plugin.removal.take().is_some();
                if was_out && step.plugin.desired.is_some() { step.evaluate() } else { before }
            }
            (Event::OnlyReconciles, _) => {
                step.plugin.history = History::Unknown;
                before
            }
            (Event::Fetched(spec), _) if let Some(fetch) = before.fetch() => step.end_fetch(Ok(*spec), fetch),
            (Event::FetchFailed(refusal, retry), _) if let Some(fetch) = before.fetch() => {
                if retry != Retry::Later {
                    step.plugin.retry_after = step.plugin.retry_after.min(LAST_FETCH_RETRY);
                }
                step.end_fetch(Err(refusal), fetch)
            }
            (Event::TimerFired, _) if let Some(fetch) = before.fetch() => match fetch.purpose {
                Purpose::Restrict => step.miss_deadline(),
                _ => step.fetching(Fetch { is_slow: true, ..fetch }),
            },
            (Event::Waiting(why), Some(purpose)) => {
                step.waiting = Some(why);
                step.loading(purpose)
            }
            (Event::Loaded(running), Some(purpose)) => step.take_over(*running, purpose),
            (Event::LoadFailed(refusal), Some(purpose)) => step.fail(refusal, purpose),
            (Event::TimerFired, Some(Purpose::Restrict)) => step.miss_deadline(),
            (Event::TimerFired, None) if step.refusal.as_ref().is_some_and(|refusal| refusal.is_transient) => {
                step.retry()
            }
            (Event::LastGoodChanged(_) | Event::Fetched(_) | Event::FetchFailed(..), _) => before,
            (Event::Waiting(_) | Event::Loaded(_) | Event::LoadFailed(_) | Event::TimerFired, _) => before,
        };
        step.finish(state)
    }
}

/// What the newest files amount to, once their module is at hand.
type Newest = Result<PluginSpec, Refusal>;

/// One move from a state to the next. Each method that returns a [`State`] ends it.
struct Step<'a> {
    plugin: &'a mut Lifecycle,
    serving: Option<Running>,
    refusal: Option<Refusal>,
    waiting: Option<String>,
    effects: Vec<Effect>,
}

impl Step<'_> {
    fn finish(mut self, state: State) -> Vec<Effect> {
        // A resumed version only decides while a newer one loads, so that it does not act on outdated logic.
        let is_about_to_be_replaced = state.load().is_some_and(|load| load.waiting.is_none())
            || state.fetch().is_some_and(|fetch| !fetch.is_slow);
        if state.running().is_some() && !self.plugin.is_writing && !is_about_to_be_replaced {
            self.plugin.is_writing = true;
            self.effects.push(Effect::StartWriting);
        }
        let has_read_its_files = self.plugin.desired.is_some();
        if state.running().is_some() || matches!(state, State::Off { .. }) {
            self.plugin.history = History::Unknown;
        }
        let is_dispensable = self.plugin.history == History::NeverServed && !self.plugin.config.required;
        let is_given_up_on = is_dispensable && state.fetch().is_some_and(|fetch| fetch.is_slow);
        if state.running().is_some() || (state.is_at_rest() && has_read_its_files) || is_given_up_on {
            self.plugin.is_starting = false;
        }
        self.plugin.state = state;
        self.effects
    }

    fn remove(&mut self) -> State {
        self.stop();
        self.effects.push(Effect::Forget);
        self.plugin.last_good = None;
        self.plugin.removal = None;
        self.plugin.history = History::Unknown;
        self.plugin.desired = None;
        self.plugin.config = PluginConfig::default();
        self.plugin.is_starting = false;
        State::Absent
    }

    /// Starts over from the newest files. First the config binds what is serving, whatever becomes of the module.
    fn evaluate(&mut self) -> State {
        self.replace_failed_version();
        let Some((config, newest)) = self.read_files() else { return State::Absent };
        if let Some(last_good) = &self.plugin.last_good {
            self.remember(last_good.with_config(self.plugin.config.clone()));
        }
        if self.plugin.config.mode == Mode::Off {
            self.stop();
            self.set_refusal(config.err());
            return State::Off { refusal: self.refusal.take() };
        }
        if self.plugin.role == Role::Candidate {
            self.stop();
        }
        if let Some(state) = self.restrict(newest.as_ref()) {
            return state;
        }
        let resumed = self.plugin.last_good.clone().filter(|last| {
            let is_other_module = |newest: &PluginSpec| newest.digest != last.digest;
            let is_slower = newest.as_ref().is_none_or(|newest| newest.as_ref().is_ok_and(is_other_module));
            self.plugin.is_starting && self.serving.is_none() && is_slower
        });
        match resumed {
            Some(last_good) => self.load(last_good, Purpose::Resume),
            None => self.load_newest(),
        }
    }

    /// A version that is out of service is no longer the last good one. The one before it keeps only its own code.
    fn replace_failed_version(&mut self) {
        let Some((removal, last_good)) = self.plugin.removal.as_ref().zip(self.plugin.last_good.as_ref()) else {
            return;
        };
        if removal.failed.has_code(&last_good.digest, &last_good.config) {
            let previous = &removal.previous;
            self.remember(previous.with_config(previous.config.under(&last_good.config)));
        }
    }

    /// Sets the config that is in force, and returns the newest config and spec.
    fn read_files(&mut self) -> Option<(Result<PluginConfig, Refusal>, Option<Newest>)> {
        let desired = self.plugin.desired.clone()?;
        let last = self.plugin.last_good.as_ref().map(|spec| &spec.config);
        let had_settings = last.is_some_and(|last| *last != PluginConfig::default());
        let config = desired.if_emptied.filter(|_| had_settings).map_or(desired.config, Err);
        self.plugin.config = match (&config, last) {
            // Part of a config may parse, so `required` ends only when a version serves without it.
            (Ok(newest), Some(last)) => last.under(newest),
            (Ok(newest), None) => newest.clone(),
            (Err(_), Some(last)) => last.clone(),
            (Err(_), None) => PluginConfig { required: desired.seems_required, ..PluginConfig::default() },
        };
        let newest = config.clone().map_or_else(|refusal| Some(Err(refusal)), |_| desired.spec);
        let newest = newest.map(|newest| match (newest, &self.plugin.removal) {
            (Ok(spec), Some(removal)) if removal.failed.has_files_of(&spec) => Err(removal.refusal.clone()),
            (newest, _) => newest,
        });
        Some((config, newest))
    }

    /// If the serving version has more than the config now gives it, replaces it with no gap, or else stops it.
    fn restrict(&mut self, newest: Option<&Newest>) -> Option<State> {
        let (serving, last_good) = self.serving.as_ref().zip(self.plugin.last_good.clone())?;
        let Lifecycle { config, secret_fields, .. } = &*self.plugin;
        let replacement = match serving.rights_under(config, secret_fields) {
            Some(rights) => {
                let goes_into_shadow = serving.spec.config.mode == Mode::Enforce && config.mode != Mode::Enforce;
                if rights.include(&serving.rights) && !goes_into_shadow {
                    return None;
                }
                Some(last_good)
            }
            // The right may have been withdrawn because the next version has no need of it.
            None if config.mode != Mode::Enforce => None,
            None => match newest {
                Some(newest) => newest.as_ref().ok().filter(|newest| **newest != last_good).cloned(),
                None if self.plugin.desired.as_ref()?.config.as_ref() == Ok(&last_good.config) => None,
                None => return Some(self.fetch(Purpose::Restrict)),
            },
        };
        match replacement {
            Some(spec) => Some(self.load(spec, Purpose::Restrict)),
            None => {
                self.stop();
                // So that a required plugin is never simply absent.
                self.refusal.get_or_insert(Refusal::new(LoadPhase::Grant, "a right that it needs was withdrawn"));
                None
            }
        }
    }

    fn load_newest(&mut self) -> State {
        match self.read_files() {
            None => State::Absent,
            Some((_, None)) => self.fetch(Purpose::Newest),
            Some((_, Some(Ok(newest)))) if self.is_serving(&newest) => self.accept(newest),
            Some((_, Some(Ok(newest)))) => self.load(newest, Purpose::Newest),
            Some((_, Some(Err(refusal)))) => self.fall_back(refusal),
        }
    }

    fn fetch(&mut self, purpose: Purpose) -> State {
        self.effects.push(Effect::Fetch);
        self.fetching(Fetch { purpose, is_slow: false })
    }

    fn fetching(&mut self, fetch: Fetch) -> State {
        State::Fetching { fetch, serving: self.serving.take(), refusal: self.refusal.take() }
    }

    fn end_fetch(&mut self, newest: Newest, fetch: Fetch) -> State {
        if let Some(desired) = &mut self.plugin.desired {
            desired.spec = Some(newest);
        }
        if fetch.purpose == Purpose::Restrict { self.evaluate() } else { self.load_newest() }
    }

    fn retry(&mut self) -> State {
        self.plugin.retry_after = (self.plugin.retry_after * 2).min(LAST_RETRY);
        if let Some(desired) = &mut self.plugin.desired {
            desired.spec.take_if(|spec| spec.as_ref().is_err_and(|refusal| refusal.phase == LoadPhase::Fetch));
        }
        self.evaluate()
    }

    fn miss_deadline(&mut self) -> State {
        let refusal = Refusal::new(LoadPhase::Index, "it is slow to start under its new rights");
        self.fail(refusal.transient_if(true), Purpose::Restrict)
    }

    fn fall_back(&mut self, refusal: Refusal) -> State {
        self.set_refusal(Some(refusal.clone()));
        self.waiting = None;
        match self.fallback().filter(|last_good| !self.is_serving(last_good)) {
            Some(last_good) => self.load(last_good, Purpose::Fallback),
            None => self.come_to_rest(),
        }
    }

    fn take_over(&mut self, running: Running, purpose: Purpose) -> State {
        let spec = running.spec.clone();
        self.serving = Some(running);
        self.waiting = None;
        self.plugin.is_writing = false;
        self.effects.push(Effect::Swap);
        match purpose {
            Purpose::Newest => self.accept(spec),
            Purpose::Fallback => self.come_to_rest(),
            Purpose::Resume | Purpose::Restrict => {
                self.remember(spec);
                self.evaluate()
            }
        }
    }

    fn fail(&mut self, refusal: Refusal, purpose: Purpose) -> State {
        // The replicas before this one stopped the last good version too, when it lost a right that it needs.
        let is_last_good = self.plugin.last_good.is_some() && (purpose != Purpose::Newest || self.fallback().is_none());
        if is_last_good && refusal.phase == LoadPhase::Grant {
            self.plugin.history = History::Unknown;
        }
        match purpose {
            Purpose::Newest => self.fall_back(refusal),
            Purpose::Resume => self.load_newest(),
            Purpose::Fallback => {
                // Its files will never load by themselves, so only this can be tried again.
                if let Some(out_of_service) = self.refusal.as_mut().filter(|it| it.phase == LoadPhase::Serve) {
                    out_of_service.is_transient = refusal.is_transient;
                }
                self.effects.push(Effect::ReportFallbackFailure(refusal));
                self.come_to_rest()
            }
            Purpose::Restrict => {
                self.stop();
                self.set_refusal(Some(refusal));
                self.load_newest()
            }
        }
    }

    /// The newest files are what is serving.
    fn accept(&mut self, newest: PluginSpec) -> State {
        self.plugin.config = newest.config.clone();
        self.plugin.removal.take_if(|removal| removal.failed.has_code(&newest.digest, &newest.config));
        // The same module may now go by another reference.
        if let Some(serving) = &mut self.serving {
            serving.spec.origin = newest.origin.clone();
        }
        self.remember(newest);
        self.refusal = None;
        self.come_to_rest()
    }

    fn come_to_rest(&mut self) -> State {
        if self.is_outdated() {
            return self.evaluate();
        }
        match (self.serving.take(), self.refusal.take()) {
            (Some(running), refusal) => State::Serving { running, refusal },
            (None, Some(refusal)) => State::Refused { refusal },
            (None, None) => State::Absent,
        }
    }

    fn load(&mut self, spec: PluginSpec, purpose: Purpose) -> State {
        let has_fallback = purpose == Purpose::Newest && self.serving.is_none() && self.fallback().is_some();
        self.effects.push(Effect::Load(Box::new(LoadOrder { spec, purpose, has_fallback })));
        self.loading(purpose)
    }

    fn loading(&mut self, purpose: Purpose) -> State {
        let load = Load { purpose, waiting: self.waiting.take() };
        State::Loading { load, serving: self.serving.take(), refusal: self.refusal.take() }
    }

    /// The last good version, unless the newest files are just that.
    fn fallback(&self) -> Option<PluginSpec> {
        let newest = self.plugin.desired.as_ref().filter(|desired| desired.if_emptied.is_none());
        let newest = newest.and_then(|desired| desired.spec.as_ref()?.as_ref().ok());
        self.plugin.last_good.clone().filter(|last_good| newest != Some(last_good))
    }

    fn is_serving(&self, spec: &PluginSpec) -> bool {
        self.serving.as_ref().is_some_and(|serving| serving.is_built_from(spec, &self.plugin.secret_fields))
    }

    fn is_outdated(&self) -> bool {
        self.serving.as_ref().is_some_and(|serving| serving.is_outdated_by(&self.plugin.secret_fields))
    }

    fn stop(&mut self) {
        if self.serving.take().is_some() {
            self.effects.push(Effect::Stop);
        }
    }

    fn remember(&mut self, spec: PluginSpec) {
        if self.plugin.role != Role::Candidate && Some(&spec) != self.plugin.last_good.as_ref() {
            self.effects.push(Effect::Remember(spec.clone().into()));
            self.plugin.last_good = Some(spec);
        }
    }

    fn set_refusal(&mut self, refusal: Option<Refusal>) {
        if refusal != self.refusal {
            self.effects.extend(refusal.clone().map(Effect::ReportRefusal));
            self.refusal = refusal;
        }
    }
}
