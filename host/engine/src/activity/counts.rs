//! How often each policy has given each verdict.

use std::{collections::BTreeMap, sync::Arc};

use reeve_sandbox::Hook;

use crate::{Finding, FindingVerdict, VerdictCounts};

/// Policies come and go, and each is several series in Prometheus.
const MAX_POLICIES_OF_A_PLUGIN: usize = 1000;

#[derive(Default)]
pub(super) struct Counts {
    plugins: BTreeMap<Arc<str>, BTreeMap<String, Policy>>,
    decisions: u64,
}

#[derive(Default)]
struct Policy {
    /// The number of the last decision that it had a part in.
    last_seen: u64,
    counts: Vec<(Hook, VerdictCounts)>,
}

impl Counts {
    pub(super) fn add(&mut self, hook: Hook, findings: &[Finding]) {
        self.decisions += 1;
        let mut gravest_first = Vec::from_iter(findings);
        gravest_first.sort_by_key(|finding| std::cmp::Reverse((finding.enforced, finding.verdict)));
        for finding in gravest_first {
            let policies = self.plugins.entry(finding.plugin.clone()).or_default();
            if !policies.contains_key(&finding.policy) {
                make_room(policies);
                policies.insert(finding.policy.clone(), Policy::default());
            }
            if let Some(policy) = policies.get_mut(&finding.policy).filter(|it| it.last_seen != self.decisions) {
                policy.last_seen = self.decisions;
                policy.add(hook, finding);
            }
        }
    }

    pub(super) fn of_only(&mut self, is_present: impl Fn(&str) -> bool) -> Vec<VerdictCounts> {
        self.plugins.retain(|plugin, _| is_present(plugin));
        let policies = self.plugins.values().flat_map(BTreeMap::values);
        let mut all = Vec::from_iter(policies.flat_map(|policy| &policy.counts).map(|(_, counts)| counts.clone()));
        all.sort_by(|a, b| a.key().cmp(&b.key()));
        all
    }
}

fn make_room(policies: &mut BTreeMap<String, Policy>) {
    if policies.len() >= MAX_POLICIES_OF_A_PLUGIN {
        let oldest = policies.values().map(|policy| policy.last_seen).min();
        policies.extract_if(.., |_, policy| Some(policy.last_seen) == oldest).next();
    }
}

impl Policy {
    fn add(&mut self, hook: Hook, Finding { plugin, policy, mode, verdict, enforced, .. }: &Finding) {
        let at = self.counts.iter().position(|(known, counts)| *known == hook && counts.mode == *mode);
        let at = at.unwrap_or_else(|| {
            let (plugin, policy) = (plugin.to_string(), policy.clone());
            let none = VerdictCounts { plugin, policy, mode: *mode, hook: hook.to_string(), ..Default::default() };
            self.counts.push((hook, none));
            self.counts.len() - 1
        });
        let (_, counts) = &mut self.counts[at];
        counts.refused += u64::from(*enforced);
        match verdict {
            FindingVerdict::Pass => counts.pass += 1,
            FindingVerdict::Deny => counts.deny += 1,
            FindingVerdict::Warn => counts.warn += 1,
            FindingVerdict::Exempt => counts.exempt += 1,
            FindingVerdict::Error => counts.error += 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{FindingVerdict::*, *};
    use crate::Mode;

    fn finding(policy: &str, mode: Mode, verdict: FindingVerdict) -> Finding {
        let enforced = mode == Mode::Enforce && verdict == Deny;
        Finding { plugin: "p".into(), policy: policy.into(), mode, verdict, enforced, ..Finding::default() }
    }

    fn rows(all: &[VerdictCounts]) -> Vec<(&str, Mode, [u64; 4])> {
        all.iter().map(|it| (&*it.policy, it.mode, [it.pass, it.warn, it.deny, it.refused])).collect()
    }

    #[test]
    fn a_request_counts_once_for_each_policy_and_replicas_add_up() {
        let mut counts = Counts::default();
        let enforced = [("a", Warn), ("b", Pass), ("a", Deny), ("a", Deny)];
        counts.add(Hook::Admit, &enforced.map(|(policy, verdict)| finding(policy, Mode::Enforce, verdict)));
        counts.add(Hook::Admit, &[finding("a", Mode::Warn, Deny)]);
        let mut all = counts.of_only(|_| true);
        let expected =
            [("a", Mode::Enforce, [0, 0, 1, 1]), ("a", Mode::Warn, [0, 0, 1, 0]), ("b", Mode::Enforce, [1, 0, 0, 0])];
        assert_eq!(rows(&all), expected);

        let mut other = Counts::default();
        other.add(Hook::Admit, &[finding("b", Mode::Enforce, Deny), finding("", Mode::Audit, Pass)]);
        other.of_only(|_| true).iter().for_each(|more| more.add_to(&mut all));
        assert_eq!(
            rows(&all),
            [("", Mode::Audit, [1, 0, 0, 0]), expected[0], expected[1], ("b", Mode::Enforce, [1, 0, 1, 1])]
        );
        assert_eq!(counts.of_only(|_| false), []);
    }

    #[test]
    fn the_policy_that_has_been_silent_longest_makes_room() {
        let mut counts = Counts::default();
        for number in 0..MAX_POLICIES_OF_A_PLUGIN {
            counts.add(Hook::Admit, &["busy", &format!("{number:04}")].map(|it| finding(it, Mode::Enforce, Pass)));
        }
        let all = counts.of_only(|_| true);
        assert_eq!((all.len(), &*all[0].policy, all[all.len() - 1].pass), (MAX_POLICIES_OF_A_PLUGIN, "0001", 1000));
    }
}
