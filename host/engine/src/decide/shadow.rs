//! A version in shadow, whose verdicts are compared and not enforced. It is asked after the answer has been given, on a thread of
//! its own, so whatever it does can neither change nor delay a decision.

use std::{
    collections::VecDeque,
    io,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
        mpsc::{SyncSender, sync_channel},
    },
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use reeve_contract::{Question, Review};
use reeve_core::{Resource, SecretFields};
use serde::{Deserialize, Serialize};

use super::{Decider, Decision, Phase, VerdictKind, decision::Outcome};
use crate::{OnError, Verdicts, threads};

const MAX_QUEUED: usize = 1024;
const MAX_QUEUED_BYTES: usize = 16 << 20;
const EXAMPLES: usize = 20;
const MAX_TEXT_BYTES: usize = 512;
/// After a call longer than this it rests, so that one which spins takes a fifth of a core.
const LONG_CALL: Duration = Duration::from_millis(5);
const REST_FACTOR: u32 = 4;

/// One request on which a version in shadow differed. It is not in `/status`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Disagreement {
    pub request: String,
    pub serving: VerdictAndReason,
    pub shadow: VerdictAndReason,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VerdictAndReason {
    pub verdict: VerdictKind,
    pub reason: String,
}

/// A request that has been decided.
#[derive(Clone)]
pub enum MirroredRequest {
    Question(Question),
    Review(Phase, Review, Resource),
}

/// Gets each decision on which a shadow differed, with its opinion last, and how long that took.
pub(super) type Listener = Arc<OnceLock<Box<dyn Fn(&MirroredRequest, &Decision, Duration) + Send + Sync>>>;

pub(super) struct Comparison {
    pub request: MirroredRequest,
    pub now_ms: u64,
    pub decision: Decision,
    /// False if the request is outside the shadow's `match`, and inside that of its plugin.
    pub is_asked: bool,
    /// The object as the serving version's patch left it.
    pub patched: Option<String>,
    pub secret_fields: Arc<SecretFields>,
}

/// Its thread ends when it is dropped.
pub(crate) struct Shadow {
    pub(super) decider: Arc<Decider>,
    /// Whose opinions its own are compared with.
    pub(super) plugin: Arc<str>,
    queue: SyncSender<Comparison>,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    compared: AtomicU64,
    differing: AtomicU64,
    dropped: AtomicU64,
    queued_bytes: AtomicUsize,
    examples: Mutex<VecDeque<Disagreement>>,
}

impl Shadow {
    pub(super) fn start(plugin: &str, decider: Arc<Decider>, listener: Listener) -> io::Result<Self> {
        let (queue, comparisons) = sync_channel::<Comparison>(MAX_QUEUED);
        let shadow = Self { decider: decider.clone(), plugin: plugin.into(), queue, counts: Arc::default() };
        let (plugin, counts) = (shadow.plugin.clone(), Arc::downgrade(&shadow.counts));
        let run = move || {
            for comparison in comparisons {
                let (Some(counts), started) = (counts.upgrade(), Instant::now()) else { return };
                counts.queued_bytes.fetch_sub(comparison.request.bytes(), Relaxed);
                if let Some((request, decision)) = counts.compare(&plugin, &decider, comparison) {
                    listener.get().into_iter().for_each(|listen| listen(&request, &decision, started.elapsed()));
                }
                if started.elapsed() > LONG_CALL {
                    thread::sleep(started.elapsed() * REST_FACTOR);
                }
            }
        };
        threads::spawn(&shadow.decider.name, run)?;
        Ok(shadow)
    }

    /// Never waits.
    pub(super) fn offer(&self, comparison: Comparison) {
        let bytes = comparison.request.bytes();
        let has_room = self.counts.queued_bytes.fetch_add(bytes, Relaxed) < MAX_QUEUED_BYTES;
        if !has_room || self.queue.try_send(comparison).is_err() {
            self.counts.queued_bytes.fetch_sub(bytes, Relaxed);
            self.counts.dropped.fetch_add(1, Relaxed);
        }
    }

    pub(crate) fn verdicts(&self) -> Verdicts {
        let Counts { compared, differing, dropped, .. } = &*self.counts;
        let [compared, differing, dropped] = [compared, differing, dropped].map(|count| count.load(Relaxed));
        Verdicts { compared, differing, dropped }
    }

    /// The latest first.
    pub(crate) fn examples(&self) -> Vec<Disagreement> {
        self.counts.examples.lock().iter().cloned().collect()
    }
}

impl Counts {
    /// Asks the shadow. If it differs, returns the decision with its opinion added.
    fn compare(&self, plugin: &str, decider: &Decider, comparison: Comparison) -> Option<(MirroredRequest, Decision)> {
        let Comparison { request, now_ms, mut decision, is_asked, patched, secret_fields } = comparison;
        let is_question = matches!(request, MirroredRequest::Question(_));
        let unasked = if is_question { VerdictKind::NoOpinion } else { VerdictKind::Allow };
        let (mut outcome, own_patched) = match &request {
            _ if !is_asked => (Outcome::new(unasked, "it is outside its match".into()), None),
            MirroredRequest::Question(question) => (Outcome::of(decider.authorize(now_ms, question)), None),
            MirroredRequest::Review(phase, review, _) => {
                // Its own marks bind no other plugin.
                let mut fields = decider.rights.marked_fields();
                fields.merge(&secret_fields);
                let ruled = decider.admit(now_ms, *phase, review, &fields);
                (Outcome::of_ruling(&ruled), ruled.ok().and_then(|(_, patched)| patched))
            }
        };
        let said = |verdict, reason: &str| VerdictAndReason { verdict, reason: cut(reason) };
        let serving = decision.opinions.iter().find(|opinion| *opinion.plugin == *plugin);
        let serving = serving.map_or_else(|| said(unasked, ""), |opinion| said(opinion.verdict, &opinion.reason));
        let differs = outcome.verdict != serving.verdict || own_patched != patched;
        if differs {
            if outcome.verdict == serving.verdict {
                outcome.reason = "its patch leaves another object".into();
            }
            let shadow = said(outcome.verdict, &outcome.reason);
            let example = Disagreement { request: cut(&request.to_string()), serving, shadow };
            let mut examples = self.examples.lock();
            examples.retain(|known| *known != example);
            examples.truncate(EXAMPLES - 1);
            examples.push_front(example);
            self.differing.fetch_add(1, Relaxed);
            decision.add(decider, OnError::Ignore, outcome);
        }
        self.compared.fetch_add(1, Relaxed);
        differs.then_some((request, decision))
    }
}

impl MirroredRequest {
    /// Of the parts whose size a client can choose freely.
    fn bytes(&self) -> usize {
        let (subject, texts) = match self {
            Self::Question(Question { subject, extra, name, path, .. }) => {
                (subject, [extra.as_ref(), Some(name), Some(path)])
            }
            Self::Review(_, Review { subject, extra, object, old_object, .. }, _) => {
                (subject, [extra, object, old_object].map(Option::as_ref))
            }
        };
        texts.into_iter().flatten().chain(&subject.groups).chain([&subject.user]).map(String::len).sum()
    }
}

impl std::fmt::Display for MirroredRequest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let join = |parts: &[&String], between| {
            parts.iter().filter(|part| !part.is_empty()).map(|part| part.as_str()).collect::<Vec<_>>().join(between)
        };
        match self {
            Self::Question(Question { subject, verb, resource, subresource, namespace, name, path, .. }) => {
                let (what, which) = (join(&[resource, subresource], "/"), join(&[namespace, name], "/"));
                write!(f, "{}: {}", subject.user, join(&[verb, &what, &which, path], " "))
            }
            Self::Review(_, review, _) => write!(f, "{}: {review:?}", review.subject.user),
        }
    }
}

fn cut(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned()
}
