//! The plugins' verdicts on one request, and the decision that they combine into.

use std::sync::Arc;

use reeve_contract::{PolicyOutcome, Verdict};
use reeve_core::HookError;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Creations, Decider, Finding, FindingVerdict, decider::Ruled};
use crate::{Mode, OnError};

/// A later variant overrides an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum VerdictKind {
    NoOpinion,
    Allow,
    /// Allows a write, with a patch.
    Mutate,
    /// The call failed, or the plugin's view can't be trusted. It refuses as a deny does.
    Failed,
    Deny,
}

#[derive(Clone, Debug, Serialize)]
pub struct Opinion {
    pub plugin: Arc<str>,
    pub digest: Arc<str>,
    #[serde(skip_serializing_if = "is_enforce")]
    pub mode: Mode,
    pub verdict: VerdictKind,
    pub reason: String,
    /// False in every mode but `enforce`, for a failure under `onError: ignore`, and under an exemption.
    pub counts: bool,
    /// The reason is not for whoever made the request. See [`HookError::is_private`].
    #[serde(skip)]
    is_private: bool,
}

fn is_enforce(mode: &Mode) -> bool {
    *mode == Mode::Enforce
}

/// What a caller is told in place of a private reason.
pub(super) const SEE_THE_LOG: &str = "it ran into an error, which Reeve's log shows";

/// One plugin's verdict, before it is known whether that counts.
pub(super) struct Outcome {
    pub verdict: VerdictKind,
    pub reason: String,
    is_private: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Decision {
    /// One for each plugin that was asked, in name order.
    pub opinions: Vec<Opinion>,
    /// The operations of all the mutations, which have been tried on the object in this order.
    pub patch: Vec<Value>,
    /// The object as they leave it, if there are any.
    pub patched: Option<String>,
    pub warnings: Vec<String>,
    /// All that the plugins have said of a write, in name order.
    pub findings: Vec<Finding>,
    /// What the plugins want created if the write is allowed. See [`Decision::create`].
    pub creations: Creations,
}

impl Opinion {
    /// The reason, as whoever made the request may see it.
    pub fn public_reason(&self) -> &str {
        if self.is_private { SEE_THE_LOG } else { &self.reason }
    }
}

impl VerdictKind {
    pub fn refuses(self) -> bool {
        self >= Self::Failed
    }
}

impl Outcome {
    pub(super) fn of(verdict: Result<Verdict, HookError>) -> Self {
        match verdict {
            Ok(Verdict::Allow(reason)) => Self::new(VerdictKind::Allow, reason),
            Ok(Verdict::Deny(reason)) => Self::new(VerdictKind::Deny, reason),
            Ok(Verdict::NoOpinion(reason)) => Self::new(VerdictKind::NoOpinion, reason),
            Err(error) => {
                Self { verdict: VerdictKind::Failed, reason: error.to_string(), is_private: error.is_private() }
            }
        }
    }

    /// What the plugin itself has said, whatever its mode and the exemptions make of that.
    pub(super) fn of_ruling(ruled: &Ruled) -> Self {
        let (ruling, patched) = match ruled {
            Ok(ruled) => ruled,
            Err(error) => return Self::of(Err(error.clone())),
        };
        let mut refusing = ruling.results.iter().filter(|result| result.refuses());
        let is_denied = ruling.denial.is_some() || refusing.any(|result| result.outcome == PolicyOutcome::Fail);
        match ruling.refusal() {
            Some(reason) if is_denied => Self::new(VerdictKind::Deny, reason),
            Some(reason) => Self::new(VerdictKind::Failed, reason),
            None if patched.is_some() => Self::new(VerdictKind::Mutate, String::new()),
            None => Self::new(VerdictKind::Allow, String::new()),
        }
    }

    /// Of those of one plugin's findings that refuse the request. None if none does.
    pub(super) fn of_enforced(findings: &[Finding]) -> Option<Self> {
        let enforced = || findings.iter().filter(|finding| finding.enforced);
        let is_denied = enforced().map(|finding| finding.verdict).max()? == FindingVerdict::Deny;
        let verdict = if is_denied { VerdictKind::Deny } else { VerdictKind::Failed };
        Some(match enforced().find_map(|finding| finding.detail.clone()) {
            Some(reason) => Self { verdict, reason, is_private: true },
            None => Self::new(verdict, Vec::from_iter(enforced().map(Finding::text)).join("; ")),
        })
    }

    pub(super) fn new(verdict: VerdictKind, reason: String) -> Self {
        Self { verdict, reason, is_private: false }
    }
}

impl std::fmt::Display for VerdictKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Decision {
    pub(super) fn add(&mut self, decider: &Decider, on_error: OnError, outcome: Outcome) {
        let is_ignored = outcome.verdict == VerdictKind::Failed && on_error == OnError::Ignore;
        self.push(decider, outcome, decider.mode == Mode::Enforce && !is_ignored);
    }

    pub(super) fn push(&mut self, decider: &Decider, Outcome { verdict, reason, is_private }: Outcome, counts: bool) {
        self.opinions.push(Opinion {
            plugin: decider.name.clone(),
            digest: decider.digest.clone(),
            mode: decider.mode,
            verdict,
            reason,
            counts,
            is_private,
        });
    }

    /// With a decision on the object as this one has left it.
    pub(super) fn followed_by(mut self, next: Self) -> Self {
        self.opinions.extend(next.opinions);
        self.patch.extend(next.patch);
        self.patched = next.patched.or(self.patched);
        self.warnings.extend(next.warnings);
        self.findings.extend(next.findings);
        self
    }

    /// The first opinion that counts and has the overall verdict.
    pub fn decisive(&self) -> Option<&Opinion> {
        self.opinions.iter().filter(|opinion| opinion.counts).rev().max_by_key(|opinion| opinion.verdict)
    }

    pub fn verdict(&self) -> VerdictKind {
        self.decisive().map_or(VerdictKind::NoOpinion, |opinion| opinion.verdict)
    }

    /// The plugins that made the last patch or came after it, and accepted the object as it ended.
    pub fn accepted_by(&self) -> Vec<Arc<str>> {
        let last_patch =
            self.opinions.iter().rposition(|opinion| opinion.counts && opinion.verdict == VerdictKind::Mutate);
        let since = self.opinions[last_patch.unwrap_or(0)..].iter();
        since
            .filter(|opinion| opinion.counts && !opinion.verdict.refuses())
            .map(|opinion| opinion.plugin.clone())
            .collect()
    }

    /// The reasons on the side that won, each after its plugin's name, for whoever made the request.
    pub fn reason(&self) -> String {
        self.reasons(Opinion::public_reason)
    }

    /// As [`Decision::reason`], with the plugins' own errors, for the operator.
    pub fn detail(&self) -> String {
        self.reasons(|opinion| &opinion.reason)
    }

    fn reasons(&self, reason_of: fn(&Opinion) -> &str) -> String {
        let (overall, mut text) = (self.verdict(), String::new());
        for opinion in self.opinions.iter().filter(|opinion| opinion.counts) {
            let (Opinion { plugin, verdict, .. }, reason) = (opinion, reason_of(opinion));
            let has_a_say = verdict.refuses() || (*verdict == overall && !reason.is_empty());
            if has_a_say {
                let separator = if text.is_empty() { "" } else { "; " };
                let said = if reason.is_empty() { "denied" } else { reason };
                text.extend([
                    separator,
                    plugin,
                    if *verdict == VerdictKind::Failed { " failed: " } else { ": " },
                    said,
                ]);
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::{VerdictKind::*, *};

    fn decision(opinions: &[(&str, VerdictKind, bool)]) -> (VerdictKind, String) {
        let opinion = |&(plugin, verdict, counts): &(&str, _, _)| Opinion {
            plugin: plugin.into(),
            digest: "".into(),
            mode: Mode::Enforce,
            verdict,
            reason: "why".into(),
            counts,
            is_private: false,
        };
        let decision = Decision { opinions: opinions.iter().map(opinion).collect(), ..Decision::default() };
        (decision.verdict(), decision.reason())
    }

    #[test]
    fn any_deny_wins_and_otherwise_any_allow() {
        assert_eq!(decision(&[]), (NoOpinion, String::new()));
        assert_eq!(decision(&[("a", NoOpinion, true), ("b", Allow, true)]), (Allow, "b: why".into()));
        assert_eq!(
            decision(&[("a", Deny, true), ("b", Allow, true), ("c", Deny, true)]),
            (Deny, "a: why; c: why".into())
        );
    }

    #[test]
    fn only_those_who_saw_the_last_patch_have_accepted_the_object() {
        let opinion = |(plugin, verdict): (&str, _)| Opinion {
            plugin: plugin.into(),
            digest: "".into(),
            mode: Mode::Enforce,
            verdict,
            reason: String::new(),
            counts: true,
            is_private: false,
        };
        let opinions = [("a", Mutate), ("b", Allow), ("c", Mutate), ("d", Allow), ("e", Failed)].map(opinion).into();
        assert_eq!(Decision { opinions, ..Decision::default() }.accepted_by(), ["c".into(), "d".into()]);
    }

    #[test]
    fn a_failure_outweighs_an_allow_unless_it_does_not_count() {
        assert_eq!(decision(&[("a", Allow, true), ("b", Failed, true)]), (Failed, "b failed: why".into()));
        assert_eq!(decision(&[("a", Allow, true), ("b", Failed, false), ("c", Deny, false)]), (Allow, "a: why".into()));
    }
}
