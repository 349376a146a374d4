//! One plugin's view and index at one moment, for decisions. It is never locked and never changes.
//!
//! Here are the rules that hold whatever a hook returns: what it may not see is masked, and a call
//! that could not read what it asked for, or oversteps its grant, allows nothing.

mod changes;
mod dependence;
mod overlay;
#[cfg(test)]
mod tests;

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashMap},
    sync::{Arc, OnceLock},
    time::Duration,
};

use reeve_contract::{
    API, Detail, Fields, KUBERNETES, Kind, Level, ObjectRef, Policy, PolicyOutcome, PolicyResult, Question, Reply,
    Review, Right, Ruling, SUBJECTS_KEY, Verdict,
};
use serde_json::Value;

pub use self::{changes::SnapshotChanges, overlay::Overlay};
use crate::{
    CallError, Handled, HookError, Input, InvalidAnswer, Name, Object, Reads, ReplayInput, Rights, SecretFields,
    SharedHost, SyncState,
    secrets::redact::{self, RedactionPatterns},
    view::{
        View,
        reader::{CallReads, Reader},
        reads::Read,
    },
};

type Logs = Vec<(Level, String)>;

pub struct Snapshot {
    view: Arc<View>,
    /// For the API server's questions during an outage: the view, trusting what each table last held.
    last_known: Option<Arc<View>>,
    /// The namespaces with objects that have yet to be observed, and how long those had waited.
    lags: HashMap<String, Duration>,
    /// Why the plugin's required watches do not let it decide.
    unready: Option<String>,
    /// Why it can't admit, though it may answer the rest.
    unprepared: Option<String>,
    index_is_whole: bool,
    /// None if the plugin can see no secret.
    patterns: Option<OnceLock<RedactionPatterns>>,
}

impl Snapshot {
    pub(crate) fn new(view: Arc<View>, unready: Option<String>, lags: HashMap<String, Duration>) -> Self {
        let mut last_known = None;
        for table in (0..view.tables.len()).filter(|table| view.authorizes_without(*table)) {
            last_known.get_or_insert_with(|| View::clone(&view)).tables[table].trust();
        }
        Self {
            last_known: last_known.map(Arc::new),
            lags,
            unready,
            unprepared: None,
            index_is_whole: view.index_is_whole(),
            patterns: view.rights.reveals_any().then(OnceLock::new),
            view,
        }
    }

    pub(crate) fn with_unprepared(self, unprepared: Option<String>) -> Self {
        Self { unprepared, ..self }
    }

    /// A snapshot with no objects, for a call whose reads are answered from elsewhere.
    pub fn empty(rights: Rights) -> Self {
        Self::new(View::new(rights).into(), None, HashMap::new())
    }

    /// Whether a decision gets as far as the plugin.
    pub fn is_ready(&self) -> bool {
        self.unready.is_none() && self.unprepared.is_none()
    }

    /// How long a change in this namespace of the cluster had waited to be indexed, if one had.
    pub fn lag_in(&self, namespace: &str) -> Option<Duration> {
        self.lags.get(namespace).copied()
    }

    /// What it takes to replay a decision that was made on this snapshot.
    pub fn replay(&self, input: Input, now_ms: u64) -> ReplayInput {
        let host = Arc::new(match &input {
            Input::Authorize(question) => self.reader_for_question(now_ms, question),
            Input::Admit(review) => self.reader_for_review(now_ms, review),
            _ => Reader::for_request(self.view.clone(), now_ms),
        });
        ReplayInput { input, host: Some(host), view: Some(self.view.clone()) }
    }

    pub fn rights(&self) -> &Rights {
        &self.view.rights
    }

    pub fn shared_rights(&self) -> Arc<Rights> {
        self.view.rights.clone()
    }

    /// It changes with the rights and with what `prepare` read, and so outdates every verdict.
    pub fn policy_generation(&self) -> u64 {
        self.view.prepared.generation
    }

    /// See [`CallHost::preparation`](crate::CallHost::preparation).
    pub fn preparation(&self) -> Option<u64> {
        self.view.prepared.id
    }

    pub fn prepared_reads(&self) -> &Reads {
        &self.view.prepared.reads
    }

    /// What the plugin has filed under [`SUBJECTS_KEY`].
    pub fn subjects(&self) -> impl Iterator<Item = &str> {
        self.view.index.lookup(SUBJECTS_KEY).filter_map(|subject| str::from_utf8(subject).ok())
    }

    /// Reasons and errors are redacted.
    pub fn authorize(
        &self,
        now_ms: u64,
        question: &Question,
        hook: impl FnOnce(SharedHost) -> Result<Verdict, CallError>,
    ) -> Result<Verdict, HookError> {
        let reader = self.reader_for_question(now_ms, question);
        let verdict = self.call(reader, |host| Ok(hook(host)?), |verdict| matches!(verdict, Verdict::Deny(_)));
        match verdict.map_err(|error| error.redacted(|text| self.redact(text)))? {
            Verdict::Allow(_) if !self.rights().may_allow(&question.domain) => {
                Err(InvalidAnswer::from("it allowed, which its description does not ask to do").into())
            }
            Verdict::Allow(_) if self.is_interrupted() => Self::instead_of_allow(&question.domain),
            Verdict::Allow(reason) => Ok(Verdict::Allow(self.redact(reason))),
            Verdict::Deny(reason) => Ok(Verdict::Deny(self.redact(reason))),
            Verdict::NoOpinion(reason) => Ok(Verdict::NoOpinion(self.redact(reason))),
        }
    }

    /// What replaces an allow when the view is known not to be current, and so may hold a right that was revoked.
    pub fn instead_of_allow(domain: &str) -> Result<Verdict, HookError> {
        if domain == KUBERNETES {
            Ok(Verdict::NoOpinion("its view is not current, so it leaves allowing to the API server".into()))
        } else {
            Err(HookError::UnreliableView("its view is not current".into()))
        }
    }

    /// The object API's own tables don't count, since it waits for them before it asks.
    fn is_interrupted(&self) -> bool {
        let mut tables = self.view.tables.iter().zip(self.rights().collections());
        tables.any(|(table, collection)| table.is_interrupted() && collection.kind.source != API)
    }

    /// The object of a write to a namespace of the cluster, as `observe` will get it once it is stored.
    /// None if it won't get it in this form, or already fails on the stored object, which must stay editable.
    pub fn to_be_observed(&self, review: &Review) -> Option<reeve_contract::Object> {
        let Review { domain, subresource, target, object, .. } = review;
        let address = self.view.address(target)?;
        let is_watched = self.rights().of_table(address.table).access.watch && self.view.allows(Right::Read, &address);
        let is_in_namespace = domain == KUBERNETES && subresource.is_empty() && !target.namespace.is_empty();
        if !is_watched || !is_in_namespace || self.view.unobserved.contains(&address) {
            return None;
        }
        let body: Value = serde_json::from_str(object.as_ref()?).ok()?;
        let collection = self.rights().collection(address.table);
        let version = body["apiVersion"].as_str()?.rsplit('/').next()?;
        if collection.version.as_ref().is_some_and(|watched| watched != version) {
            return None;
        }
        let object = collection.held(&Object::new(body).ok()?)?;
        let body = self.view.present(address.table, &object, Detail::Whole);
        Some(reeve_contract::Object { reference: target.clone(), body })
    }

    /// The hook's `logs` are redacted along with its ruling. `try_patch` sees only a ruling that is
    /// within the grant, and its error is redacted too.
    pub fn admit(
        &self,
        now_ms: u64,
        review: &Review,
        fields: &SecretFields,
        logs: &mut Logs,
        hook: impl FnOnce(SharedHost, &Review, &mut Logs) -> Result<Ruling, HookError>,
        try_patch: impl FnOnce(&Ruling) -> Result<(), InvalidAnswer>,
    ) -> Result<Ruling, HookError> {
        self.admit_with(&self.reader_for_review(now_ms, review).into(), review, fields, logs, hook, try_patch)
    }

    /// As [`Snapshot::admit`], with what the call read, even if it failed. What `prepare` read is not among that.
    pub fn admit_reading(
        &self,
        now_ms: u64,
        review: &Review,
        fields: &SecretFields,
        logs: &mut Logs,
        hook: impl FnOnce(SharedHost, &Review, &mut Logs) -> Result<Ruling, HookError>,
        try_patch: impl FnOnce(&Ruling) -> Result<(), InvalidAnswer>,
    ) -> (Result<Ruling, HookError>, Reads) {
        let reader = self.reader_for_review(now_ms, review).recording().into();
        let ruling = self.admit_with(&reader, review, fields, logs, hook, try_patch);
        (ruling, reader.take_reads().reads.into())
    }

    fn admit_with(
        &self,
        reader: &Arc<Reader>,
        review: &Review,
        fields: &SecretFields,
        logs: &mut Logs,
        hook: impl FnOnce(SharedHost, &Review, &mut Logs) -> Result<Ruling, HookError>,
        try_patch: impl FnOnce(&Ruling) -> Result<(), InvalidAnswer>,
    ) -> Result<Ruling, HookError> {
        if let Some(why) = self.unready.as_ref().or(self.unprepared.as_ref()) {
            return Err(HookError::NotCalled(why.clone()));
        }
        let secret_paths = fields.paths(&review.target.kind, &Name::of(&review.target));
        let paths = || secret_paths.iter().map(String::as_str);
        let is_masked = !secret_paths.is_empty() && self.rights().check(&review.target, Right::Reveal).is_err();
        let (mut shown, mut revealed) = (Cow::Borrowed(review), RedactionPatterns::default());
        if !secret_paths.is_empty() {
            let Review { object, old_object, .. } = shown.to_mut();
            for text in [object, old_object].into_iter().flatten() {
                let mut body: Value = serde_json::from_str(text)
                    .map_err(|_| HookError::NotCalled("the object is nested too deeply to mask".into()))?;
                if is_masked {
                    redact::mask(&mut body, paths());
                    *text = body.to_string();
                } else {
                    revealed.collect(body, paths());
                }
            }
        }

        if let Some(declared) = self.rights().decisions().admit_fields(&review.target.kind) {
            shown = Cow::Owned(with_only(declared, &shown)?);
        }

        reader.inherit_lookups();
        let mut ruling = hook(reader.clone(), &shown, logs).and_then(|ruling| {
            let ruling = after_reads(ruling, reader.failed_read())?;
            self.check_patch(review, &ruling.patch, is_masked)?;
            try_patch(&ruling)?;
            Ok(ruling)
        });
        let redact = |text: &mut String| {
            revealed.redact(text);
            *text = self.redact(std::mem::take(text));
        };
        match &mut ruling {
            Ok(Ruling { denial, warnings, results, .. }) => {
                denial.iter_mut().chain(warnings).for_each(redact);
                results.iter_mut().for_each(|result| redact_result(result, redact));
            }
            Err(error) => error.text_mut().into_iter().for_each(redact),
        }
        logs.iter_mut().for_each(|(_, message)| redact(message));
        ruling
    }

    /// A refusal stands whatever the call could not read; any other reply needs all of it.
    pub fn request(
        &self,
        now_ms: u64,
        hook: impl FnOnce(SharedHost) -> Result<Reply, CallError>,
    ) -> Result<Handled, HookError> {
        let reader = Reader::for_request(self.view.clone(), now_ms);
        let replied = self.call_with(reader, |host| Ok(hook(host)?), |reply| reply.status != 200);
        replied
            .and_then(|(reply, reads)| Ok(Handled::new(&self.view, reply, reads)?))
            .map_err(|error| error.redacted(|text| self.redact(text)))
    }

    /// Makes an object that is not from the view fit for the plugin to see.
    pub fn mask(&self, body: &mut String, target: &ObjectRef, fields: &SecretFields) {
        let paths = fields.paths(&target.kind, &Name::of(target));
        if !paths.is_empty() && self.rights().check(target, Right::Reveal).is_err() {
            let mut value = serde_json::from_str(body).unwrap_or_default();
            redact::mask(&mut value, paths.iter().map(String::as_str));
            *body = value.to_string();
        }
    }

    /// Whether each table has reached the position given for its kind. One that is not synced
    /// is not waited for, since it fails the call.
    pub fn has_seen(&self, written: impl Fn(&Kind) -> (u64, u64)) -> bool {
        let mut tables = self.view.tables.iter().zip(self.rights().collections());
        tables.all(|(table, collection)| {
            *table.sync() != SyncState::Synced || table.position() >= written(&collection.kind)
        })
    }

    /// The generation of each table that is not of this source.
    pub fn generations_outside(&self, source: &str) -> Vec<u64> {
        let tables = self.view.tables.iter().zip(self.rights().collections());
        tables.filter(|(_, collection)| collection.kind.source != source).map(|(table, _)| table.generation()).collect()
    }

    fn check_patch(&self, review: &Review, patch: &[Value], is_masked: bool) -> Result<(), InvalidAnswer> {
        if !patch.is_empty() {
            self.rights().check_mutation(&review.target.kind)?;
        }
        // These read the real object, so they could move a secret into view, or guess at it.
        if is_masked && patch.iter().any(|step| matches!(step["op"].as_str(), Some("copy" | "move" | "test"))) {
            return Err("its patch may not copy, move or test in an object whose secret fields it can't see".into());
        }
        Ok(())
    }

    fn reader_for_question(&self, now_ms: u64, question: &Question) -> Reader {
        let view = self.last_known.as_ref().filter(|_| question.domain == KUBERNETES).unwrap_or(&self.view);
        Reader::for_decision(view.clone(), now_ms, view.has_gap_for_question(question), self.index_is_whole)
    }

    fn reader_for_review(&self, now_ms: u64, review: &Review) -> Reader {
        Reader::for_decision(self.view.clone(), now_ms, self.view.has_gap_for_review(review), self.index_is_whole)
    }

    fn call<T>(
        &self,
        reader: Reader,
        hook: impl FnOnce(SharedHost) -> Result<T, HookError>,
        denies: fn(&T) -> bool,
    ) -> Result<T, HookError> {
        self.call_with(reader, hook, denies).map(|(answer, _)| answer)
    }

    fn call_with<T>(
        &self,
        reader: Reader,
        hook: impl FnOnce(SharedHost) -> Result<T, HookError>,
        denies: fn(&T) -> bool,
    ) -> Result<(T, BTreeSet<Read>), HookError> {
        if let Some(why) = &self.unready {
            return Err(HookError::NotCalled(why.clone()));
        }
        let reader = Arc::new(reader);
        let answer = hook(reader.clone())?;
        let CallReads { reads, failed_read, .. } = reader.take_reads();
        match failed_read {
            Some(why) if !denies(&answer) => Err(HookError::UnreliableView(why)),
            _ => Ok((answer, reads)),
        }
    }

    /// Blanks each secret value that the plugin can see, wherever it appears in the text.
    pub fn redact(&self, mut text: String) -> String {
        let gather = || {
            let mut patterns = self.view.fetched_patterns();
            (0..self.view.tables.len()).for_each(|table| patterns.append(self.view.patterns(table)));
            patterns
        };
        if let Some(patterns) = &self.patterns {
            patterns.get_or_init(gather).redact(&mut text);
        }
        text
    }
}

/// The review with its objects cut down to the declared fields. The rest of them is never copied.
fn with_only(declared: &Fields, review: &Review) -> Result<Review, HookError> {
    let Review { domain, subject, operation, target, subresource, object, old_object, extra } = review;
    let cut = |body: &Option<String>| {
        let cut = body.as_deref().map(|json| declared.cut(json).map(|cut| declared.announce(&cut)));
        cut.transpose().map_err(|error| HookError::NotCalled(format!("the object can't be cut: {error}")))
    };
    Ok(Review {
        domain: domain.clone(),
        subject: subject.clone(),
        operation: operation.clone(),
        target: target.clone(),
        subresource: subresource.clone(),
        object: cut(object)?,
        old_object: cut(old_object)?,
        extra: extra.clone(),
    })
}

/// A policy whose name is redacted matches no exemption by name, which errs towards refusing.
fn redact_result(result: &mut PolicyResult, redact: impl Fn(&mut String)) {
    let PolicyResult { policy, rule, message, prefix, reason, audit_annotations, severity, category, .. } = result;
    let texts = [policy, rule, message, prefix, reason, severity, category];
    texts.into_iter().filter(|text| !text.is_empty()).for_each(&redact);
    for (mut key, mut value) in std::mem::take(audit_annotations) {
        redact(&mut key);
        redact(&mut value);
        audit_annotations.insert(key, value);
    }
}

/// After a failed read only a refusal stands. An exemption may lift a policy's, so the failure is kept beside it.
fn after_reads(mut ruling: Ruling, failed_read: Option<String>) -> Result<Ruling, HookError> {
    match failed_read {
        Some(why) if !ruling.refuses() => return Err(HookError::UnreliableView(why)),
        Some(why) if ruling.denial.is_none() => {
            ruling.patch.clear();
            ruling.results.retain(|result| result.outcome != PolicyOutcome::Pass);
            ruling.results.push(Policy::PLUGIN.error(why));
        }
        _ => {}
    }
    Ok(ruling)
}
