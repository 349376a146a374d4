//! The named policies of one call: what they reported, which one is running, and which have failed.

use std::{collections::BTreeMap, fmt, mem, time::Duration};

use reeve_contract::{Policy, PolicyAction, PolicyOutcome, PolicyResult};

use super::CallError;

/// Past this much, one result is kept of each policy, rule, outcome and action. So no refusal is lost.
const DETAILED_BYTES: usize = 256 << 10;
/// What a result costs beyond its message.
const RESULT_BYTES: usize = 64;

/// A policy's name, and its rule.
pub type PolicyId = (String, String);

/// A policy that trapped or passed a limit.
#[derive(Clone, Debug)]
pub struct FailedPolicy {
    pub id: PolicyId,
    /// It may hold secrets until it is redacted.
    pub error: CallError,
    pub elapsed: Duration,
}

impl fmt::Display for FailedPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id: (name, rule), error, .. } = self;
        let separator = if rule.is_empty() { "" } else { "/" };
        write!(f, "the policy {name}{separator}{rule} {error}")
    }
}

/// It lasts over all the attempts of a call.
#[derive(Default)]
pub struct PolicyLog {
    backed_off: Vec<PolicyId>,
    failed: Vec<FailedPolicy>,
    /// What the failed policies reported, and their errors. They are not run again.
    results_of_failed: Vec<PolicyResult>,
    /// How many policies the longest attempt began.
    furthest: usize,
    attempt: Attempt,
}

#[derive(Default)]
struct Attempt {
    results: Vec<PolicyResult>,
    bytes: usize,
    omitted: BTreeMap<(PolicyId, PolicyOutcome, PolicyAction), usize>,
    begun: usize,
    running: Option<Running>,
}

struct Running {
    id: PolicyId,
    on_failure: PolicyAction,
    first_result: usize,
    failed_read: Option<String>,
}

impl PolicyLog {
    /// The policies that are `backed_off` fail without being run.
    pub fn new(backed_off: Vec<PolicyId>) -> Self {
        Self { backed_off, ..Self::default() }
    }

    /// For a call like one in which these policies have already failed.
    pub fn after(failed: Vec<FailedPolicy>) -> Self {
        Self { failed, ..Self::default() }
    }

    pub fn is_in_policy(&self) -> bool {
        self.attempt.running.is_some()
    }

    /// Fails with the reason why the policy must be skipped. Once the call `is_late`, only the policies that an
    /// earlier attempt reached are run, so that what they found is not lost.
    pub fn begin(&mut self, id: PolicyId, on_failure: PolicyAction, is_late: bool) -> Result<(), String> {
        self.attempt.begun += 1;
        if let Some(failed) = self.failed.iter().find(|failed| failed.id == id) {
            return Err(failed.error.for_caller());
        }
        let running = Running { id, on_failure, first_result: self.attempt.results.len(), failed_read: None };
        let why = if self.backed_off.contains(&running.id) {
            "it is backed off for this user in this namespace, where it has failed several times in a row"
        } else if is_late && self.attempt.begun > self.furthest {
            "the policies before it used up the request's time"
        } else {
            self.attempt.running = Some(running);
            return Ok(());
        };
        self.report(running.error(why));
        Err(why.into())
    }

    pub fn note_failed_read(&mut self, why: &impl ToString) {
        if let Some(running) = &mut self.attempt.running {
            running.failed_read.get_or_insert_with(|| why.to_string());
        }
    }

    /// A policy that could not read what it asked for passes nothing. What it found wrong still stands.
    pub fn end(&mut self) -> Result<(), String> {
        let Some(running) = self.attempt.running.take() else { return Ok(()) };
        let Some(why) = &running.failed_read else { return Ok(()) };
        let results = &mut self.attempt.results;
        results.extract_if(running.first_result.., |result| result.outcome == PolicyOutcome::Pass).for_each(drop);
        if !results[running.first_result..].iter().any(|result| result.outcome == PolicyOutcome::Error) {
            results.push(running.error(why));
        }
        Err(why.clone())
    }

    pub fn report(&mut self, result: PolicyResult) {
        let Attempt { results, bytes, omitted, .. } = &mut self.attempt;
        if *bytes > DETAILED_BYTES {
            let class = ((result.policy.clone(), result.rule.clone()), result.outcome, result.action);
            if *omitted.entry(class).and_modify(|count| *count += 1).or_default() > 0 {
                return;
            }
        }
        *bytes += RESULT_BYTES + result.prefix.len() + result.message.len();
        *bytes += result.audit_annotations.values().map(String::len).sum::<usize>();
        results.push(result);
    }

    /// Blames the running policy for the end of the attempt, and starts the next attempt.
    pub fn fail_running(&mut self, error: CallError, elapsed: Duration) {
        let Some(running) = self.attempt.running.take() else { return };
        self.furthest = self.furthest.max(self.attempt.begun);
        let (name, rule) = &running.id;
        let results = mem::take(&mut self.attempt).into_results().into_iter().enumerate();
        let violations = results.filter(|(position, result)| {
            let is_its_own = *position >= running.first_result || (result.policy == *name && result.rule == *rule);
            is_its_own && result.outcome == PolicyOutcome::Fail
        });
        self.results_of_failed.extend(violations.map(|(_, result)| result));
        self.results_of_failed.push(running.error(&error.for_caller()));
        self.failed.push(FailedPolicy { id: running.id, error, elapsed });
    }

    pub fn finish(mut self) -> (Vec<PolicyResult>, Vec<FailedPolicy>) {
        drop(self.end());
        let mut results = self.attempt.into_results();
        results.append(&mut self.results_of_failed);
        (results, self.failed)
    }
}

impl Attempt {
    fn into_results(mut self) -> Vec<PolicyResult> {
        for (((name, rule), outcome, action), count) in self.omitted {
            if count > 0 && outcome != PolicyOutcome::Pass {
                let summary = Policy::new(&name).rule(&rule).fail(action, format!("and {count} more"));
                self.results.push(PolicyResult { outcome, self_contained: true, ..summary });
            }
        }
        self.results
    }
}

impl Running {
    fn error(&self, why: &str) -> PolicyResult {
        let (name, rule) = &self.id;
        Policy::new(name).rule(rule).on_failure(self.on_failure).error(why)
    }
}

#[cfg(test)]
mod tests {
    use reeve_contract::PolicyAction::{Audit, Deny, Warn};

    use super::*;

    fn id(name: &str) -> PolicyId {
        (name.into(), String::new())
    }

    fn summary(log: PolicyLog) -> Vec<String> {
        let spell = |it: &PolicyResult| format!("{} {:?} {:?} {}", it.policy, it.outcome, it.action, it.message);
        log.finish().0.iter().map(spell).collect()
    }

    #[test]
    fn a_policy_that_traps_keeps_its_violations_and_the_others_count_once() {
        let mut log = PolicyLog::default();
        for is_first_attempt in [true, false] {
            log.begin(id("a"), Deny, false).unwrap();
            log.report(Policy::new("a").fail(Warn, "odd"));
            log.end().unwrap();
            assert_eq!(log.begin(id("b"), Audit, false).is_ok(), is_first_attempt);
            if is_first_attempt {
                log.report(Policy::new("b").pass());
                log.report(Policy::new("b").fail(Deny, "bad"));
                log.fail_running(CallError::Trap("a secret".into()), Duration::ZERO);
            }
        }
        let error = "b Error Audit it ran into an error, which Reeve's log shows";
        assert_eq!(summary(log), ["a Fail Warn odd", "b Fail Deny bad", error]);
    }

    #[test]
    fn a_policy_that_could_not_read_passes_nothing() {
        let mut log = PolicyLog::default();
        log.report(Policy::new("before").pass());
        log.begin(id("a"), Deny, false).unwrap();
        log.note_failed_read(&"denied");
        log.report(Policy::new("a").pass());
        assert_eq!(log.end(), Err("denied".into()));
        assert_eq!(summary(log), ["before Pass Deny ", "a Error Deny denied"]);
    }

    #[test]
    fn a_late_call_runs_only_the_policies_that_it_has_run_before() {
        let mut log = PolicyLog::default();
        log.begin(id("a"), Deny, false).and_then(|()| log.end()).unwrap();
        log.begin(id("b"), Deny, false).unwrap();
        log.fail_running(CallError::StackOverflow, Duration::ZERO);
        let is_run = ["a", "b", "c"].map(|name| log.begin(id(name), Warn, true).and_then(|()| log.end()).is_ok());
        assert_eq!(is_run, [true, false, false]);
        assert_eq!(summary(log)[0], "c Error Warn the policies before it used up the request's time");
    }

    #[test]
    fn a_flood_of_results_is_cut_and_loses_no_refusal() {
        let mut log = PolicyLog::default();
        (0..100_000).for_each(|_| log.report(Policy::new("noisy").fail(Warn, "odd")));
        log.report(Policy::new("noisy").fail(Deny, "bad"));
        log.report(Policy::new("quiet").fail(Deny, "worse"));
        let lines = summary(log);
        let kept = lines.iter().filter(|line| line.ends_with("odd")).count();
        assert!(kept < 5000);
        let more = format!("noisy Fail Warn and {} more", 100_000 - kept);
        assert_eq!(lines[kept..], ["noisy Fail Deny bad", "quiet Fail Deny worse", &more]);
    }
}
