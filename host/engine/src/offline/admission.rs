//! Starts admission plugins for a command that judges files, which the plugins may then read whatever their grants.

use std::sync::Arc;

use reeve_contract::{Admits, KUBERNETES, Kind, ObjectRef, Right};
use reeve_core::{Controller, ListedRule, Rule, Snapshot};
use reeve_sandbox::Hook;

use super::OfflineEngine;
use crate::{Described, LoadPhase, Loaded, Mode, PluginFiles, Refusal};

/// The sources that hold a command's files.
const SOURCES: [&str; 3] = [KUBERNETES, "files", "manifests"];
const WRITES: [Right; 5] = [Right::Apply, Right::Adopt, Right::Create, Right::Patch, Right::Delete];

/// What a plugin may do to every kind, besides what its config grants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExtraGrant {
    Nothing,
    Read,
    ReadAndMutate,
    /// It also sees the secret values that it asks for. They are still redacted from all that it says.
    ReadMutateAndReveal,
}

/// A plugin that judges a cluster's objects, or would if it had policies.
pub struct Admitter {
    pub name: Arc<str>,
    pub mode: Mode,
    /// Its `match` reads the labels of namespaces.
    pub selects_namespaces: bool,
    /// Its rights there include the rules that follow its policies.
    pub snapshot: Arc<Snapshot>,
}

impl Admitter {
    pub fn rules(&self) -> impl Iterator<Item = &Admits> {
        self.snapshot.rights().decisions().admission_rules(KUBERNETES)
    }
}

impl OfflineEngine {
    /// Like [`OfflineEngine::start_all`]. A plugin that its own grant would refuse is still refused.
    pub async fn start_admitting(&mut self, plugins: &[(PluginFiles, ExtraGrant)]) -> Result<(), Refusal> {
        let mut all = Vec::new();
        for (files, extra) in plugins {
            all.extend(self.load_unless_off(files).await?.map(|loaded| (loaded, *extra)));
        }
        for (loaded, extra) in all {
            self.start_loaded(loaded, extra).await?;
        }
        Ok(())
    }

    /// Starts an admission plugin that is already compiled, so that many engines can share one module.
    pub async fn start_loaded(&mut self, loaded: Loaded, extra: ExtraGrant) -> Result<(), Refusal> {
        let verbs: &[Right] = match extra {
            ExtraGrant::Nothing => return self.start(loaded, Hook::Admit).await,
            ExtraGrant::Read => &[Right::Read],
            ExtraGrant::ReadAndMutate => &[Right::Read, Right::Mutate],
            ExtraGrant::ReadMutateAndReveal => &[Right::Read, Right::Mutate, Right::Reveal],
        };
        let Loaded { paths, mut spec, plugin, description, .. } = loaded;
        spec.config.grant.objects.extend(every_kind(verbs));
        if self.runs_units {
            // None of their writes is made, so a grant that lacks these is no problem for the command.
            spec.config.grant.objects.extend(every_kind(&WRITES));
        }
        self.start(Described { paths, spec, plugin, description }.check_grant()?, Hook::Admit).await
    }

    /// In name order.
    pub fn admitters(&self) -> Vec<Admitter> {
        let deciders = self.versions.iter().filter_map(|(_, version)| version.decider.as_ref());
        let mut admitters = Vec::new();
        for decider in deciders {
            let admitter = Admitter {
                name: decider.name.clone(),
                mode: decider.mode,
                selects_namespaces: decider.scope.rules.selects_namespaces(),
                snapshot: decider.snapshot(),
            };
            if decider.holds_policies() || admitter.rules().next().is_some() {
                admitters.push(admitter);
            }
        }
        admitters.sort_by(|a, b| a.name.cmp(&b.name));
        admitters
    }

    /// The rules of the policies that each plugin holds, with the plugin's name.
    pub async fn rules(&self) -> Result<Vec<(&str, ListedRule)>, Refusal> {
        let mut all = Vec::new();
        for (name, version) in &self.versions {
            let crashed = || Refusal::new(LoadPhase::Index, format!("{name}: its thread crashed"));
            let rules = version.worker.handle().ask(Controller::list_rules).await.ok_or_else(crashed)?;
            all.extend(rules.into_iter().map(|rule| (name.as_str(), rule)));
        }
        Ok(all)
    }

    /// What is wrong with each policy object, such as a template that doesn't compile.
    pub fn policy_problems(&self) -> Vec<(ObjectRef, String)> {
        self.policy_problems_by_mode().into_iter().flat_map(|(_, problems)| problems).collect()
    }

    /// The same for each plugin, with its mode.
    pub fn policy_problems_by_mode(&self) -> Vec<(Mode, Vec<(ObjectRef, String)>)> {
        let versions = self.versions.iter().map(|(_, version)| version);
        versions.map(|it| (it.spec.config.mode, it.worker.report.borrow().policy_problems.clone())).collect()
    }

    /// The kinds among the policy files that are nearly one that a plugin reads, each with a message.
    pub fn misspelt_kinds(&self) -> Vec<(Kind, String)> {
        self.builder.workers.hub.misspelt_kinds()
    }
}

pub(super) fn every_kind(verbs: &[Right]) -> [Rule; SOURCES.len()] {
    SOURCES.map(|source| Rule {
        source: source.into(),
        kinds: vec!["*".into()],
        verbs: verbs.iter().copied().collect(),
        namespaces: None,
        prefixes: None,
    })
}
