//! Decisions through the engine's own path and sandbox, with no network: from a parsed request to a verdict.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::stream::{self, BoxStream, StreamExt};
use reeve_contract::{Code, KUBERNETES, ObjectRef, Question};
use reeve_core::{Collection, Event, Failure, Object, SecretFields, Write};
use reeve_engine::{Directory, Environment, Loader, OfflineEngine, VerdictKind};
use reeve_sandbox::{Hook, Sandbox};
use reeve_sources::Source;

use crate::roles;

const CHANGES: usize = 1000;
const CHANGE_DEADLINE: Duration = Duration::from_secs(10);

/// Stands where the API server would: it lists the roles and bindings, then passes on changed bindings.
struct Roles {
    count: usize,
    changes: Mutex<Option<UnboundedReceiver<Event>>>,
}

#[async_trait]
impl Source for Roles {
    fn watch(self: Arc<Self>, collection: Collection) -> BoxStream<'static, Event> {
        let (bodies, changes) = match &*collection.kind.name {
            "Role" => ((0..self.count).map(roles::role).collect(), None),
            "RoleBinding" => {
                let bindings = (0..self.count).map(|index| roles::binding(index, &roles::user(index)));
                (bindings.collect(), self.changes.lock().ok().and_then(|mut changes| changes.take()))
            }
            _ => (Vec::new(), None),
        };
        let objects = bodies.into_iter().flat_map(Object::new).collect();
        stream::iter([Event::Reset { objects, revision: 0 }])
            .chain(stream::iter(changes).flatten())
            .chain(stream::pending())
            .boxed()
    }

    async fn get(&self, _: &ObjectRef, _: Option<&str>) -> Result<Option<Object>, Failure> {
        Err(Failure::new(Code::Refused, "it can only be watched"))
    }

    async fn write(&self, _: &Write) -> Result<Option<Object>, Failure> {
        Err(Failure::new(Code::Refused, "it can only be watched"))
    }
}

pub(crate) struct InProcess {
    engine: OfflineEngine,
    roles: usize,
    changes: UnboundedSender<Event>,
}

impl InProcess {
    pub(crate) async fn load(plugins: &Path, roles: usize) -> Result<Self> {
        let (changes, receiver) = unbounded();
        let source: Arc<dyn Source> = Arc::new(Roles { count: roles, changes: Mutex::new(Some(receiver)) });
        let mut engine = OfflineEngine::new(Environment {
            leadership: Default::default(),
            installation: "bench".into(),
            namespace: None,
            loader: Loader::new(Sandbox::new(None)?, Vec::new()),
            sources: [(KUBERNETES.into(), source)].into(),
            source_factories: Vec::new(),
            stale_after: Duration::from_secs(30),
            secret_fields: SecretFields::default(),
        });
        engine.start_all(&Directory::new(plugins.into(), 64 << 20).plugins()?, Hook::Authorize).await?;
        Ok(Self { engine, roles, changes })
    }

    fn allows(&self, question: &Question) -> Result<bool> {
        let decision = self.engine.decisions().authorize(question)?;
        ensure!(!decision.verdict().refuses(), "{}", decision.reason());
        Ok(decision.verdict() == VerdictKind::Allow)
    }

    /// The time of each request, on one thread. Every verdict is checked.
    pub(crate) fn time_decisions(&self, requests: &[(Question, bool)]) -> Result<Vec<Duration>> {
        let time = |(question, expected): &(Question, bool)| {
            let began = Instant::now();
            let allowed = self.allows(question)?;
            let took = began.elapsed();
            ensure!(allowed == *expected, "the wrong verdict on {question:?}");
            Ok(took)
        };
        requests.iter().map(time).collect()
    }

    /// From the watch event that gives a binding to a new user, until that user is allowed.
    pub(crate) fn time_changes(&self) -> Result<Vec<Duration>> {
        let time = |round| {
            let (index, user) = (round * 7919 % self.roles, format!("newcomer-{round}"));
            let (question, event) =
                (roles::granted(index, &user), Event::Put(Object::new(roles::binding(index, &user))?));
            ensure!(!self.allows(&question)?, "{user} is allowed too soon");
            let began = Instant::now();
            self.changes.unbounded_send(event)?;
            while !self.allows(&question)? {
                ensure!(began.elapsed() < CHANGE_DEADLINE, "{user} is never allowed");
                std::thread::yield_now();
            }
            Ok(began.elapsed())
        };
        (0..CHANGES).map(time).collect()
    }
}
