//! The decision log, as JSON lines. A thread of its own writes it, and when that falls behind, lines
//! are dropped and counted: it never holds up a decision.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, BufWriter, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
        mpsc::{Receiver, SyncSender, sync_channel},
    },
    time::{Duration, SystemTime},
};

use reeve_contract::{Question, Review};
use reeve_core::Resource;
use reeve_engine::{Decision, Opinion, Phase, Stance};
use serde::{Deserialize, Serialize};
use tracing::warn;

const QUEUED_LINES: usize = 8192;
/// A client chooses the length of what it asks, so the queue is bounded in bytes through this.
const MAX_FIELD_BYTES: usize = 1024;
const MAX_GROUPS: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Logged {
    None,
    /// Each decision in which some plugin denied or failed, in shadow mode too.
    #[default]
    Denials,
    All,
}

pub struct DecisionLog {
    logged: Logged,
    lines: SyncSender<Vec<u8>>,
    dropped: Arc<AtomicU64>,
}

/// What was asked. It holds no object, since objects hold secrets.
#[derive(Serialize)]
pub(crate) struct Asked<'a> {
    hook: &'static str,
    domain: &'a str,
    user: &'a str,
    groups: Vec<&'a str>,
    /// For admission, the operation.
    verb: &'a str,
    group: &'a str,
    resource: &'a str,
    subresource: &'a str,
    namespace: &'a str,
    name: &'a str,
    path: &'a str,
}

#[derive(Serialize)]
struct Line<'a> {
    time: String,
    #[serde(flatten)]
    asked: Asked<'a>,
    verdict: Stance,
    plugin: Option<&'a str>,
    digest: Option<&'a str>,
    reason: String,
    micros: u128,
    opinions: &'a [Opinion],
}

impl<'a> Asked<'a> {
    pub(crate) fn question(question: &'a Question) -> Self {
        let Question { domain, subject, verb, group, resource, subresource, namespace, name, path, .. } = question;
        Self::new("authorize", subject, [domain, verb, group, resource, subresource, namespace, name, path])
    }

    pub(crate) fn review(phase: Phase, review: &'a Review, resource: &'a Resource) -> Self {
        let Review { domain, subject, operation, target, subresource, .. } = review;
        let hook = if phase == Phase::Mutate { "mutate" } else { "validate" };
        Self::new(
            hook,
            subject,
            [domain, operation, &resource.group, &resource.plural, subresource, &target.namespace, &target.name, ""],
        )
    }

    fn new(hook: &'static str, subject: &'a reeve_contract::Subject, fields: [&'a str; 8]) -> Self {
        let cut = |text: &'a str| &text[..text.floor_char_boundary(MAX_FIELD_BYTES)];
        let [domain, verb, group, resource, subresource, namespace, name, path] = fields.map(cut);
        let groups = subject.groups.iter().take(MAX_GROUPS).map(|group| cut(group)).collect();
        Self {
            hook,
            domain,
            user: cut(&subject.user),
            groups,
            verb,
            group,
            resource,
            subresource,
            namespace,
            name,
            path,
        }
    }
}

impl DecisionLog {
    /// Appends to the file, or writes to stdout if there is none.
    pub fn open(file: Option<PathBuf>, logged: Logged) -> io::Result<Self> {
        let file = file.map(|path| open(&path).map(|file| (path, file))).transpose()?;
        let ((lines, queue), dropped) = (sync_channel(QUEUED_LINES), Arc::<AtomicU64>::default());
        let counted = dropped.clone();
        std::thread::Builder::new().name("decision-log".into()).spawn(move || write_all(file, &queue, &counted))?;
        Ok(Self { logged, lines, dropped })
    }

    pub(crate) fn record<'a>(&self, asked: impl FnOnce() -> Asked<'a>, decision: &Decision, took: Duration) {
        let is_denial = || decision.opinions.iter().any(|opinion| opinion.verdict.refuses());
        if self.logged == Logged::None || (self.logged == Logged::Denials && !is_denial()) {
            return;
        }
        let (asked, decisive) = (asked(), decision.decisive());
        let line = Line {
            time: humantime::format_rfc3339_micros(SystemTime::now()).to_string(),
            // A write that no plugin has a rule for goes ahead.
            verdict: if asked.hook == "authorize" { decision.stance() } else { decision.stance().max(Stance::Allow) },
            plugin: decisive.map(|opinion| &*opinion.plugin),
            digest: decisive.map(|opinion| &*opinion.digest),
            reason: decision.reason(),
            micros: took.as_micros(),
            opinions: &decision.opinions,
            asked,
        };
        let mut line = serde_json::to_vec(&line).unwrap_or_default();
        line.push(b'\n');
        if self.lines.try_send(line).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }
}

fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create(true).mode(0o600).open(path)
}

fn write_all(mut file: Option<(PathBuf, File)>, queue: &Receiver<Vec<u8>>, dropped: &AtomicU64) {
    let mut is_failing = false;
    while let Ok(first) = queue.recv() {
        let lines = [first].into_iter().chain(queue.try_iter().take(QUEUED_LINES));
        let written = match &mut file {
            Some((path, file)) => follow_rotation(path, file).and_then(|()| write_lines(&*file, lines)),
            None => write_lines(io::stdout(), lines),
        };
        if let Some(error) = written.as_ref().err().filter(|_| !is_failing) {
            warn!("can't write the decision log, so lines are being lost: {error}");
        }
        is_failing = written.is_err();
        if let count @ 1.. = dropped.swap(0, Ordering::Relaxed) {
            warn!("the decision log fell behind, and {count} lines were dropped");
        }
    }
}

fn follow_rotation(path: &Path, file: &mut File) -> io::Result<()> {
    if fs::metadata(path).ok().map(|named| named.ino()) != Some(file.metadata()?.ino()) {
        *file = open(path)?;
    }
    Ok(())
}

fn write_lines(output: impl Write, mut lines: impl Iterator<Item = Vec<u8>>) -> io::Result<()> {
    let mut output = BufWriter::new(output);
    lines.try_for_each(|line| output.write_all(&line))?;
    output.flush()
}
