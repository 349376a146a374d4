//! Makes a recorded call again, and checks its answer against the grant as the engine would.

use std::{collections::BTreeMap, sync::Arc, time::UNIX_EPOCH};

use reeve_contract::{Level, Observation, Review, Ruling};
use reeve_core::{HookError, Input, Rights, RightsError, SharedHost, Snapshot};
use reeve_engine::{Loaded, Loader, Paths, PluginSpec, Refusal};
use reeve_formats::Data;
use reeve_sandbox::Plugin;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Recording, input::spell_entries, read_log::Playback};
use crate::{Bytes, Expect, expect};

type Logs = Vec<(Level, String)>;

/// A module under a recording's settings, grant and limits.
pub struct Player {
    pub(super) plugin: Plugin,
    pub(super) rights: Rights,
}

#[derive(Serialize)]
pub struct Played {
    pub result: Value,
    #[serde(skip)]
    pub logs: Logs,
    /// What it asked for that the recording does not hold.
    pub unrecorded: Vec<String>,
}

impl Recording {
    /// Loads a module under the recorded config. Another version is granted whatever more it asks for, since it
    /// reaches nothing here.
    pub fn load(&self, loader: &Loader, paths: &Paths, module: &[u8]) -> Result<Loaded, Refusal> {
        let mut described = loader.describe(paths, PluginSpec::new(module.into(), self.config.clone()))?;
        if let Err(RightsError::Missing(more)) = Rights::new(&described.description, &described.spec.config.grant) {
            described.spec.config.grant.extend(*more);
        }
        described.check_grant()
    }
}

impl Player {
    pub fn new(Loaded { plugin, rights, .. }: Loaded) -> Self {
        Self { plugin, rights }
    }

    pub fn play(&self, recording: &Recording) -> Played {
        let now = recording.at.duration_since(UNIX_EPOCH).unwrap_or_default();
        let ((input, children), mut logs) = (recording.call.input().unzip(), Vec::new());
        let now_ms = now.as_millis().try_into().unwrap_or(u64::MAX);
        let host = Arc::new(Playback::new(&recording.reads, children.unwrap_or_default(), now_ms));
        let result = input
            .ok_or(HookError::NotCalled(String::new()))
            .and_then(|input| self.call(&input, host.clone(), &mut logs));
        Played { result: as_result(result), logs, unrecorded: host.missed() }
    }

    /// The answer is checked against what the plugin's policies had added to its rights.
    fn rights_for(&self, input: &Input, host: &SharedHost) -> Rights {
        let is_extended = self.rights.is_extensible() && matches!(input, Input::Admit(_) | Input::Reconcile(_));
        let extension = is_extended.then(|| self.plugin.extend(host.clone()).result.ok()).flatten();
        extension.map_or_else(|| self.rights.clone(), |extension| self.rights.with_extension(&extension))
    }

    pub(super) fn call(&self, input: &Input, host: SharedHost, logs: &mut Logs) -> Result<Value, HookError> {
        let (plugin, rights) = (&self.plugin, &self.rights_for(input, &host));
        let (snapshot, now_ms) = (Snapshot::empty(rights.clone()), host.now());
        let said = match input {
            Input::Observe(object) => {
                let Observation { entries, units } = plugin.observe(object.clone()).into_result(logs)?;
                let units: BTreeMap<_, _> = units.into_iter().map(|unit| (unit.key, Bytes(unit.payload))).collect();
                return Ok(json!({"entries": spell_entries(&entries), "units": units}));
            }
            Input::Extend => return Ok(json!(plugin.extend(host).into_result(logs)?)),
            Input::Prepare => plugin.prepare(&host).into_result(logs).map(|()| Expect::default())?,
            Input::Reconcile(work) => {
                let answer = plugin.reconcile(host, work.clone()).into_result(logs)?;
                rights.check_actions(&answer.actions).map(|()| Expect::answer(&answer))?
            }
            Input::Authorize(question) => Expect::verdict(
                &snapshot.authorize(now_ms, question, |_| plugin.authorize(host, question).into_result(logs))?,
            ),
            Input::Admit(review) => {
                let hook = |_, review: &Review, logs: &mut _| Ok(plugin.admit(host, review).into_result(logs)?);
                let try_patch = |ruling: &Ruling| match &ruling.patch[..] {
                    patch @ [_, ..] if ruling.denial.is_none() && rights.may_mutate(&review.target) => {
                        reeve_engine::apply_patch(review.object.as_deref(), patch).map(drop)
                    }
                    _ => Ok(()),
                };
                Expect::ruling(&snapshot.admit(now_ms, review, &rights.marked_fields(), logs, hook, try_patch)?)
            }
            Input::Request(request, _) => {
                let handled = snapshot.request(now_ms, |_| plugin.request(host, request).into_result(logs))?;
                let (status, body) = (Some(handled.status), Some(Data(handled.body)));
                Expect { status, body, actions: Some(expect::actions(handled.writes)), ..Expect::default() }
            }
            Input::Order(set) => {
                let members: Vec<_> = set.members.iter().map(|member| &member.reference).collect();
                Expect::edges(plugin.order(set.clone()).into_result(logs)?, &members)
            }
            Input::Health(probe) => Expect::assessment(plugin.health(host, probe.clone()).into_result(logs)?.as_ref()),
        };
        Ok(said.fields().into())
    }
}

pub(super) fn as_result(ending: Result<Value, HookError>) -> Value {
    ending.unwrap_or_else(|error| json!({"error": error.to_string()}))
}
