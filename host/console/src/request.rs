//! The requests that change something or show objects.

use std::time::Duration;

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use reeve_engine::{DenialQuery, Engine, ObjectQuery, OperationError, RecordRequest, ViolationQuery};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

const MAX_CONFIG_MAP_BYTES: usize = 1 << 20;

/// What is posted to `/`. The reply is JSON, or with another status than 200, a message.
#[derive(Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "camelCase")]
pub enum AdminRequest {
    Calls,
    Denials(DenialQuery),
    Differences,
    Held { plugin: String },
    History { plugin: String },
    Module { plugin: String, digest: String },
    Owned,
    Record { plugin: String, wanted: RecordRequest, wait: Duration },
    Release { plugin: String, id: String },
    Requests { after: String },
    Revisions { plugin: String },
    Versions { plugin: String, known: Vec<String> },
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
            Self::History { plugin } => reply(block_in_place(|| engine.history(plugin)).map(|it| it.listing())),
            Self::Module { plugin, digest } => reply(block_in_place(|| module_for_config_map(engine, plugin, digest))),
            Self::Owned => reply(engine.owned().await),
            Self::Record { plugin, wanted, wait } => reply(engine.record(plugin, wanted.clone(), *wait).await),
            Self::Release { plugin, id } => reply(engine.release(plugin, id).await),
            Self::Requests { after } => {
                let page = block_in_place(|| engine.sampler().page(after));
                let off = || OperationError::Unable("the history of requests is off (--max-request-history)".into());
                reply(page.ok_or_else(off))
            }
            Self::Revisions { plugin } => reply(block_in_place(|| engine.history(plugin))),
            Self::Versions { plugin, known } => reply(Ok(block_in_place(|| engine.versions(plugin, known)))),
            Self::Violations(query) => reply(engine.violations(query.clone()).await),
            Self::Why(query) => reply(engine.why(query).await),
        }
    }
}

/// In base64.
fn module_for_config_map(engine: &Engine, plugin: &str, digest: &str) -> Result<String, OperationError> {
    let module = engine.module(plugin, digest)?;
    if module.len() > MAX_CONFIG_MAP_BYTES {
        let how = "go back to the image or volume that had it";
        return Err(OperationError::Unable(format!("the module {digest} is too large for a ConfigMap; {how}")));
    }
    Ok(BASE64_STANDARD.encode(module))
}

pub(crate) fn refusal(error: OperationError) -> Response {
    match error {
        OperationError::Unknown(why) => (StatusCode::NOT_FOUND, why).into_response(),
        OperationError::Changed(why) | OperationError::Unable(why) => (StatusCode::CONFLICT, why).into_response(),
    }
}
