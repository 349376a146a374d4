//! The requests that change something or show objects.

use std::time::Duration;

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use reeve_engine::{DenialQuery, Engine, ObjectQuery, OperationError, RecordRequest, ViolationQuery};
use serde::{Deserialize, Serialize};

/// What is posted to `/`. The reply is JSON, or with another status than 200, a message.
#[derive(Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "camelCase")]
pub enum AdminRequest {
    Calls,
    Denials(DenialQuery),
    Differences,
    Held { plugin: String },
    Owned,
    Record { plugin: String, wanted: RecordRequest, wait: Duration },
    Release { plugin: String, id: String },
    Requests { after: String },
    Violations(ViolationQuery),
    Why(ObjectQuery),
}

impl AdminRequest {
    pub(crate) async fn carry_out(&self, engine: &Engine) -> Response {
        fn reply(result: Result<impl Serialize, OperationError>) -> Response {
            result.map_or_else(refusal, |answer| Json(answer).into_response())
        }
        match self {
            Self::Calls => reply(Ok(engine.calls())),
            Self::Denials(query) => reply(Ok(engine.activity().denials(query))),
            Self::Differences => reply(Ok(engine.differences().await)),
            Self::Held { plugin } => reply(engine.held(plugin).await),
            Self::Owned => reply(engine.owned().await),
            Self::Record { plugin, wanted, wait } => reply(engine.record(plugin, wanted.clone(), *wait).await),
            Self::Release { plugin, id } => reply(engine.release(plugin, id).await),
            Self::Requests { after } => {
                let page = tokio::task::block_in_place(|| engine.sampler().page(after));
                let off = || OperationError::Unable("the history of requests is off (--max-request-history)".into());
                reply(page.ok_or_else(off))
            }
            Self::Violations(query) => reply(engine.violations(query.clone()).await),
            Self::Why(query) => reply(engine.why(query).await),
        }
    }
}

pub(crate) fn refusal(error: OperationError) -> Response {
    match error {
        OperationError::Unknown(why) => (StatusCode::NOT_FOUND, why).into_response(),
        OperationError::Changed(why) | OperationError::Unable(why) => (StatusCode::CONFLICT, why).into_response(),
    }
}
