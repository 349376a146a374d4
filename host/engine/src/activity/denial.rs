//! One policy's refusal of a request or warning about it.

use std::{sync::LazyLock, time::SystemTime};

use reeve_contract::{Fields, Question, Review};
use reeve_core::workload;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Finding, FindingVerdict, Mode};

const MAX_NAME_BYTES: usize = 256;
const MAX_MESSAGE_BYTES: usize = 2048;
const MAX_RULES: usize = 8;

/// It holds no object, since objects hold secrets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Denial {
    /// When it last happened. No two of one replica have the same time.
    #[serde(with = "humantime_serde")]
    pub time: SystemTime,
    #[serde(with = "humantime_serde")]
    pub first_time: SystemTime,
    pub count: u64,
    pub outcome: DenialOutcome,
    pub domain: String,
    pub user: String,
    /// The operation, or for authorization the verb.
    pub verb: String,
    /// With its group. For authorization it is the resource, or else empty.
    pub kind: String,
    pub subresource: String,
    pub namespace: String,
    /// A name that the API server was to generate ends in `*`. For authorization it may be a URL's path.
    pub name: String,
    /// The workload whose controller sent the request, as `KIND/NAME`.
    pub owner: Option<String>,
    pub dry_run: bool,
    pub plugin: String,
    pub policy: String,
    /// The rules of the policy that answered, if it names them.
    #[serde(default)]
    pub rules: Vec<String>,
    pub mode: Mode,
    /// What whoever made the request was told.
    pub message: String,
    /// The pod that decided. Only a command that asks a cluster fills it in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replica: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DenialOutcome {
    Refused,
    /// Refused, because the policy could not be evaluated.
    Failed,
    Warned,
}

impl std::fmt::Display for DenialOutcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

fn cut(text: &str, bytes: usize) -> String {
    if text.len() <= bytes { text.to_owned() } else { format!("{}...", &text[..text.floor_char_boundary(bytes)]) }
}

/// Parses only what says who made the object, since its body may be megabytes long.
fn head_of(object: Option<&str>) -> Value {
    static HEAD: LazyLock<Option<Fields>> =
        LazyLock::new(|| Fields::of_object(["/metadata/generateName", "/metadata/ownerReferences"]).ok());
    let head = object.zip(HEAD.as_ref()).and_then(|(json, fields)| fields.cut(json).ok());
    head.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default()
}

impl Denial {
    /// Only the fields that describe the request are filled in.
    fn of_request(fields: [&str; 7]) -> Self {
        let [domain, user, verb, kind, subresource, namespace, name] = fields.map(|text| cut(text, MAX_NAME_BYTES));
        Self {
            time: SystemTime::UNIX_EPOCH,
            first_time: SystemTime::UNIX_EPOCH,
            count: 1,
            outcome: DenialOutcome::Refused,
            domain,
            user,
            verb,
            kind,
            subresource,
            namespace,
            name,
            owner: None,
            dry_run: false,
            plugin: String::new(),
            policy: String::new(),
            rules: Vec::new(),
            mode: Mode::Enforce,
            message: String::new(),
            replica: None,
        }
    }

    pub(super) fn of_review(review: &Review) -> Self {
        let Review { domain, subject, operation, target, subresource, object, extra, .. } = review;
        let head = head_of(object.as_deref());
        // A controller's retries each get a new name. Under their common start, they are one entry.
        let name = match head["metadata"]["generateName"].as_str() {
            Some(start) if operation == "CREATE" && !start.is_empty() && is_generated(&target.name, start) => {
                &format!("{start}*")
            }
            _ => &target.name,
        };
        let owner = workload::controller_of(&target.kind, &head).map(|reference| reference.owner);
        let owner = owner.filter(|owner| workload::is_controller(&subject.user, &owner.kind));
        let extra: Value = extra.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let kind = target.kind.qualified();
        Self {
            owner: owner.map(|owner| format!("{}/{}", owner.kind.qualified(), cut(&owner.name, MAX_NAME_BYTES))),
            dry_run: extra["dryRun"] == true,
            ..Self::of_request([domain, &subject.user, operation, &kind, subresource, &target.namespace, name])
        }
    }

    pub(super) fn of_question(question: &Question) -> Self {
        let Question { domain, subject, verb, group, resource, subresource, namespace, name, path, .. } = question;
        let kind = if group.is_empty() { resource } else { &format!("{resource}.{group}") };
        let name = if resource.is_empty() { path } else { name };
        Self::of_request([domain, &subject.user, verb, kind, subresource, namespace, name])
    }

    /// One for each policy that refuses this request or warns about it, with all its messages.
    pub(super) fn for_each_policy(&self, findings: &[Finding]) -> Vec<Self> {
        let mut all: Vec<Self> = Vec::new();
        for finding in findings {
            let outcome = match finding.verdict {
                FindingVerdict::Error if finding.enforced => DenialOutcome::Failed,
                _ if finding.enforced => DenialOutcome::Refused,
                _ if finding.warns => DenialOutcome::Warned,
                _ => continue,
            };
            let (plugin, policy) = (finding.plugin.to_string(), cut(&finding.policy, MAX_NAME_BYTES));
            let rule = Some(cut(&finding.rule, MAX_NAME_BYTES)).filter(|rule| !rule.is_empty());
            match all.iter_mut().find(|it| it.plugin == plugin && it.policy == policy && it.outcome == outcome) {
                Some(same) => {
                    same.message = cut(&format!("{}; {}", same.message, finding.message), MAX_MESSAGE_BYTES);
                    let is_new = |rule: &String| same.rules.len() < MAX_RULES && !same.rules.contains(rule);
                    same.rules.extend(rule.filter(is_new));
                }
                None => {
                    let (message, rules) = (cut(&finding.message, MAX_MESSAGE_BYTES), Vec::from_iter(rule));
                    all.push(Self { outcome, plugin, policy, rules, mode: finding.mode, message, ..self.clone() });
                }
            }
        }
        all
    }

    /// Whether the two differ in nothing but when and how often they happened.
    pub(super) fn repeats(&self, other: &Self) -> bool {
        self.name == other.name
            && self.message == other.message
            && *other == Self { time: other.time, first_time: other.first_time, count: other.count, ..self.clone() }
    }
}

/// The API server adds five characters to at most 58 of `generateName`. In the mutating phase it has yet to.
pub(crate) fn is_generated(name: &str, start: &str) -> bool {
    let kept = &start[..start.floor_char_boundary(58)];
    name.is_empty() || name.strip_prefix(kept).is_some_and(|ending| ending.len() == 5)
}
