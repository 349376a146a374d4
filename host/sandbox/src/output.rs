//! Checks what a hook returned: first its size, then its JSON.

use std::time::Duration;

use reeve_contract::{Action, Answer, Description, Extension, Observation, PolicyResult, Reply, Ruling, Verdict};
use serde::de::DeserializeOwned;

use crate::{
    CallError, Limits,
    bindings::{admit, authorize, observe, reconcile, request, types},
    call::{excerpt, shorten},
    limits::ByteBudget,
};

/// What an action, an entry or a unit costs beyond its contents, so that empty ones run out too.
pub(crate) const ITEM_BYTES: usize = 32;

/// Kubernetes objects take about ten times their text once parsed, but JSON that is all nesting
/// takes over a hundred. Parsed output may be this many times the output limit.
const PARSED_FACTOR: usize = 16;
/// Roughly what `serde_json::Value` allocates for a map's first node, and for any other value.
const PARSED_OBJECT_BYTES: usize = 640;
const PARSED_VALUE_BYTES: usize = 64;

/// A reason goes to the client and into the decision log. This holds a hundred violations.
const REASON_BYTES: usize = 16 << 10;
/// The API server passes on 4 KiB of warnings in all.
const MAX_WARNINGS: usize = 32;
const MESSAGE_BYTES: usize = 4 << 10;
/// For a policy's name and its rule, and for the words that classify a result.
const MAX_NAME_BYTES: usize = 512;
/// As much as a ValidatingAdmissionPolicy may give.
const ANNOTATION_BYTES: usize = 10 << 10;
const MAX_ANNOTATIONS: usize = 32;

pub(crate) fn description(json: String, limits: &Limits) -> Result<Description, CallError> {
    check_size(json.len(), [json.as_str()], limits)?;
    parse_growing("description", &json)
}

pub(crate) fn extension(json: String, limits: &Limits) -> Result<Extension, CallError> {
    check_size(json.len(), [json.as_str()], limits)?;
    parse_growing("extension", &json)
}

pub(crate) fn policy_result(json: &str) -> Result<PolicyResult, CallError> {
    let mut result: PolicyResult = parse_growing("result", json)?;
    check_policy_names(&result.policy, &result.rule)?;
    let words = [&result.reason, &result.severity, &result.category].into_iter().chain(result.audit_annotations.keys());
    let longest_word = words.map(String::len).max().unwrap_or_default();
    let fault = if result.code.is_some_and(|code| !(400..=599).contains(&code)) {
        "`code` is from 400 to 599".to_owned()
    } else if result.create.is_some() && result.outcome != reeve_contract::PolicyOutcome::Pass {
        "`create` goes only with a pass".to_owned()
    } else if longest_word > MAX_NAME_BYTES {
        format!("`reason`, `severity`, `category` and an annotation's key have at most {MAX_NAME_BYTES} bytes")
    } else if result.audit_annotations.len() > MAX_ANNOTATIONS {
        format!("it has more than {MAX_ANNOTATIONS} audit annotations")
    } else {
        result.message = shorten(result.message, MESSAGE_BYTES);
        result.prefix = excerpt(result.prefix);
        for value in result.audit_annotations.values_mut() {
            *value = shorten(std::mem::take(value), ANNOTATION_BYTES);
        }
        return Ok(result);
    };
    Err(CallError::Malformed(format!("result: {fault}")))
}

pub(crate) fn check_policy_names(policy: &str, rule: &str) -> Result<(), CallError> {
    if policy.len().max(rule.len()) > MAX_NAME_BYTES {
        return Err(CallError::Malformed(format!("the name of a policy or a rule has at most {MAX_NAME_BYTES} bytes")));
    }
    Ok(())
}

/// For the parts of the contract that grow without a new import or hook.
fn parse_growing<T: DeserializeOwned>(what: &str, json: &str) -> Result<T, CallError> {
    parse(json).map_err(|error| {
        let is_new = error.is_unknown_name();
        let advice = if is_new { "; if the plugin was built for a newer contract, upgrade Reeve" } else { "" };
        CallError::Malformed(format!("{what}: {error}{advice}"))
    })
}

pub(crate) fn observation(observation: observe::Observation, limits: &Limits) -> Result<Observation, CallError> {
    let observe::Observation { entries, units } = observation;
    let entry_bytes = entries.iter().map(|entry| ITEM_BYTES + entry.key.len() + entry.value.len());
    check_size(entry_bytes.chain(units.iter().map(unit_bytes)).sum(), [], limits)?;
    Ok(Observation {
        entries: entries.into_iter().map(Into::into).collect(),
        units: units.into_iter().map(Into::into).collect(),
    })
}

pub(crate) fn answer(answer: reconcile::Answer, limits: &Limits) -> Result<Answer, CallError> {
    let reconcile::Answer { actions, children, summary, revisit_after_ms, complete } = answer;
    let other_bytes = children.iter().map(unit_bytes).sum::<usize>() + summary.len();
    Ok(Answer {
        actions: checked_actions(actions, other_bytes, limits)?,
        children: children.into_iter().map(Into::into).collect(),
        summary,
        revisit_after: revisit_after_ms.map(Duration::from_millis),
        complete,
    })
}

pub(crate) fn verdict(verdict: authorize::Verdict, limits: &Limits) -> Result<Verdict, CallError> {
    let (reason, verdict): (_, fn(String) -> Verdict) = match verdict {
        authorize::Verdict::Allow(reason) => (reason, Verdict::Allow),
        authorize::Verdict::Deny(reason) => (reason, Verdict::Deny),
        authorize::Verdict::NoOpinion(reason) => (reason, Verdict::NoOpinion),
    };
    check_size(reason.len(), [], limits)?;
    Ok(verdict(shorten(reason, REASON_BYTES)))
}

pub(crate) fn ruling(
    admit::Ruling { denial, patch, warnings }: admit::Ruling,
    results: Vec<PolicyResult>,
    limits: &Limits,
) -> Result<Ruling, CallError> {
    let texts = denial.iter().chain(&patch).chain(&warnings);
    check_size(texts.map(|text| ITEM_BYTES + text.len()).sum(), patch.as_deref(), limits)?;
    let patch = patch.map(|patch| serde_json::from_str(&patch)).transpose();
    Ok(Ruling {
        denial: denial.map(|denial| shorten(denial, REASON_BYTES)),
        patch: patch.map_err(|_| CallError::Malformed("patch: not a JSON list".into()))?.unwrap_or_default(),
        warnings: warnings.into_iter().take(MAX_WARNINGS).map(excerpt).collect(),
        results,
    })
}

pub(crate) fn reply(
    request::Reply { status, body, actions }: request::Reply,
    limits: &Limits,
) -> Result<Reply, CallError> {
    let actions = checked_actions(actions, body.len(), limits)?;
    check_size(0, [body.as_str()], limits)?;
    let body = serde_json::from_str(&body).map_err(|error| CallError::Malformed(format!("body: not JSON: {error}")))?;
    Ok(Reply { status, body, actions })
}

fn checked_actions(actions: Vec<types::Action>, other_bytes: usize, limits: &Limits) -> Result<Vec<Action>, CallError> {
    if actions.len() > limits.actions {
        return Err(CallError::TooManyActions { count: actions.len(), limit: limits.actions });
    }
    let documents = actions.iter().flat_map(|action| [action.body.as_str(), action.options.as_str()]);
    check_size(other_bytes + actions.iter().map(action_bytes).sum::<usize>(), documents, limits)?;
    actions.into_iter().enumerate().map(action).collect()
}

fn action((position, action): (usize, types::Action)) -> Result<Action, CallError> {
    let malformed = |field, error: JsonError| CallError::Malformed(format!("actions[{position}].{field}: {error}"));
    // Any JSON is a `Value`, so this error gives a position and never quotes the body.
    let body = serde_json::from_str(&action.body).map_err(|error| malformed("body", JsonError::Syntax(error)))?;
    let options = parse(&action.options).map_err(|error| malformed("options", error))?;
    Ok(Action { verb: action.verb.into(), target: action.target.into(), body, options })
}

#[derive(Debug, thiserror::Error)]
enum JsonError {
    #[error("not JSON: {0}")]
    Syntax(serde_json::Error),
    /// It is JSON of the wrong shape. The message names the field.
    #[error("{}", excerpt(.0.to_string()))]
    Shape(serde_path_to_error::Error<serde_json::Error>),
}

impl JsonError {
    /// serde_json has no error code for these, so only its message tells.
    fn is_unknown_name(&self) -> bool {
        let Self::Shape(error) = self else { return false };
        let message = error.inner().to_string();
        message.starts_with("unknown field") || message.starts_with("unknown variant")
    }
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T, JsonError> {
    let mut deserializer = serde_json::Deserializer::from_str(json);
    let parsed =
        serde_path_to_error::deserialize(&mut deserializer).map_err(|error| match error.inner().is_data() {
            true => JsonError::Shape(error),
            false => JsonError::Syntax(error.into_inner()),
        })?;
    deserializer.end().map_err(JsonError::Syntax)?;
    Ok(parsed)
}

pub(crate) fn check_size<'a>(
    bytes: usize,
    json: impl IntoIterator<Item = &'a str>,
    limits: &Limits,
) -> Result<(), CallError> {
    let budget = || ByteBudget::new(limits.output, CallError::OutputTooLarge);
    budget().spend(bytes)?;
    budget().spend(json.into_iter().map(parsed_bytes).sum::<usize>() / PARSED_FACTOR)
}

/// Estimates what parsing would allocate, without allocating.
fn parsed_bytes(json: &str) -> usize {
    let (mut total, mut in_string) = (0, false);
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'{', false) => total += PARSED_OBJECT_BYTES,
            (b'[' | b',', false) => total += PARSED_VALUE_BYTES,
            _ => {}
        }
    }
    total
}

fn action_bytes(types::Action { target, body, options, .. }: &types::Action) -> usize {
    let types::ObjectRef { kind, namespace, name } = target;
    let texts = [&kind.source, &kind.group, &kind.name, namespace, name, body, options];
    ITEM_BYTES + texts.map(String::len).iter().sum::<usize>()
}

fn unit_bytes(unit: &types::Unit) -> usize {
    ITEM_BYTES + unit.key.len() + unit.payload.len()
}
