//! `reeve backtest`, as a library: puts past requests to a candidate and to the serving version, and says which of them
//! would end otherwise.
//!
//! Both versions run in this process, on one [`snapshot`] of what they read. So a backtest writes nothing, and a serving
//! engine is asked only for its versions and its history.
#![allow(rustdoc::private_intra_doc_links)]

mod compare;
mod error;
mod exempt;
mod judges;
mod reads;
mod report;
mod requests;
mod snapshot;
mod tally;
mod versions;

use std::{path::PathBuf, sync::Arc};

use reeve_audit_log::AuditLog;
use reeve_cases::Recording;
use reeve_console::installation::Installation;
use reeve_engine::{Environment, OfflineEngine, Sources};
use reeve_runtime::settings::{Settings, user_cache};
use tokio::task::block_in_place;

pub use self::{
    error::{CaseError, Error},
    report::{Example, Group, Reason, Report, Unjudged, Verdict, Version},
};
use self::{
    exempt::Exempt,
    judges::{Judge, Judges},
    reads::Reads,
    requests::Requests,
    tally::Tally,
    versions::Versions,
};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The plugin's name.
    pub plugin: String,
    /// With none, the requests are from the engine's history.
    pub audit_log: Vec<PathBuf>,
    /// A module, a plugin config or a `Plugin` manifest, in place of `NAME.candidate`.
    pub candidate: Vec<PathBuf>,
    /// What the candidate reads as the source `files`.
    pub candidate_policies: Option<PathBuf>,
    /// The candidate reads the cluster as if these had been applied.
    pub candidate_manifests: Vec<PathBuf>,
    /// Both versions read these in place of a cluster.
    pub manifests: Vec<PathBuf>,
    /// For each group.
    pub examples: usize,
    /// Judge only the request that has this id.
    pub request: Option<String>,
    /// Fill in [`Report::case`].
    pub wants_case: bool,
}

impl Options {
    pub const EXAMPLES: usize = 3;

    pub fn new(plugin: &str) -> Self {
        Self { plugin: plugin.to_owned(), examples: Self::EXAMPLES, ..Self::default() }
    }

    fn changes_policies(&self) -> bool {
        self.candidate_policies.is_some() || !self.candidate_manifests.is_empty()
    }
}

/// With no `installation`, the engine is the one in the settings' state directory, if there is one. It needs a runtime
/// with several threads. Dropping the future stops the work.
pub async fn backtest(
    settings: &Settings,
    installation: Option<&Installation>,
    options: Options,
) -> Result<Report, Error> {
    let log = (!options.audit_log.is_empty()).then(|| AuditLog::open(&options.audit_log)).transpose()?;
    let running = versions::running(settings, installation, &options.plugin).await?;
    if log.is_none() && running.is_none() {
        return Err(Error::NoEngine(settings.state().to_owned()));
    }
    let reads = Reads::open(settings, installation, &options).await?;
    let base = settings.environment(Sources::new(), user_cache())?;
    let versions = Versions::find(settings, installation, &base.loader, running.as_ref(), &reads, &options).await?;
    let mut secret_fields = versions.secret_fields.clone();
    secret_fields.merge(&base.secret_fields);

    let (mut engines, mut problems) = (Vec::new(), Vec::new());
    let mut start = async |chosen: &versions::Chosen, sources: Sources, whose: &str| {
        let environment = Environment { loader: base.loader.clone(), ..settings.environment(sources, None)? };
        let mut engine = OfflineEngine::new(environment).without_units();
        let decider = engine.start_alone(chosen.loaded.clone(), &secret_fields).await?;
        let judge = decider.map(|decider| Judge::new(decider, &chosen.loaded.spec.config));
        if let Some((judge, running)) = judge.as_ref().zip(running.as_ref()) {
            reads.check_sources(&judge.decider.rights(), &running.sources)?;
        }
        let of_policies = engine.policy_problems().into_iter().map(|(policy, why)| format!("{whose}: {policy}: {why}"));
        problems
            .extend(of_policies.chain(engine.problems_of_sources()).chain(engine.decisions().exemptions().problems()));
        engines.push(engine);
        Ok::<_, Error>(judge)
    };
    let serving = match &versions.serving {
        Some(serving) => start(serving, reads.of_serving(), "the serving version").await?,
        None => None,
    };
    let candidate = start(&versions.candidate, reads.of_candidate(), "the candidate").await?;
    if serving.is_none() && candidate.is_none() {
        return Err(Error::DecidesNothing(options.plugin));
    }

    let (requests, requests_from) = match log {
        Some(log) => (Requests::Logged(log), requests::describe_files(&options.audit_log)),
        None => Requests::of_engine(settings, installation, &mut problems).await?,
    };
    let exempt = Exempt::find(settings, installation, &mut problems).await;
    let judges = Judges { serving, candidate, exempt, secret_fields, lacks_objects: !reads.failures().is_empty() };
    let new_resources = Vec::from_iter(judges.new_resources()).join(", ");
    if options.audit_log.is_empty() && !new_resources.is_empty() {
        let why = "so the history may lack their writes; the audit log has them";
        problems.push(format!("the serving version has no rule for {new_resources}, {why}"));
    }
    let tally = Tally::new(&options.plugin, options.examples);
    let (judges, mut tally) = requests.judge(judges, tally, options.request.clone()).await?;
    if let Some(id) = options.request.filter(|_| tally.is_empty()) {
        return Err(Error::NoSuchRequest(id));
    }

    let first_call = tally.take_first_call().zip(judges.candidate.as_ref()).filter(|_| options.wants_case);
    let case = first_call.map(|((at_ms, request), candidate)| {
        block_in_place(|| {
            let recording = Recording::capture(candidate.decider.capture(at_ms, request))?;
            Ok::<_, CaseError>(recording.to_case(&base.loader, versions.candidate.loaded.clone())?)
        })
    });
    problems.extend(reads.failures());
    let heading = Report {
        plugin: options.plugin,
        serving: versions.serving.as_ref().map(versions::Chosen::describe),
        candidate: versions.candidate.describe(),
        requests_from,
        reads_from: reads.description.clone(),
        problems,
        case: case.map(|made| made.map_err(Arc::new)),
        ..Report::default()
    };
    Ok(tally.into_report(heading))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn with_no_engine_and_no_log_there_is_nothing_to_judge() {
        let settings = Settings { state: Some("/nonexistent".into()), ..Settings::default() };
        let ended = tokio::spawn(async move { backtest(&settings, None, Options::new("pod-security")).await });
        assert!(matches!(ended.await.unwrap(), Err(Error::NoEngine(_))));
    }
}
