//! Why a question has no answer.

use std::path::PathBuf;

use reeve_core::{Failure, Unnamed};
use reeve_engine::NotReady;
use reeve_formats::FileError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("there are no manifests in {}", .0.display())]
    NoManifests(PathBuf),
    #[error("{location}: {object} differs from the one at {earlier}")]
    Duplicate { location: String, object: String, earlier: String },
    #[error("{0}")]
    Unnamed(String, #[source] Unnamed),
    #[error("a URL path has no --subresource")]
    SubresourceOfPath,
    #[error("offline, say who is asking, with --as or --as-group")]
    NoSubject,
    #[error("can't ask the cluster who you are; give --as")]
    Identity(#[source] Failure),
    #[error("can't read the cluster")]
    Discovery(#[source] Failure),
    #[error("can't find out the kinds of the group {group:?}: {why}")]
    UnknownGroup { group: String, why: String },
    #[error("can't list {kind}: {why}")]
    List { kind: String, why: String },
    #[error("the plugins have no policy in force, so nothing would be checked; is --policies the right folder?")]
    NoPolicies,
    #[error("listing {0} is forbidden to you, and no other policy is in force; give the policies with --policies")]
    UnlistedPolicies(String),
    #[error("the cluster has no namespace {0:?}")]
    NoNamespace(String),
    #[error(transparent)]
    NotReady(#[from] NotReady),
    #[error("{0}")]
    PluginFailed(String),
}

impl Error {
    /// Unreadable input is a usage error, so that a script can tell it from a "no" or a violation.
    pub fn is_usage(&self) -> bool {
        matches!(
            self,
            Self::File(_)
                | Self::NoManifests(_)
                | Self::Duplicate { .. }
                | Self::SubresourceOfPath
                | Self::NoSubject
                | Self::NoPolicies
                | Self::NoNamespace(_)
        )
    }
}
