//! `/authorize`, `/validate` and `/mutate`: the API server's questions, put to the plugins.

pub mod authorizer;
mod bootstrap;
mod callers;
mod error_reply;
mod exempt;
mod memory;
pub mod network;
mod own_writes;
mod path;
pub mod registration;
mod replica_leases;
mod review;
mod stale;
pub mod token;

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    extract::Request,
    http::{Method, StatusCode, header::CONTENT_TYPE, request::Parts},
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;
use reeve_contract::ObjectRef;
use reeve_decision_log::{DecisionLog, LoggedRequest};
use reeve_engine::{Decision, Delivery, Engine, Phase, VerdictKind};
use reeve_http::{Connection, Requests, Server, bearer_token};
use tracing::warn;

pub use self::{callers::Callers, replica_leases::ReplicaLeases, stale::close_connections_while_stale};
use self::{
    callers::Check,
    error_reply::ErrorReply,
    memory::Memory,
    own_writes::OwnWrites,
    path::PathEnd,
    review::{AccessReview, AdmissionReview, Endpoint, Review},
};

/// The API server retries ten times. With this pause, the retries outlast its idle connections to a stale replica.
const PAUSE_WHEN_STALE: Duration = Duration::from_millis(100);
const WARNING_INTERVAL: Duration = Duration::from_mins(1);

pub struct Options {
    pub server: Server,
    pub callers: Arc<Callers>,
    /// Other replicas serve the same address.
    pub has_peers: bool,
    /// No plugin is asked about this Secret, since it could then read the key or replace it.
    pub ownership_key: ObjectRef,
    /// No plugin may then refuse the discovery that kubectl needs to write a `Plugin` object.
    pub serves_plugin_objects: bool,
    pub replica_leases: Option<ReplicaLeases>,
    /// The one that the plugins write to.
    pub cluster: Option<Arc<reeve_sources::Kubernetes>>,
}

struct Webhooks {
    engine: Arc<Engine>,
    log: Arc<DecisionLog>,
    callers: Arc<Callers>,
    memory: Memory,
    timeout: Duration,
    requests: Requests,
    has_peers: bool,
    ownership_key: ObjectRef,
    serves_plugin_objects: bool,
    replica_leases: Option<ReplicaLeases>,
    own_writes: OwnWrites,
    last_warning: Mutex<Option<Instant>>,
}

/// Serves on threads of its own until the process ends, so that decisions and watches never wait
/// for each other's.
pub fn start(
    listener: std::net::TcpListener,
    engine: Arc<Engine>,
    log: Arc<DecisionLog>,
    Options { server, callers, has_peers, ownership_key, serves_plugin_objects, replica_leases, cluster }: Options,
) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_name("webhooks").enable_all().build()?;
    let hooks = Arc::new(Webhooks {
        memory: Memory::new(server.timeout),
        timeout: server.timeout,
        requests: server.requests.clone(),
        last_warning: Mutex::default(),
        own_writes: OwnWrites::new(cluster),
        engine,
        log,
        callers,
        has_peers,
        ownership_key,
        serves_plugin_objects,
        replica_leases,
    });
    let routes = Router::new().fallback(move |request| hooks.reply(request));
    listener.set_nonblocking(true)?;
    let serve = move || {
        runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener)?;
            Ok::<_, io::Error>(tokio::spawn(server.serve(listener, routes)).await?)
        })
    };
    std::thread::Builder::new().name("webhooks".into()).spawn(serve).map(drop)
}

impl Webhooks {
    async fn reply(self: Arc<Self>, request: Request) -> Response {
        match self.handle(request).await {
            Ok(json) => ([(CONTENT_TYPE, "application/json")], json).into_response(),
            Err(error_reply) => error_reply.into_response(),
        }
    }

    async fn handle(&self, request: Request) -> Result<Vec<u8>, ErrorReply> {
        let (head, body) = request.into_parts();
        let (hook, delivery) = self.route(&head).await?;
        self.engine.note_a_review();
        let mut received = self.memory.receive(hook, body).await?;
        if let Review::Admission(_, admission) = &mut received.review {
            self.own_writes.mark(admission).await;
        }
        let (review, deadline) = (&received.review, Instant::now() + self.timeout);
        if let Review::Admission(_, admission) = review {
            self.engine.decisions().exemptions().catch_up(&admission.review).await;
        }
        let only_warns = delivery.group.is_some_and(|key| self.engine.decisions().chain().only_warns(key));
        let tenant = if only_warns { review.tenant().advisory() } else { review.tenant() };
        let decided =
            self.engine.decisions().in_turn(tenant, received.bytes, deadline, || self.decide(review, delivery));
        let mut decision = decided.await.map_err(ErrorReply::busy)??;
        // After the tenant's turn has ended, since these writes may come to the webhooks themselves.
        if let Review::Admission(phase, admission) = review
            && !decision.creations.is_empty()
        {
            let started = Instant::now();
            decision.create().await;
            self.record(*phase, admission, &decision, started);
        }
        if decision.verdict() == VerdictKind::Failed && self.has_peers && self.engine.is_stale() {
            self.requests.set_stale(true);
            tokio::time::sleep(PAUSE_WHEN_STALE).await;
            return Err(ErrorReply::ask_another(decision.reason()));
        }
        Ok(review.reply(&decision))
    }

    /// A client that is not the API server gets no further, and none of its body is read.
    async fn route<'a>(&self, head: &'a Parts) -> Result<(Endpoint, Delivery<'a>), ErrorReply> {
        let path = head.uri.path().trim_start_matches('/');
        let (name, end) = path.split_once('/').unwrap_or((path, ""));
        let PathEnd { group, secret } = PathEnd::parse(end);
        let hook =
            Endpoint::named(name).ok_or_else(|| ErrorReply::new(StatusCode::NOT_FOUND, "there is no such webhook"))?;
        let connection = head.extensions.get::<Arc<Connection>>();
        match self.callers.check(bearer_token(&head.headers), (hook != Endpoint::Authorize).then_some(secret)).await {
            Check::Passed => connection.into_iter().for_each(|connection| connection.belongs_to("the API server")),
            Check::Unknown => {
                return Err(ErrorReply::ask_another("no webhook configuration is known to have this path"));
            }
            Check::Failed => {
                connection.into_iter().for_each(|connection| self.warn_of_unknown_client(name, connection));
                return Err(ErrorReply::new(StatusCode::UNAUTHORIZED, "the request lacks Reeve's webhook token"));
            }
        }
        if head.method != Method::POST {
            return Err(ErrorReply::new(StatusCode::METHOD_NOT_ALLOWED, "a review is sent with POST"));
        }
        Ok((hook, Delivery { group, mutations: review::mutations_at(name), ..Delivery::default() }))
    }

    fn warn_of_unknown_client(&self, hook: &str, connection: &Connection) {
        let mut last = self.last_warning.lock();
        if last.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL) {
            *last = Some(Instant::now());
            let peer = connection.peer;
            warn!("refused /{hook} to {peer}; if that is an API server, it needs the token of --webhook-token-file");
        }
    }

    fn record(&self, phase: Phase, admission: &AdmissionReview, decision: &Decision, started: Instant) {
        let AdmissionReview { review, resource, .. } = admission;
        self.engine.activity().admitted(phase, review, decision);
        self.log.record(|| LoggedRequest::review(phase, review, resource), decision, started.elapsed());
    }

    fn decide(&self, review: &Review, delivery: Delivery) -> Result<Decision, ErrorReply> {
        let (decisions, started) = (self.engine.decisions(), Instant::now());
        match review {
            Review::Access(AccessReview { question, .. }) => {
                let decision = decisions.authorize(question).map_err(ErrorReply::unavailable)?;
                if self.serves_plugin_objects && decision.verdict().refuses() && exempt::is_discovery(question) {
                    return Ok(Decision::default());
                }
                self.engine.activity().authorized(question, &decision);
                self.engine.sampler().offer_question(question);
                self.log.record(|| LoggedRequest::question(question), &decision, started.elapsed());
                Ok(decision)
            }
            Review::Admission(_, admission) | Review::Shadow(admission)
                if admission.review.target == self.ownership_key
                    || self.replica_leases.iter().any(|leases| leases.include(&admission.review.target)) =>
            {
                Ok(Decision::default())
            }
            Review::Admission(phase, admission @ AdmissionReview { review, resource, .. }) => {
                let chain = decisions.chain();
                let decision = chain.admit(*phase, review, resource, delivery).map_err(ErrorReply::unavailable)?;
                if chain.is_first_delivery(*phase, review, resource, delivery) {
                    self.engine.sampler().offer_review(*phase, review, resource);
                }
                if decision.creations.is_empty() {
                    self.record(*phase, admission, &decision, started);
                }
                Ok(decision)
            }
            Review::Shadow(AdmissionReview { review, resource, .. }) => {
                if decisions.mirror(review, resource) {
                    self.engine.sampler().offer_review(Phase::Validate, review, resource);
                }
                Ok(Decision::default())
            }
        }
    }
}
