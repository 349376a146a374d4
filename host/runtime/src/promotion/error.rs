use reeve_console::installation;
use reeve_contract::ObjectRef;
use reeve_core::Failure;
use reeve_engine::{Mode, Refusal};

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
    #[error(
        "{0}, so no single update can promote it; move the plugin's files into one ConfigMap, or use a Plugin object"
    )]
    Spread(String),
}

impl Error {
    pub fn is_usage(&self) -> bool {
        match self {
            Self::Installation(error) => error.is_usage(),
            other => matches!(other, Self::Unknown(_)),
        }
    }
}
