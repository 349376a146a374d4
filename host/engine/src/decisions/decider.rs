//! One version of a plugin, as decisions call it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use reeve_contract::{Kind, Level, ObjectRef, Question, Request, Review, Ruling, Verdict};
use reeve_core::{Handled, Input, Rights, SecretFields, Snapshot};
use reeve_sandbox::{Call, CallError, Hook, Plugin};

use super::{
    Phase, Published,
    pace::{Pace, SLOW_CALL},
    patch,
    streak::Streak,
};
use crate::{Mode, Shared, metrics::CallMeter, plugin_log::PluginLog, recorder::Witness, version::Recipe};

pub(crate) struct Decider {
    pub name: Arc<str>,
    pub digest: Arc<str>,
    pub mode: Mode,
    pub rights: Rights,
    plugin: Plugin,
    published: Arc<Published>,
    witness: Arc<Witness>,
    stale_after: Duration,
    pace: Pace,
    costly_failures: Streak,
    log: Mutex<PluginLog>,
    authorize_meter: CallMeter,
    admit_meter: CallMeter,
    request_meter: CallMeter,
}

impl Decider {
    pub(crate) fn new(
        engine: &Shared,
        name: &str,
        recipe: &Recipe,
        plugin: Plugin,
        published: Arc<Published>,
        witness: Arc<Witness>,
    ) -> Self {
        let rights = published.snapshot.load().rights().clone();
        Self {
            name: name.into(),
            digest: recipe.digest.as_str().into(),
            mode: recipe.sidecar.mode,
            stale_after: engine.stale_after,
            pace: Pace::new(),
            costly_failures: Streak::default(),
            log: Mutex::new(PluginLog::new(name.to_owned())),
            authorize_meter: engine.metrics.call_meter(name, Hook::Authorize),
            admit_meter: engine.metrics.call_meter(name, Hook::Admit),
            request_meter: engine.metrics.call_meter(name, Hook::Request),
            rights,
            plugin,
            published,
            witness,
        }
    }

    pub(super) fn has_been_slow(&self) -> bool {
        self.pace.has_been_slow()
    }

    pub(super) fn subjects(&self) -> Vec<String> {
        self.published.snapshot.load().subjects().map(str::to_owned).collect()
    }

    pub(super) fn authorize(&self, now_ms: u64, question: &Question) -> Result<Verdict, String> {
        let user = &question.subject.user;
        self.begin(user, now_ms)?;
        let (snapshot, mut logs) = (self.published.snapshot.load(), Vec::new());
        let hook = |host| self.account(user, &self.authorize_meter, self.plugin.authorize(host, question), &mut logs);
        let verdict = snapshot.authorize(now_ms, question, hook);
        self.write_log(logs, |message| snapshot.redact(message));
        self.ended(&snapshot, now_ms, &verdict, || Input::Authorize(question.clone()));
        verdict
    }

    /// When mutating, it also returns the object as the ruling's patch leaves it.
    pub(super) fn admit(
        &self,
        now_ms: u64,
        phase: Phase,
        review: &Review,
        fields: &SecretFields,
    ) -> Result<(Ruling, Option<String>), String> {
        let user = &review.subject.user;
        self.begin(user, now_ms)?;
        let mut logs = Vec::new();
        let hook = |host, review: &Review, logs: &mut _| {
            self.account(user, &self.admit_meter, self.plugin.admit(host, review), logs)
        };
        let mut patched = None;
        let try_patch = |ruling: &Ruling| {
            if phase == Phase::Mutate && ruling.denial.is_none() && !ruling.patch.is_empty() {
                patched = Some(patch::apply(review.object.as_deref(), &ruling.patch)?);
            }
            Ok(())
        };
        let snapshot = self.published.snapshot.load();
        let ruling = snapshot.admit(now_ms, review, fields, &mut logs, hook, try_patch);
        self.write_log(logs, |message| message);
        self.ended(&snapshot, now_ms, &ruling, || {
            let mut shown = review.clone();
            let bodies = [&mut shown.object, &mut shown.old_object].into_iter().flatten();
            bodies.for_each(|body| snapshot.mask(body, &review.target, fields));
            Input::Admit(shown)
        });
        Ok((ruling?, patched))
    }

    pub(super) fn request(
        &self,
        now_ms: u64,
        request: &Request,
        subject: Option<(&ObjectRef, &SecretFields)>,
    ) -> Result<Handled, String> {
        self.begin(request.user(), now_ms)?;
        let (snapshot, mut logs, mut shown) = (self.published.snapshot.load(), Vec::new(), request.clone());
        if let Some((body, (target, fields))) = shown.body.as_mut().zip(subject) {
            snapshot.mask(body, target, fields);
        }
        let hook =
            |host| self.account(request.user(), &self.request_meter, self.plugin.request(host, &shown), &mut logs);
        let handled = snapshot.request(now_ms, hook);
        self.write_log(logs, |message| snapshot.redact(message));
        self.ended(&snapshot, now_ms, &handled, || Input::Request(shown, subject.map(|(target, _)| target.clone())));
        handled
    }

    pub(super) fn has_seen(&self, written: impl Fn(&Kind) -> (u64, u64)) -> bool {
        self.published.snapshot.load().has_seen(written)
    }

    /// Fails if the plugin is not to be called.
    fn begin(&self, user: &str, now_ms: u64) -> Result<(), String> {
        Pace::begin(now_ms);
        if self.published.lag().is_some_and(|behind| behind > self.stale_after) {
            return Err("its index has fallen behind its watches".into());
        }
        if self.costly_failures.turns_away(user, Instant::now) {
            return Err("it is backed off, since its last calls ran out of memory, or ran long and failed".into());
        }
        Ok(())
    }

    fn account<T>(
        &self,
        user: &str,
        meter: &CallMeter,
        call: Call<T>,
        logs: &mut Vec<(Level, String)>,
    ) -> Result<T, String> {
        meter.count(&call);
        self.pace.end(call.elapsed);
        let is_slow = call.elapsed >= SLOW_CALL;
        // A quick panic costs little, and is not worth turning away the user's sound requests for.
        if call.result.as_ref().is_err_and(|error| is_slow || matches!(error, CallError::Memory(_))) {
            self.costly_failures.extend(user, Instant::now());
        } else {
            self.costly_failures.end();
        }
        *logs = call.logs;
        call.result.map_err(|error| error.to_string())
    }

    fn ended<T>(&self, snapshot: &Snapshot, now_ms: u64, result: &Result<T, String>, input: impl FnOnce() -> Input) {
        if snapshot.is_ready() {
            self.witness.saw(result.as_ref().err().map(String::as_str), || snapshot.retake(input(), now_ms));
        }
    }

    fn write_log(&self, logs: Vec<(Level, String)>, redact: impl Fn(String) -> String) {
        for (level, message) in logs {
            self.log.lock().write(level, || redact(message));
        }
    }
}
