//! What the rules must remember, as objects in the cluster. They are cluster-scoped, so no tenant can write them.

use std::time::SystemTime;

use reeve_sdk::{
    Access, Action, Context, Description, Kind, Object, ObjectRef, Observation, ReadError, Review, ReviewExtra, Right,
    Subject, Unit, crd,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    RECORD,
    baseline::Baseline,
    rule::{Keeps, Rule},
    trigger::{Occasion, Trigger, digest},
};
use crate::{discovery, error::Error, index::Origin};

const GROUP: &str = "kyverno.reeve.dev";
pub(super) const RULE_RECORD: Kind = Kind::kubernetes(GROUP, "RuleRecord");
pub(super) const TRIGGER_RECORD: Kind = Kind::kubernetes(GROUP, "TriggerRecord");
const REVISION: u32 = 1;
const RULES: &str = "records/rules";
/// No quota counts records, so these bound what one namespace can have stored: by its own policies, and in the
/// requests that wait for the cluster's.
const BYTES_FOR_OWN_POLICIES: usize = 8 << 20;
const BYTES_FOR_PENDING_REQUESTS: usize = 32 << 20;
const LEAST_BYTES: usize = 1024;

#[derive(Deserialize)]
struct Stored<T> {
    #[serde(default)]
    metadata: Identity,
    spec: T,
}

#[derive(Default, Deserialize)]
struct Identity {
    uid: Option<String>,
}

impl Stored<RuleRecord> {
    fn salted(self) -> RuleRecord {
        RuleRecord { salt: self.spec.salt.or(self.metadata.uid), ..self.spec }
    }
}

/// One for each rule. It outlives the rule until the rule's objects are dealt with.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RuleRecord {
    pub policy: Origin,
    pub rule: String,
    pub selection: String,
    pub keeps: Keeps,
    /// The kinds of its triggers, as kubectl spells them.
    pub triggers: Vec<String>,
    /// The kinds that it generates.
    pub generates: Vec<String>,
    /// The kinds in which it may own objects, even if it no longer generates those.
    pub owns: Vec<String>,
    /// When its policy was first seen to have gone, in seconds since 1970.
    pub policy_gone_at: Option<u64>,
    /// Until the baseline is taken, the resource version that its policy had before any status was written.
    pub policy_version: Option<u64>,
    /// The record's first UID, since a restore from a backup gives it another. No tenant can read it, so none can work
    /// out what `random` gives, or the marks that the rule writes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub salt: Option<String>,
    /// The index leaves it out.
    #[serde(default)]
    pub baseline: Baseline,
}

/// What a rule has made of one stored trigger, or one request that it is to act on.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TriggerRecord {
    pub policy: Origin,
    pub rule: String,
    pub trigger: Trigger,
    /// In milliseconds since 1970.
    pub time: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<Seen>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<RecordedRequest>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Seen {
    pub fingerprint: String,
    /// The rule's, when it saw the trigger.
    pub revision: String,
    pub selection: String,
    /// The rule did not apply to it.
    pub is_skipped: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RecordedRequest {
    pub operation: String,
    pub subresource: String,
    pub user: String,
    pub groups: Vec<String>,
    pub extra: ReviewExtra,
    /// The trigger's before an update.
    pub resource_version: String,
    /// As JSON. Each is there only if the rule needs it and no stored object shows it.
    pub object: Option<String>,
    pub old_object: Option<String>,
    /// It has taken effect, and a rule that synchronizes goes on needing it.
    pub is_kept: bool,
}

pub(crate) fn describe(description: Description) -> Description {
    [RULE_RECORD, TRIGGER_RECORD].iter().fold(description, |description, kind| {
        let access = Access::watch(kind).and([Right::Create, Right::Patch, Right::Delete]).optional();
        description.uses(access).crd(definition(kind))
    })
}

fn definition(kind: &Kind) -> Value {
    let column = |name: &str, path: &str| json!({"name": name, "type": "string", "jsonPath": path});
    let mut columns = vec![column("Policy", ".spec.policy.name"), column("Rule", ".spec.rule")];
    columns.extend((*kind == TRIGGER_RECORD).then(|| column("Trigger", ".spec.trigger.name")));
    let spec = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let mut definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{GROUP}", kind.plural())},
        "spec": {
            "group": GROUP,
            "scope": "Cluster",
            "names": {"kind": kind.name, "plural": kind.plural()},
            "versions": [{
                "name": "v1", "served": true, "storage": true, "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}},
            }],
        },
    });
    crd::open(&mut definition, REVISION);
    definition
}

/// None for any other kind. A record that can't be read is left out of the index, and its unit says why.
pub(crate) fn observe(object: &Object) -> serde_json::Result<Option<Observation>> {
    let (ObjectRef { kind, name, .. }, observation) = (&object.reference, Observation::default());
    if *kind == RULE_RECORD {
        let Ok(stored) = object.parse::<Stored<RuleRecord>>() else { return Ok(Some(observation)) };
        let entry = (name, RuleRecord { baseline: Baseline::default(), ..stored.salted() });
        let observation = observation.entry(RULES, &entry)?.entry(entry.1.policy.index_key(RULES), &entry)?;
        Ok(Some(observation.entry(format!("{RULES}/{name}"), &entry)?.unit(super::root(&entry.1.policy)?)))
    } else if *kind == TRIGGER_RECORD {
        let observation = observation.unit(Unit::new(format!("{RECORD}{name}")));
        let Ok(Stored::<TriggerRecord> { spec, .. }) = object.parse() else { return Ok(Some(observation)) };
        let observation = match spec.pool() {
            Some((pool, _)) => observation.entry(pool, &object.body.len().max(LEAST_BYTES))?,
            None => observation,
        };
        if spec.is_pending() {
            return Ok(Some(observation));
        }
        observation.entry(trigger_key(&rule_id(&spec.policy, &spec.rule), &spec.trigger.uid), &spec).map(Some)
    } else {
        Ok(None)
    }
}

/// Reeve installs the CRDs only in `enforce`. A plan, or an audit beside Kyverno, goes on without records.
pub(super) fn can_be_kept(cx: &Context) -> Result<bool, ReadError> {
    Ok(discovery::by_kind(cx, &RULE_RECORD)?.is_some() && discovery::by_kind(cx, &TRIGGER_RECORD)?.is_some())
}

/// Stands for the policy's kind and name, and the rule's name. It is the name of the rule's record.
pub(super) fn rule_id(policy: &Origin, rule: &str) -> String {
    digest(&(policy.index_key(""), rule))
}

fn trigger_key(rule_id: &str, uid: &str) -> String {
    format!("records/triggers/{rule_id}/{uid}")
}

fn write(target: ObjectRef, spec: &impl Serialize, exists: bool) -> Action {
    if exists { Action::patch(target, json!({"spec": spec})) } else { Action::create(target, json!({"spec": spec})) }
}

impl RuleRecord {
    /// With its baseline.
    pub(super) fn read(cx: &Context, id: &str) -> Result<Option<Self>, ReadError> {
        Ok(cx.get::<Stored<Self>>(&RULE_RECORD.named(id))?.map(Stored::salted))
    }

    pub(super) fn all(cx: &Context) -> Result<Vec<(String, Self)>, ReadError> {
        cx.lookup(RULES)
    }

    pub(super) fn of_policy(cx: &Context, policy: &Origin) -> Result<Vec<(String, Self)>, ReadError> {
        cx.lookup(&policy.index_key(RULES))
    }

    pub(super) fn find(cx: &Context, id: &str) -> Result<Option<Self>, ReadError> {
        Ok(cx.lookup::<(String, Self)>(&format!("{RULES}/{id}"))?.pop().map(|(_, record)| record))
    }

    pub(super) fn write(&self, id: &str, exists: bool) -> Action {
        write(RULE_RECORD.named(id), self, exists)
    }
}

impl TriggerRecord {
    pub(super) fn new(rule: &Rule, trigger: &Trigger, time: SystemTime) -> Self {
        let time = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        Self {
            policy: rule.origin.clone(),
            rule: rule.name.into(),
            trigger: trigger.clone(),
            time,
            seen: None,
            request: None,
        }
    }

    pub(super) fn read(cx: &Context, name: &str) -> Result<Option<Self>, ReadError> {
        Ok(cx.get::<Stored<Self>>(&TRIGGER_RECORD.named(name))?.map(|stored| stored.spec))
    }

    /// The oldest first.
    pub(super) fn of_trigger(cx: &Context, rule: &Rule, trigger: &Trigger) -> Result<Vec<Self>, ReadError> {
        let mut records: Vec<Self> = cx.lookup(&trigger_key(&rule.id, &trigger.uid))?;
        records.sort_by_key(|record| record.time);
        Ok(records)
    }

    pub(super) fn target(&self) -> ObjectRef {
        let request = self.request.as_ref().map(|request| &request.extra.request_uid);
        TRIGGER_RECORD.named(format!("{}.{}", rule_id(&self.policy, &self.rule), digest(&(&self.trigger.uid, request))))
    }

    pub(super) fn write(&self, exists: bool) -> Action {
        write(self.target(), self, exists)
    }

    fn is_pending(&self) -> bool {
        self.request.as_ref().is_some_and(|request| !request.is_kept)
    }

    /// The index key under which its size counts, and the limit there.
    fn pool(&self) -> Option<(String, usize)> {
        match (self.policy.confinement(), &*self.trigger.namespace) {
            (Some(own), _) => Some((format!("records/bytes/own/{own}"), BYTES_FOR_OWN_POLICIES)),
            (None, "") => None,
            (None, namespace) => {
                self.is_pending().then(|| (format!("records/bytes/pending/{namespace}"), BYTES_FOR_PENDING_REQUESTS))
            }
        }
    }

    /// Fails if its namespace has no room for it. `added` counts what this call has already asked to store.
    pub(super) fn reserve(&self, cx: &Context, added: &mut usize) -> Result<(), Error> {
        let Some((pool, limit)) = self.pool() else { return Ok(()) };
        let size = serde_json::to_vec(self).map_or(limit, |bytes| bytes.len()).max(LEAST_BYTES);
        if cx.lookup::<usize>(&pool)?.iter().sum::<usize>() + *added + size > limit {
            return Err(Error::Invalid(format!("the records of this namespace would pass {} MiB", limit >> 20)));
        }
        *added += size;
        Ok(())
    }

    pub(super) fn time(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + std::time::Duration::from_millis(self.time)
    }

    /// `stored` is the trigger as it now is, for a request that did not keep its object.
    pub(super) fn occasion(&self, request: &RecordedRequest, stored: Option<&Value>) -> Occasion {
        let RecordedRequest { operation, subresource, user, groups, extra, object, old_object, .. } = request.clone();
        let review = Review {
            subject: Subject { user, groups },
            operation,
            subresource,
            object: object.or_else(|| stored.map(Value::to_string)),
            old_object,
            ..Review::create(self.trigger.reference(), &Value::Null)
        };
        Occasion { review: review.with_extras(&extra), extra, time: self.time() }
    }
}

impl Seen {
    pub(super) fn new(rule: &Rule, fingerprint: &str, is_skipped: bool) -> Self {
        Self {
            fingerprint: fingerprint.into(),
            revision: rule.revision.clone(),
            selection: rule.selection.clone(),
            is_skipped,
        }
    }
}
