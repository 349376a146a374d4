//! Why a backtest has no result.

use std::{io, path::PathBuf};

use reeve_console::{client, installation};
use reeve_core::Failure;
use reeve_runtime::{plugin_objects::ObjectError, settings::SettingsError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "no engine answers in {}, so there is no history of requests; give --audit-log FILE, or --state, or for Reeve in \
         a cluster --kubeconfig or --context", .0.display()
    )]
    NoEngine(PathBuf),
    #[error("there is no plugin {name} in {}; give --plugins, or --candidate FILE", directory.display())]
    NoPlugin { name: String, directory: PathBuf },
    #[error("{0} has no candidate; add {0}.candidate.yaml or `spec.candidate`, or give --candidate FILE")]
    NoCandidate(String),
    #[error("the engine has refused the candidate: {0}")]
    RefusedCandidate(String),
    #[error("the candidate has `mode: off`, so it can't be promoted; give it the mode that it is to have")]
    CandidateIsOff,
    #[error("--candidate takes at most one .wasm file, and one config or Plugin manifest")]
    TooManyFiles,
    #[error("{} names no `module`, and {} has none to use with it; give --candidate the .wasm file too", .0.display(), .1)]
    NoModule(PathBuf, String),
    #[error("{} has no Plugin named {}", .0.display(), .1)]
    NotInManifest(PathBuf, String),
    #[error("{} is larger than a plugin may be (maxPluginSize)", .0.display())]
    TooLarge(PathBuf),
    #[error("can't read {}: {}", .0.display(), .1)]
    Read(PathBuf, io::Error),
    #[error("there is no directory {} (--candidate-policies)", .0.display())]
    NoDirectory(PathBuf),
    #[error(
        "can't read the Plugin object {0}: {1}; to work with no cluster, give -f with the objects that the plugin reads"
    )]
    ReadObject(String, Failure),
    #[error("{0} neither admits nor authorizes; for what it would write, see `reeve plan`")]
    DecidesNothing(String),
    #[error("the plugin reads the engine's source `{0}`, which this command lacks; {advice}", advice = advice(.0))]
    MissingSource(String),
    #[error("no request has the id {0:?}")]
    NoSuchRequest(String),
    #[error("can't start a thread: {0}")]
    Thread(io::Error),
    #[error("a thread of the backtest crashed, which is a fault in Reeve")]
    Crashed,
    #[error(transparent)]
    AuditLog(#[from] reeve_audit_log::Error),
    #[error(transparent)]
    Engine(#[from] client::Error),
    #[error(transparent)]
    Installation(#[from] installation::Error),
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error(transparent)]
    Sandbox(#[from] reeve_sandbox::StartError),
    #[error(transparent)]
    Directory(#[from] reeve_engine::PluginSourceError),
    #[error(transparent)]
    Load(#[from] reeve_engine::Refusal),
    #[error(transparent)]
    Object(#[from] ObjectError),
    #[error(transparent)]
    Manifests(#[from] reeve_queries::Error),
}

/// Why a changed request could not be made a case.
#[derive(Debug, thiserror::Error)]
pub enum CaseError {
    #[error(transparent)]
    Recording(#[from] reeve_cases::RecordingError),
    #[error(transparent)]
    Case(#[from] reeve_cases::ToCaseError),
}

fn advice(source: &str) -> &'static str {
    match source {
        "files" => "give --policies with a copy of the engine's folder",
        "kubernetes" => "give --kubeconfig, or -f with the objects",
        _ => "name it in reeve.yaml, as the engine's settings do",
    }
}
