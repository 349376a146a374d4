//! Why a view, or a part of one, can't be shown.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use reeve_console::{client, installation::Error};
use serde::Serialize;
use serde_json::json;

use crate::commands::{Command, Commands};

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Problem {
    pub kind: ProblemKind,
    pub message: String,
    pub commands: Vec<Command>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ProblemKind {
    Disconnected,
    Forbidden,
    Off,
    Waiting,
    NotFound,
    Invalid,
    Failed,
}

impl Problem {
    pub(crate) fn new(kind: ProblemKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), commands: Vec::new() }
    }

    pub(crate) fn with(self, commands: impl IntoIterator<Item = Command>) -> Self {
        Self { commands: commands.into_iter().collect(), ..self }
    }

    pub(crate) fn of(error: &Error, commands: &Commands) -> Self {
        let problem = |kind| Self::new(kind, error.to_string());
        match error {
            Error::NoToken { name, .. } => problem(ProblemKind::Forbidden).with(commands.bind_role(name)),
            _ if error.is_forbidden() => problem(ProblemKind::Forbidden),
            Error::At { cause, .. } => Self { message: error.to_string(), ..Self::of(cause, commands) },
            Error::Reply(client::Error::Connect(state, cause)) => {
                let message = format!("no engine answers in {}: {cause}", state.display());
                Self::new(ProblemKind::Disconnected, message).with(commands.run())
            }
            Error::Reply(client::Error::NotFound(_)) => problem(ProblemKind::NotFound),
            Error::NoLeader(_) | Error::Starting(_) => problem(ProblemKind::Waiting),
            Error::Reply(client::Error::Socket(_) | client::Error::Timeout(_))
            | Error::Search { .. }
            | Error::NotInstalled { .. }
            | Error::Cluster(_)
            | Error::NotRunning(_)
            | Error::Connection(_)
            | Error::Timeout(_) => problem(ProblemKind::Disconnected),
            _ => problem(ProblemKind::Failed),
        }
    }
}

/// It is a state of the view, and no failure of the request.
impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        Json(json!({"problem": self})).into_response()
    }
}
