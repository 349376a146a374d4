use std::{io, path::PathBuf};

use reeve_console::installation;
use reeve_contract::ObjectRef;
use reeve_core::Failure;
use reeve_engine::{Mode, Refusal};

use crate::state::ExposedState;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Installation(#[from] installation::Error),
    #[error(transparent)]
    Read(#[from] Failure),
    #[error(transparent)]
    Config(#[from] Refusal),
    #[error("can't update {0}: {1}")]
    Update(Box<ObjectRef>, Failure),
    #[error("no replica has a plugin named {0}; see `reeve status`")]
    Unknown(String),
    #[error("{0} is not in shadow, and has no candidate")]
    NothingOnTrial(String),
    #[error("{replica} does not answer, so what it has tried is unknown: {cause}")]
    Silent { replica: String, cause: String },
    #[error("{label} is not on trial on {replica}: {cause}")]
    NotLoaded { label: String, replica: String, cause: String },
    #[error("the replicas are trying different versions of {0}; see `reeve status`")]
    Mixed(String),
    #[error("{0} is not what the replicas are trying; wait until they have loaded it, and look at `reeve status`")]
    Untried(String),
    #[error("{0}: with this `mode`, the plugin would stop working; remove it, since a candidate is in shadow anyway")]
    NotEnforcing(String),
    #[error("{0} has no `mode`, so the plugin would go from `{1}` to `enforce`; write the one that you want")]
    NoMode(String, Mode),
    #[error("{0} is laid out in a way that this command can't edit; {1} by hand")]
    Layout(String, String),
    #[error("{0} is in no ConfigMap that the pods mount. In the image or volume that it comes from, {1}")]
    NotInConfigMap(String, String),
    #[error("{0} comes from the chart's value `plugins.sidecars`. In that value, {1}")]
    InValues(String, String),
    #[error("{0}, so no single update will do; move the plugin's files into one ConfigMap, or use a Plugin object")]
    Spread(String),
    #[error(transparent)]
    State(#[from] ExposedState),
    #[error(
        "{} has no history of {}; run this where `reeve run` does and as its user, or give --state, or for Reeve in a \
         cluster --kubeconfig or --context", .1.display(), .0
    )]
    NoHistory(String, PathBuf),
    #[error("{0} has no revision {1}; see `reeve plugin history {0}`")]
    NoRevision(String, u64),
    #[error("it has no earlier good revision; see `reeve plugin history {0}`")]
    NothingEarlier(String),
    #[error(
        "revision {} has rights that the plugin has since lost: {}. To give them back, add --restore-grant",
        .0, .1.join("; ")
    )]
    WidensGrant(u64, Vec<String>),
    #[error("the module of revision {0} is no longer kept; put that file back by hand")]
    ModuleGone(u64),
    #[error("revision {0} differs only in its built-in module; go back to the version of Reeve that had it")]
    BuiltIn(u64),
    #[error("the module of revision {0} was a file, which a Plugin object can't name; push it to a registry")]
    ModuleIsAFile(u64),
    #[error("{} has no plugin {}; give --plugins, or for a Plugin object --kubeconfig or --context", .1.display(), .0)]
    NotInDirectory(String, PathBuf),
    #[error(
        "{} is read-only. For a ConfigMap, run this with --kubeconfig or --context. Otherwise put the earlier files \
         back in the image or folder that it comes from", .0.display()
    )]
    ReadOnly(PathBuf),
    #[error("can't change {}: {}; run this again", .0.display(), .1)]
    Directory(PathBuf, io::Error),
}

impl Error {
    pub fn is_usage(&self) -> bool {
        match self {
            Self::Installation(error) => error.is_usage(),
            other => matches!(
                other,
                Self::Unknown(_)
                    | Self::State(_)
                    | Self::NoHistory(..)
                    | Self::NoRevision(..)
                    | Self::NotInDirectory(..)
            ),
        }
    }
}
