//! Turns a call that has ended into a recording.
//!
//! The call is made once to learn what it reads, and once more on the recording itself. So the stored
//! result is what a replay gives, and is made from stand-ins, whatever the plugin does with a secret.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use reeve_contract::{Child, Fields, Host, Object, ObjectRef, Outcome, Probe, Question, Request, Review, Unit, Work};
use reeve_core::{CallError, HookError, Input, Reference, ReplayInput, SecretFields, SharedHost, StandIns};
use reeve_engine::{CapturedCall, PluginConfig};
use reeve_sandbox::Size;
use serde_json::Value;

use super::{
    MAX_RECORDING_BYTES, Player, Recording, RecordingError, VERSION,
    input::Call,
    play::as_result,
    read_log::{Asked, Found, Playback, Read, ReadLog},
};
use crate::Given;

impl Recording {
    pub fn capture(
        CapturedCall { version, mut secret_fields, replay, mut failure }: CapturedCall,
    ) -> Result<Self, RecordingError> {
        let too_large = || RecordingError::TooLarge(Size(MAX_RECORDING_BYTES));
        let player = |config: &PluginConfig| Player {
            plugin: version.plugin.with_settings(&config.settings.clone().into()),
            rights: version.rights.clone(),
        };
        let unread = || Arc::new(Playback::new(&[], Vec::new(), 0)) as SharedHost;
        let (mut input, read_log) =
            (replay.input.clone(), Arc::new(ReadLog::new(replay.host.clone().unwrap_or_else(unread))));
        let first = player(&version.config);
        let real = first.call(&input, read_log.clone(), &mut Vec::new());
        let timed_out = matches!(real, Err(HookError::Call(CallError::Timeout { .. })));
        let mut real = as_result(real);
        let (mut reads, mut children) = (read_log.reads().ok_or_else(too_large)?, read_log.children());
        let told = replay
            .host
            .as_ref()
            .filter(|host| host.now() > 0)
            .map(|host| SystemTime::UNIX_EPOCH + Duration::from_millis(host.now()));
        let at = told.unwrap_or_else(SystemTime::now);

        secret_fields.merge(&version.rights.marked_fields());
        let mut scrubber = Scrubber::new(&replay, secret_fields, &reads)?;
        scrubber.input(&mut input);
        children.iter_mut().for_each(|child| scrubber.child(child));
        reads.iter_mut().for_each(|read| scrubber.read(read));
        failure.iter_mut().for_each(|failure| scrubber.0.in_text(failure));
        let mut config = version.config.clone();
        config.settings.values_mut().for_each(|value| scrubber.0.in_json(value));

        let (plugin, digest, call) = (version.label.clone(), version.digest.clone(), Call::new(&input, &children));
        let (result, changed_by_stand_ins) = (Value::Null, false);
        let text =
            Self { version: VERSION, plugin, digest, at, failure, result, changed_by_stand_ins, call, reads, config }
                .to_json()?;
        if text.len() > MAX_RECORDING_BYTES {
            return Err(too_large());
        }
        let recording = Self::parse("", text.as_bytes()).map_err(|_| RecordingError::OddObject)?;
        // To spin once more would take a core for as long again. The error is the host's, and holds no secret.
        if timed_out {
            return Ok(Self { result: real, ..recording });
        }
        let result = player(&recording.config).play(&recording).result;
        let mut replayed = result.clone();
        [&mut real, &mut replayed].into_iter().for_each(|result| scrubber.0.in_own_json(result));
        Ok(Self { result, changed_by_stand_ins: scrubber.0.replaced_any() && real != replayed, ..recording })
    }
}

/// Takes the stand-ins to each place in a recording where a secret can be.
struct Scrubber(StandIns);

impl Scrubber {
    fn new(replay: &ReplayInput, fields: SecretFields, reads: &[Read]) -> Result<Self, RecordingError> {
        let parse = |(target, body): (&ObjectRef, &String)| Ok((target.clone(), serde_json::from_str(body)?));
        let given = objects_in(&replay.input).into_iter().map(parse).collect::<serde_json::Result<Vec<_>>>();
        let read = reads.iter().flat_map(|read| match &read.found {
            Found::Objects(objects) => &objects[..],
            _ => &[],
        });
        let read = read.map(|Given { target, body }| (target.clone(), body.clone()));
        let given = given.map_err(|_| RecordingError::OddObject)?;
        Ok(Self(StandIns::new(replay, fields, given.into_iter().chain(read))))
    }

    fn input(&mut self, input: &mut Input) {
        match input {
            Input::Observe(Object { reference, body })
            | Input::Health(Probe { object: Object { reference, body }, .. }) => {
                self.json(Some(reference), body);
                self.target(reference);
            }
            Input::Reconcile(Work { parents, unit, last }) => {
                parents.iter_mut().for_each(|key| self.0.in_own_text(key));
                self.unit(unit);
                for Outcome { target, message, .. } in last {
                    self.target(target);
                    self.0.in_text(message);
                }
            }
            Input::Authorize(Question { subject, namespace, name, path, extra, .. }) => {
                let texts = [&mut subject.user, namespace, name, path].into_iter().chain(&mut subject.groups);
                texts.for_each(|text| self.0.in_text(text));
                extra.iter_mut().for_each(|extra| self.json(None, extra));
            }
            Input::Admit(Review { subject, target, object, old_object, extra, .. }) => {
                [&mut subject.user].into_iter().chain(&mut subject.groups).for_each(|text| self.0.in_text(text));
                [object, old_object].into_iter().flatten().for_each(|body| self.json(Some(target), body));
                extra.iter_mut().for_each(|extra| self.json(None, extra));
                self.target(target);
            }
            Input::Request(Request { caller, parameters, body, .. }, target) => {
                let texts = parameters.path.values_mut().chain(parameters.query.values_mut());
                texts.chain(caller.as_mut().map(|caller| &mut caller.user)).for_each(|text| self.0.in_text(text));
                body.iter_mut().for_each(|body| self.json(target.as_ref(), body));
            }
            // It is made from masked objects.
            Input::Order(_) => {}
            Input::Extend | Input::Prepare => {}
        }
    }

    fn read(&mut self, Read { asked, found }: &mut Read) {
        match asked {
            Asked::Get { object, .. } => self.reference(object),
            Asked::List { objects, labels, .. } => {
                self.reference(objects);
                self.0.in_text(labels);
            }
            Asked::Lookup(key) => self.0.in_own_text(key),
        }
        match found {
            Found::Objects(objects) => {
                for Given { target, body } in objects {
                    self.0.in_object(target, body);
                    self.target(target);
                }
            }
            Found::Values(values) => values.iter_mut().for_each(|value| self.0.in_own_bytes(&mut value.0)),
            Found::Unavailable(why) | Found::Denied(why) | Found::Invalid(why) => self.0.in_text(why),
        }
    }

    fn child(&mut self, Child { unit, summary, error, .. }: &mut Child) {
        self.unit(unit);
        self.0.in_own_bytes(summary);
        self.0.in_text(error);
    }

    fn unit(&mut self, Unit { key, payload }: &mut Unit) {
        self.0.in_own_text(key);
        self.0.in_own_bytes(payload);
    }

    fn json(&mut self, target: Option<&ObjectRef>, text: &mut String) {
        let mut value = serde_json::from_str(text).unwrap_or_default();
        match target {
            Some(target) => self.0.in_object(target, &mut value),
            None => self.0.in_json(&mut value),
        }
        *text = Fields::restore(&value);
    }

    fn target(&mut self, ObjectRef { namespace, name, .. }: &mut ObjectRef) {
        [namespace, name].into_iter().for_each(|text| self.0.in_own_text(text));
    }

    fn reference(&mut self, Reference { namespace, name, .. }: &mut Reference) {
        [namespace, name].into_iter().for_each(|text| self.0.in_own_text(text));
    }
}

fn objects_in(input: &Input) -> Vec<(&ObjectRef, &String)> {
    match input {
        Input::Observe(object) | Input::Health(Probe { object, .. }) => vec![(&object.reference, &object.body)],
        Input::Admit(Review { target, object, old_object, .. }) => {
            [object, old_object].into_iter().flatten().map(|body| (target, body)).collect()
        }
        Input::Request(request, target) => Vec::from_iter(target.as_ref().zip(request.body.as_ref())),
        Input::Reconcile(_) | Input::Authorize(_) | Input::Order(_) | Input::Extend | Input::Prepare => Vec::new(),
    }
}
