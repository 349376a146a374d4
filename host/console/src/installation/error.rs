use std::time::Duration;

use reeve_contract::Code;
use reeve_core::Failure;

use crate::client;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't look for Reeve's pods {place}: {cause}")]
    Search { place: String, cause: Failure },
    #[error("found no pod with the labels {selector} {place}; see --context, --reeve-namespace and --installation")]
    NotInstalled { selector: String, place: String },
    #[error("there are several installations; choose one with:{}", .0.iter().map(|flags| format!(" `{flags}`")).collect::<Vec<_>>().join(" or"))]
    Several(Vec<String>),
    #[error("this needs the Role {name} in {namespace}, and the service account of that name: {cause}")]
    NoToken { name: String, namespace: String, cause: Failure },
    #[error(transparent)]
    Cluster(#[from] Failure),
    #[error("it has no port named `remote`; upgrade it, or give it --remote-port")]
    NoPort,
    #[error("it is not running: {0}")]
    NotRunning(String),
    #[error("it is starting: {0}")]
    Starting(String),
    #[error("the connection failed: {0}")]
    Connection(String),
    #[error("it gave no answer within {0:?}")]
    Timeout(Duration),
    /// What a replica said, or a reply that can't be read.
    #[error(transparent)]
    Reply(#[from] client::Error),
    #[error("no replica that answers is the leader; try again in a moment ({})", .0.join("; "))]
    NoLeader(Vec<String>),
    #[error("{replica}: {cause}")]
    At { replica: String, cause: Box<Self> },
}

impl Error {
    pub fn is_usage(&self) -> bool {
        match self {
            Self::Several(_) => true,
            Self::Reply(error) => error.is_usage(),
            Self::At { cause, .. } => cause.is_usage(),
            _ => false,
        }
    }

    /// Whether the user lacks a right, which the message names.
    pub fn is_forbidden(&self) -> bool {
        match self {
            Self::NoToken { .. } => true,
            Self::Search { cause, .. } | Self::Cluster(cause) => cause.code == Code::Refused,
            Self::At { cause, .. } => cause.is_forbidden(),
            _ => false,
        }
    }

    pub(super) fn at(self, replica: &str) -> Self {
        Self::At { replica: replica.to_owned(), cause: self.into() }
    }

    /// The innermost cause is the container runtime's message. The layers above it only name libraries.
    pub(super) fn connection(error: &(dyn std::error::Error + 'static)) -> Self {
        Self::Connection(std::iter::successors(Some(error), |&it| it.source()).last().unwrap_or(error).to_string())
    }
}

impl From<hyper::Error> for Error {
    fn from(error: hyper::Error) -> Self {
        Self::connection(&error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Reply(error.into())
    }
}
