//! `/authorize`, `/validate` and `/mutate`: the API server's questions, put to the plugins.

mod access_review;
mod admission_review;
pub mod authorizer;
pub mod registration;

use std::{io, sync::Arc, time::Instant};

use axum::{
    Router,
    body::Body,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::post,
};
use reeve_engine::{Decision, Engine, NotReady, Phase};
use tokio::sync::Semaphore;

use self::{access_review::AccessReview, admission_review::AdmissionReview};
use crate::{
    Limits,
    decision_log::{Asked, DecisionLog},
    https,
    tls::Tls,
};

const MAX_ACCESS_REVIEW_BYTES: usize = 1 << 20;
/// The API server takes objects of 3 MiB, and an update carries two.
const MAX_ADMISSION_REVIEW_BYTES: usize = 8 << 20;
/// Up to this size, a request takes less time than handing it to another thread would.
const QUICK_BYTES: usize = 64 << 10;
/// Each holds an instance of a slow plugin, and all plugins share one pool of those.
const MAX_SLOW_CALLS: usize = 32;

struct Webhooks {
    engine: Arc<Engine>,
    log: Arc<DecisionLog>,
    limits: Limits,
    in_flight: Arc<Semaphore>,
}

/// A reply that is no verdict. The API server then follows its failure policy, and caches nothing.
struct Refusal(StatusCode, String);

impl Refusal {
    fn malformed(why: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, why.to_string())
    }
}

impl From<NotReady> for Refusal {
    fn from(why: NotReady) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, why.to_string())
    }
}

/// Serves on threads of its own until the process ends, so that decisions and watches never wait
/// for each other's.
pub fn start(
    listener: std::net::TcpListener,
    tls: Arc<Tls>,
    engine: Arc<Engine>,
    log: Arc<DecisionLog>,
    limits: Limits,
) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .thread_name("webhooks")
        .max_blocking_threads(MAX_SLOW_CALLS)
        .enable_all()
        .build()?;
    let admit = |phase| {
        post(move |State(hooks): State<Arc<Webhooks>>, body| {
            hooks.handle(body, MAX_ADMISSION_REVIEW_BYTES, move |hooks, body| hooks.admit(phase, body))
        })
    };
    let routes = Router::new()
        .route(
            "/authorize",
            post(|State(hooks): State<Arc<Webhooks>>, body| {
                hooks.handle(body, MAX_ACCESS_REVIEW_BYTES, Webhooks::authorize)
            }),
        )
        .route("/validate", admit(Phase::Validate))
        .route("/mutate", admit(Phase::Mutate))
        .route(
            "/shadow",
            post(|State(hooks): State<Arc<Webhooks>>, body| {
                hooks.handle(body, MAX_ADMISSION_REVIEW_BYTES, Webhooks::overhear)
            }),
        )
        .with_state(Arc::new(Webhooks {
            engine,
            log,
            limits: limits.clone(),
            in_flight: Semaphore::new(limits.in_flight).into(),
        }));
    listener.set_nonblocking(true)?;
    let serve = move || {
        runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener)?;
            Ok::<_, io::Error>(tokio::spawn(https::serve(listener, Some(tls), routes, limits)).await?)
        })
    };
    std::thread::Builder::new().name("webhooks".into()).spawn(serve).map(drop)
}

impl Webhooks {
    async fn handle(
        self: Arc<Self>,
        body: Body,
        limit: usize,
        decide: impl FnOnce(&Self, &[u8]) -> Result<Vec<u8>, Refusal> + Send + 'static,
    ) -> Response {
        let reply = async {
            let busy = |_| Refusal(StatusCode::SERVICE_UNAVAILABLE, "too many requests are in flight".into());
            let place = self.in_flight.clone().try_acquire_owned().map_err(busy)?;
            let body = https::read_body(body, limit, self.limits.timeout)
                .await
                .map_err(|(status, why)| Refusal(status, why))?;
            if body.len() <= QUICK_BYTES && !self.engine.decisions().may_be_slow() {
                return decide(&self, &body);
            }
            // The place goes along, since the work goes on even if the client hangs up.
            let decided = tokio::task::spawn_blocking(move || (decide(&self, &body), place).0).await;
            decided.map_err(|error| Refusal(StatusCode::SERVICE_UNAVAILABLE, error.to_string()))?
        };
        match reply.await {
            Ok(json) => ([(CONTENT_TYPE, "application/json")], json).into_response(),
            Err(Refusal(status, why)) => (status, why + "\n").into_response(),
        }
    }

    fn authorize(&self, body: &[u8]) -> Result<Vec<u8>, Refusal> {
        let review = AccessReview::parse(body).map_err(Refusal::malformed)?;
        let started = Instant::now();
        let decision = self.engine.decisions().authorize(&review.question)?;
        self.log.record(|| Asked::question(&review.question), &decision, started.elapsed());
        Ok(review.reply(&decision))
    }

    fn admit(&self, phase: Phase, body: &[u8]) -> Result<Vec<u8>, Refusal> {
        let request = AdmissionReview::parse(body).map_err(Refusal::malformed)?;
        let started = Instant::now();
        let decision = self.engine.decisions().admit(phase, &request.review, &request.resource)?;
        self.log.record(|| Asked::review(phase, &request.review, &request.resource), &decision, started.elapsed());
        Ok(request.reply(&decision))
    }

    /// For the webhook that only plugins in shadow need. It allows everything.
    fn overhear(&self, body: &[u8]) -> Result<Vec<u8>, Refusal> {
        let request = AdmissionReview::parse(body).map_err(Refusal::malformed)?;
        self.engine.decisions().overhear(&request.review, &request.resource);
        Ok(request.reply(&Decision::default()))
    }
}

/// Go writes `null` for an empty list, and some clients for an empty string.
fn or_default<'de, D: serde::Deserializer<'de>, T: Default + serde::Deserialize<'de>>(field: D) -> Result<T, D::Error> {
    Ok(<Option<T> as serde::Deserialize>::deserialize(field)?.unwrap_or_default())
}

/// The error names the field. Only then is the body read a second time, to find which.
fn parse<'a, T: serde::Deserialize<'a>>(body: &'a [u8]) -> Result<T, String> {
    serde_json::from_slice(body).map_err(|error| {
        let located = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(body)).err();
        located
            .filter(|_| error.is_data())
            .map_or_else(|| format!("the body is not JSON: {error}"), |located| located.to_string())
    })
}

/// A JSON object of the fields that are there, or none if none is.
fn extra<const N: usize>(fields: [(&str, Option<&serde_json::value::RawValue>); N]) -> Option<String> {
    let mut object = String::new();
    for (name, value) in fields.into_iter().filter_map(|(name, value)| Some((name, value?))) {
        object.extend([if object.is_empty() { "{\"" } else { ",\"" }, name, "\":", value.get()]);
    }
    (!object.is_empty()).then(|| object + "}")
}
