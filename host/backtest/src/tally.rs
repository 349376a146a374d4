//! Counts what the requests came to, in memory that does not grow with their number.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::SystemTime,
};

use reeve_audit_log::Damage;
use reeve_contract::{Kind, Question};
use reeve_engine::MirroredRequest;

use crate::{
    Example, Group, Reason, Report, Unjudged, Verdict,
    compare::{Difference, cut},
    judges::{Change, Judged},
};

const MAX_GROUPS: usize = 5_000;
/// Past this, a group gets only its first example.
const MAX_EXAMPLES: usize = 20_000;
const MAX_NAME_BYTES: usize = 512;
const MAX_REASON_BYTES: usize = 1024;

/// What a request is known by.
pub(crate) struct Entry<'a> {
    /// Threads judge out of order, and the report must not depend on that.
    pub position: u64,
    pub id: &'a str,
    /// Of its first repeat and its last.
    pub times: Option<[SystemTime; 2]>,
    /// What the plugins were told.
    pub at_ms: u64,
    /// With its repeats.
    pub count: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    policy: String,
    namespace: String,
    user: String,
    verdicts: [Verdict; 2],
}

#[derive(Default)]
struct Members {
    count: u64,
    /// By position.
    examples: BTreeMap<u64, Example>,
}

#[derive(Default)]
pub(crate) struct Tally {
    plugin: String,
    examples_per_group: usize,
    examples: usize,
    times: Option<[SystemTime; 2]>,
    not_asked: u64,
    judged: u64,
    changed: u64,
    as_sent: u64,
    ungrouped: u64,
    unjudged: BTreeMap<Reason, u64>,
    groups: BTreeMap<Key, Members>,
    /// The first changed request that the candidate is asked about, with its position and time.
    first_call: Option<(u64, u64, MirroredRequest)>,
    problems: Vec<String>,
}

impl Tally {
    pub(crate) fn new(plugin: &str, examples_per_group: usize) -> Self {
        Self { plugin: plugin.to_owned(), examples_per_group, ..Self::default() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.not_asked + self.judged == 0 && self.unjudged.is_empty()
    }

    pub(crate) fn add(&mut self, entry: &Entry, judged: Judged) {
        if let Some([first, last]) = entry.times {
            self.times = Some(self.times.map_or([first, last], |[start, end]| [start.min(first), end.max(last)]));
        }
        let as_sent = match judged {
            Judged::NotAsked => return self.not_asked += entry.count,
            Judged::CountedLater => return,
            Judged::Not(reason) => return *self.unjudged.entry(reason).or_default() += entry.count,
            Judged::Same { as_sent } => as_sent,
            Judged::Changed(change) => self.add_change(entry, *change),
        };
        self.judged += entry.count;
        self.as_sent += if as_sent { entry.count } else { 0 };
    }

    /// Returns whether it was judged as sent.
    fn add_change(
        &mut self,
        entry: &Entry,
        Change { request, differences, is_put_to_candidate, as_sent }: Change,
    ) -> bool {
        let (namespace, user) = match &request {
            MirroredRequest::Question(question) => (&question.namespace, &question.subject.user),
            MirroredRequest::Review(_, review, _) if review.target.kind == Kind::NAMESPACE => {
                (&review.target.name, &review.subject.user)
            }
            MirroredRequest::Review(_, review, _) => (&review.target.namespace, &review.subject.user),
        };
        let mut is_grouped = false;
        for Difference { policy, verdicts, reasons, fields } in differences {
            let policy = if policy.is_empty() { self.plugin.clone() } else { format!("{}/{policy}", self.plugin) };
            let [policy, namespace, user] = [&policy, namespace, user].map(|name| cut(name, MAX_NAME_BYTES));
            let key = Key { policy, namespace, user, verdicts };
            if self.groups.len() >= MAX_GROUPS && !self.groups.contains_key(&key) {
                continue;
            }
            is_grouped = true;
            let Members { count, examples } = self.groups.entry(key).or_default();
            *count += entry.count;
            let has_room =
                examples.len() < self.examples_per_group && (self.examples < MAX_EXAMPLES || examples.is_empty());
            if has_room {
                self.examples += 1;
            } else if examples.last_key_value().is_some_and(|(last, _)| *last > entry.position) {
                examples.pop_last();
            } else {
                continue;
            }
            let [before, after] = reasons.map(|reason| cut(&reason, MAX_REASON_BYTES));
            examples.insert(entry.position, Example { before, after, fields, ..example(entry, &request) });
        }
        self.changed += entry.count;
        self.ungrouped += if is_grouped { 0 } else { entry.count };
        if is_put_to_candidate && self.first_call.as_ref().is_none_or(|(first, ..)| entry.position < *first) {
            self.first_call = Some((entry.position, entry.at_ms, request));
        }
        as_sent
    }

    /// A line that was not read counts as one request.
    pub(crate) fn add_damage(&mut self, damage: &Damage) {
        let cut_off = u64::from(damage.is_cut_off);
        let counts =
            [(Reason::Malformed, damage.malformed), (Reason::TooLong, damage.too_long), (Reason::CutOff, cut_off)];
        for (reason, count) in counts.into_iter().filter(|(_, count)| *count > 0) {
            *self.unjudged.entry(reason).or_default() += count;
        }
        self.problems.push(damage.to_string());
    }

    pub(crate) fn take_first_call(&mut self) -> Option<(u64, MirroredRequest)> {
        self.first_call.take().map(|(_, at_ms, request)| (at_ms, request))
    }

    pub(crate) fn into_report(self, mut heading: Report) -> Report {
        let group = |(Key { policy, namespace, user, verdicts: [before, after] }, Members { count, examples })| Group {
            policy,
            namespace,
            user,
            before,
            after,
            count,
            examples: examples.into_values().collect(),
        };
        let mut groups = Vec::from_iter(self.groups.into_iter().map(group));
        groups.sort_by_key(|it| Reverse((it.after.refuses(), it.before.max(it.after), it.count)));
        let unjudged =
            self.unjudged.into_iter().map(|(reason, count)| Unjudged { reason, message: reason.to_string(), count });
        let mut unjudged = Vec::from_iter(unjudged);
        unjudged.sort_by_key(|it| Reverse(it.count));
        let mut said = BTreeSet::new();
        heading.problems.extend(self.problems);
        heading.problems.retain(|problem| said.insert(problem.clone()));
        Report {
            first: self.times.map(|[first, _]| rfc3339(first)),
            last: self.times.map(|[_, last]| rfc3339(last)),
            requests: self.not_asked + self.judged + unjudged.iter().map(|it| it.count).sum::<u64>(),
            not_asked: self.not_asked,
            judged: self.judged,
            changed: self.changed,
            judged_as_sent: self.as_sent,
            ungrouped: self.ungrouped,
            unjudged,
            groups,
            ..heading
        }
    }
}

fn example(entry: &Entry, request: &MirroredRequest) -> Example {
    let is_dry_run = |review: &reeve_contract::Review| review.extras().is_ok_and(|extra| extra.dry_run);
    Example {
        id: cut(entry.id, MAX_NAME_BYTES),
        time: entry.times.map(|[_, last]| rfc3339(last)),
        request: cut(&title(request), MAX_NAME_BYTES),
        dry_run: matches!(request, MirroredRequest::Review(_, review, _) if is_dry_run(review)),
        ..Example::default()
    }
}

pub(crate) fn title(request: &MirroredRequest) -> String {
    let joined =
        |parts: &[&str], separator| Vec::from_iter(parts.iter().copied().filter(|it| !it.is_empty())).join(separator);
    match request {
        MirroredRequest::Question(Question { verb, group, resource, subresource, namespace, name, path, .. }) => {
            let resource = joined(&[&joined(&[resource, group], "."), subresource], "/");
            joined(&[verb, &resource, &joined(&[namespace, name], "/"), path], " ")
        }
        MirroredRequest::Review(_, review, _) => {
            let object = || review.parse::<serde_json::Value>().ok().flatten().unwrap_or_default();
            let name = match &*review.target.name {
                "" => format!("{}*", object()["metadata"]["generateName"].as_str().unwrap_or_default()),
                name => name.to_owned(),
            };
            let object = joined(&[&review.target.namespace, &name, &review.subresource], "/");
            format!("{} {} {object}", review.operation, review.target.kind)
        }
    }
}

pub(crate) fn rfc3339(time: SystemTime) -> String {
    jiff::Timestamp::try_from(time).map(|time| format!("{time:.0}")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use reeve_contract::Subject;

    use super::{Verdict::*, *};

    fn add(tally: &mut Tally, position: u64, user: &str, policies: &[&str], after: Verdict) {
        let subject = Subject { user: user.into(), groups: Vec::new() };
        let question = Question {
            subject,
            verb: "get".into(),
            resource: "pods".into(),
            name: position.to_string(),
            ..Question::default()
        };
        let difference = |policy: &&str| Difference {
            policy: policy.to_string(),
            verdicts: [Allow, after],
            reasons: [String::new(), "é".repeat(MAX_REASON_BYTES)],
            fields: Vec::new(),
        };
        let (request, differences) = (MirroredRequest::Question(question), policies.iter().map(difference).collect());
        let change = Change { request, differences, is_put_to_candidate: position > 0, as_sent: false };
        tally.add(&Entry { position, id: "", times: None, at_ms: position, count: 2 }, Judged::Changed(change.into()));
    }

    #[test]
    fn groups_are_the_gravest_first_with_their_earliest_examples_in_whatever_order_they_were_judged() {
        let mut tally = Tally::new("p", 2);
        [4, 2, 3, 0, 1].into_iter().for_each(|position| add(&mut tally, position, "ann", &[""], Warn));
        add(&mut tally, 5, "bob", &["a", "b"], Deny);
        assert_eq!(tally.take_first_call().map(|(at_ms, _)| at_ms), Some(1));
        let report = tally.into_report(Report::default());
        let line = |it: &Group| {
            let examples = Vec::from_iter(it.examples.iter().map(|example| &*example.request)).join(", ");
            format!("{} {} {}: {examples}", it.policy, it.user, it.count)
        };
        let expected = ["p/a bob 2: get pods 5", "p/b bob 2: get pods 5", "p ann 10: get pods 0, get pods 1"];
        assert_eq!(Vec::from_iter(report.groups.iter().map(line)), expected);
        assert_eq!((report.requests, report.judged, report.changed), (12, 12, 12));
    }

    #[test]
    fn past_the_limits_a_change_is_still_counted() {
        let mut tally = Tally::new("p", usize::MAX);
        let users = MAX_GROUPS as u64 + 10;
        (0..users * 5).for_each(|position| add(&mut tally, position, &(position % users).to_string(), &[""], Deny));
        let report = tally.into_report(Report::default());
        assert_eq!((report.groups.len(), report.changed, report.ungrouped), (MAX_GROUPS, users * 10, 100));
        let examples = Vec::from_iter(report.groups.iter().flat_map(|group| &group.examples));
        assert_eq!(examples.len(), MAX_EXAMPLES);
        assert!(examples.iter().all(|example| example.after.len() <= MAX_REASON_BYTES + "…".len()));
    }
}
