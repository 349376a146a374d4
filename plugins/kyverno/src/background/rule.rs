//! A rule that generates objects or mutates existing ones, whichever kind of policy it is in.

use reeve_sdk::{Admits, Context, Fault, Field, Kind, ObjectRef, PolicyAction, ReadError, ValueExt};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    events::{Events, Traits},
    records,
    trigger::{Named, TriggerKind, digest},
};
use crate::{
    cel::{CelPolicy, PolicyType},
    compiled::Compiled,
    context::Need,
    error::{UNSUPPORTED, unsupported},
    index::{self, Filed, Origin},
    matching::has_wildcard,
    policy::{self, Action, Policy},
};

/// The fields of a rule, or of a CEL policy, that choose its triggers.
const SELECTING: [&str; 3] = ["match", "exclude", "matchConstraints"];
const REQUEST_VALUES: [&str; 5] =
    ["userInfo", "serviceAccountName", "request.roles", "request.clusterRoles", "oldObject"];
const CLOCKS: [&str; 3] = ["time_now", "time_since", "time.now"];

/// The version of a policy that is in force.
pub(super) struct InForce {
    filed: Filed,
    compiled: Compiled,
}

pub(super) struct Rule<'a> {
    pub origin: &'a Origin,
    /// Empty for a CEL policy.
    pub name: &'a str,
    /// See [`records::rule_id`].
    pub id: String,
    /// Stands for all that the rule says.
    pub revision: String,
    /// Stands for which triggers it takes. When that changes, all that are there count as existing ones.
    pub selection: String,
    pub mode: Mode,
    pub existing: Existing,
    pub events: Events,
    pub triggers: Vec<Named>,
    /// Each kind that it generates or mutates, and whether it needs their secret values.
    pub writes: Vec<(Named, bool)>,
    pub fault: Option<Fault>,
    pub on_failure: PolicyAction,
    pub skips_own_writes: bool,
    pub uses_clock: bool,
    pub uses_random: bool,
    pub uses_old_object: bool,
    /// It reads who asked, or the old object.
    pub uses_request_values: bool,
    pub reads_secret_values: bool,
    /// Its conditions depend on nothing but the trigger.
    pub is_pure: bool,
    /// It chooses its triggers by something that an update can change.
    pub selects_by_labels: bool,
    ignored_namespaces: &'a [String],
    pub body: Body<'a>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Mode {
    Synchronize { keeps: Keeps, shares_fields: bool },
    Generate,
    Mutate,
}

/// Which of a rule's objects stay when the rule goes.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Keeps {
    Nothing,
    Clones,
    All,
}

/// What a rule does about the triggers that were there before it.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub(super) enum Existing {
    Ignored,
    Included,
    /// Each would have it do the same, so one stands for all.
    One,
    /// New ones are mutated in admission.
    Only,
}

#[derive(Clone, Copy)]
pub(super) enum Body<'a> {
    Classic(&'a Policy, &'a policy::Rule),
    Cel(&'a CelPolicy),
}

impl InForce {
    pub(super) fn find(cx: &Context, origin: &Origin) -> Result<Option<Self>, ReadError> {
        Ok(index::find(cx, origin)?.map(|filed| Self { compiled: Compiled::new(&filed), filed }))
    }

    pub(super) fn origin(&self) -> &Origin {
        &self.filed.origin
    }

    pub(super) fn rules(&self) -> Vec<Rule<'_>> {
        Rule::all(&self.filed, &self.compiled)
    }

    pub(super) fn rule(&self, name: &str) -> Option<Rule<'_>> {
        self.rules().into_iter().find(|rule| rule.name == name)
    }

    /// If not, a rule that seems to have gone may only be misspelt.
    pub(super) fn is_understood(&self) -> bool {
        let is_whole = match &self.compiled {
            Compiled::Rules(policy) => {
                policy.written.iter().all(|(name, _)| policy.rules.iter().any(|it| it.name == *name))
            }
            Compiled::Cel(_) => true,
        };
        is_whole && self.compiled.faults().iter().all(|fault| fault.reason == UNSUPPORTED)
    }
}

impl<'a> Rule<'a> {
    pub(super) fn all(filed: &'a Filed, compiled: &'a Compiled) -> Vec<Self> {
        let mut rules = match compiled {
            Compiled::Rules(policy) => {
                let rules = policy.rules.iter().filter(|rule| !rule.of_type.is_in_admission());
                rules.map(|rule| Self::classic(filed, policy, rule)).collect()
            }
            Compiled::Cel(policy) if compiled.is_background() => vec![Self::cel(filed, policy)],
            Compiled::Cel(_) => Vec::new(),
        };
        // Two rules of one name are a fault of the policy.
        let mut names = std::collections::BTreeSet::new();
        rules.retain(|rule: &Self| names.insert(rule.name));
        rules
    }

    fn classic(filed: &'a Filed, policy: &'a Policy, rule: &'a policy::Rule) -> Self {
        let written = filed.manifest.at("spec.rules").items().find(|written| written["name"] == rule.name);
        let written = written.unwrap_or(&Value::Null);
        let mut own = Self::new(filed, &rule.name, written, Body::Classic(policy, rule));
        let (selection, body) = texts(written);
        own.triggers = rule.matcher.kinds().map(|it| Named { pattern: it.clone(), is_plural: false }).collect();
        own.fault = policy.fault.as_ref().or(rule.fault()).cloned();
        own.on_failure = if policy.ignores_failure { PolicyAction::Audit } else { PolicyAction::Deny };
        own.skips_own_writes = written["skipBackgroundRequests"] != false;
        own.reads_secret_values = rule.reads_secret_values;
        own.is_pure &= rule.needs().is_empty();
        let mut may_loop = false;
        match &rule.action {
            Ok(Action::Generate(generation)) => {
                let keeps = if generation.orphans_downstream { Keeps::All } else { Keeps::Clones };
                let synchronize = Mode::Synchronize { keeps, shares_fields: generation.shares_fields };
                own.mode = if generation.synchronizes { synchronize } else { Mode::Generate };
                own.existing = if generation.is_for_existing { Existing::Included } else { Existing::Ignored };
                own.writes = generation.kinds().map(|(kind, is_cloned)| (Named::kind(kind), is_cloned)).collect();
            }
            Ok(Action::MutateExisting(targets)) => {
                own.mode = Mode::Mutate;
                own.existing = match targets.is_for_existing {
                    false => Existing::Ignored,
                    true if ["request", "images", "\"context\""].iter().any(|it| body.contains(it)) => {
                        Existing::Included
                    }
                    true => Existing::One,
                };
                let names_values = ["\"data\"", ".data", "/data", "(data)"].iter().any(|it| body.contains(it));
                own.writes = targets.kinds().map(|kind| (Named::kind(kind), names_values)).collect();
                let is_trigger = |kind: &Kind| rule.matcher.kinds().any(|it| it.names(&kind.group, &kind.name));
                let varies = |key: &str| written["mutate"][key].to_string().contains("{{");
                let may_vary = body.contains("patchesJson6902") || varies("patchStrategicMerge") || varies("foreach");
                may_loop = may_vary && targets.kinds().any(is_trigger);
            }
            _ => {}
        }
        own.finish(Traits {
            operations: rule.matcher.operations(),
            selection: &selection,
            body: &body,
            needs_user: rule.needs_user || policy.conditions_need_user,
            may_loop,
            is_in_admission: policy.is_in_admission,
            is_for_existing: false,
        })
    }

    fn cel(filed: &'a Filed, policy: &'a CelPolicy) -> Self {
        let spec = &filed.manifest["spec"];
        let mut own = Self::new(filed, "", spec, Body::Cel(policy));
        let (selection, body) = texts(spec);
        let named = |rules: Vec<Admits>| {
            let each = |rule: &Admits| {
                Vec::from_iter(
                    rule.resources.iter().map(|resource| Named::plural(&rule.group, &rule.version, resource)),
                )
            };
            Vec::from_iter(rules.iter().flat_map(each))
        };
        let written = policy.writes().into_iter().map(|need| match need {
            Need::Kind(kind) => Named::kind(&kind),
            Need::Resource { group, plural } => Named::plural(&group, "*", &plural),
        });
        own.triggers = named(policy.triggers());
        own.writes = written.chain(named(policy.targets())).map(|named| (named, false)).collect();
        own.fault = policy.fault().cloned();
        own.on_failure = if policy.ignores_failure() { PolicyAction::Audit } else { PolicyAction::Deny };
        own.reads_secret_values = policy.reveals_secrets();
        own.is_pure &= policy.is_self_contained();
        let (mut is_in_admission, mut may_loop) = (policy.is_in_admission(), false);
        if policy.of_type == PolicyType::Generating {
            let settings = policy.generation();
            let keeps = if settings.orphan_downstream { Keeps::All } else { Keeps::Nothing };
            let synchronize = Mode::Synchronize { keeps, shares_fields: false };
            own.mode = if settings.synchronize { synchronize } else { Mode::Generate };
            own.existing = if settings.generate_existing { Existing::Included } else { Existing::Ignored };
        } else {
            let is_also_mutated = is_in_admission && !policy.has_own_targets();
            own.mode = Mode::Mutate;
            own.existing = if is_also_mutated { Existing::Only } else { Existing::Included };
            own.writes.iter_mut().for_each(|(_, reveals)| *reveals = body.contains(".data") || body.contains(".?data"));
            is_in_admission &= !is_also_mutated;
            // It acts only when it is edited, so no write can set it off.
            own.skips_own_writes = !is_also_mutated;
            let is_trigger = |target: &Named| own.triggers.iter().any(|it| it.pattern.kind == target.pattern.kind);
            may_loop = own.writes.iter().any(|(target, _)| !target.is_plural || is_trigger(target));
        }
        let rules = policy.triggers();
        let mut operations = Vec::from_iter(rules.iter().flat_map(|rule| &rule.operations).map(String::as_str));
        // An object that is its own target is mutated for being there, whatever operations the policy names.
        operations.extend((own.mode == Mode::Mutate && !policy.has_own_targets()).then_some("CREATE"));
        own.finish(Traits {
            operations: &operations,
            selection: &selection,
            body: &body,
            needs_user: policy.uses_user(),
            may_loop,
            is_in_admission,
            is_for_existing: false,
        })
    }

    fn new(filed: &'a Filed, name: &'a str, written: &Value, body: Body<'a>) -> Self {
        let text = written.to_string();
        let uses_clock = CLOCKS.iter().any(|clock| text.contains(clock));
        let conditions = (&written["preconditions"], &written["matchConditions"]);
        Self {
            origin: &filed.origin,
            name,
            id: records::rule_id(&filed.origin, name),
            revision: digest(written),
            selection: digest(&(SELECTING.map(|field| &written[field]), conditions)),
            mode: Mode::Generate,
            existing: Existing::Ignored,
            events: Events::default(),
            triggers: Vec::new(),
            writes: Vec::new(),
            fault: None,
            on_failure: PolicyAction::Deny,
            skips_own_writes: true,
            uses_clock,
            uses_random: text.contains("random("),
            uses_old_object: text.contains("oldObject"),
            uses_request_values: REQUEST_VALUES.iter().any(|name| text.contains(name)),
            reads_secret_values: false,
            is_pure: !uses_clock,
            selects_by_labels: SELECTING
                .iter()
                .map(|field| written[field].to_string())
                .any(|text| ["selector", "Selector", "annotations"].iter().any(|word| text.contains(word))),
            ignored_namespaces: &[],
            body,
        }
    }

    fn finish(mut self, traits: Traits) -> Self {
        self.events = Events::new(Traits { is_for_existing: self.existing != Existing::Ignored, ..traits });
        let mut kinds = self.triggers.iter().chain(self.writes.iter().map(|(named, _)| named));
        let is_old_recorded = self.uses_old_object || self.events.operations.contains(&"DELETE");
        let feature = if kinds.any(|named| has_wildcard(&named.pattern.kind)) {
            Some("a wildcard among the kinds of triggers or targets")
        } else {
            (self.reads_secret_values && is_old_recorded)
                .then_some("reading the values of a Secret as it was before a request")
        };
        let field = Field::new(if self.name.is_empty() { "spec" } else { self.name }, &Value::Null);
        self.fault = self.fault.take().or(feature.map(|feature| unsupported(&field, feature)));
        let Events { sees_creation, sees_updates, .. } = self.events;
        let manner = (self.is_synchronized(), self.existing, sees_creation, sees_updates);
        self.revision = digest(&(&self.revision, self.mode, manner));
        let is_for_one_revision = matches!(self.existing, Existing::One | Existing::Only);
        self.selection = digest(&(&self.selection, manner, is_for_one_revision.then_some(&self.revision)));
        self
    }

    /// A namespaced policy means its namespace, whichever that is.
    pub(super) fn ignoring(self, namespaces: &'a [String]) -> Self {
        let is_confined = self.origin.confinement().is_some();
        Self { ignored_namespaces: if is_confined { &[] } else { namespaces }, ..self }
    }

    pub(super) fn ignores(&self, trigger: &ObjectRef) -> bool {
        self.ignored_namespaces.contains(if trigger.kind == Kind::NAMESPACE {
            &trigger.name
        } else {
            &trigger.namespace
        })
    }

    /// Whether it must hear of this request for a generated object, whose unit passes over what is stored.
    pub(super) fn hears_on_generated(&self, operation: &str) -> bool {
        let is_event = match self.events.takes_requests {
            true => matches!(operation, "CREATE" | "UPDATE") && self.events.operations.contains(&operation),
            false => self.fault.is_none() && self.events.is_seen(operation),
        };
        self.skips_own_writes && is_event
    }

    pub(super) fn is_synchronized(&self) -> bool {
        matches!(self.mode, Mode::Synchronize { .. })
    }

    /// The kinds of its stored triggers.
    pub(super) fn trigger_kinds(&self, cx: &Context) -> Result<Vec<TriggerKind>, ReadError> {
        let mut kinds = Vec::<TriggerKind>::new();
        for named in self.triggers.iter().filter(|named| matches!(&*named.pattern.subresource, "" | "*")) {
            let version = Some(named.pattern.version.clone()).filter(|version| !has_wildcard(version));
            for resource in named.resolve(cx)? {
                let is_in_reach = resource.is_namespaced || self.origin.confinement().is_none();
                if is_in_reach && kinds.iter().all(|known| known.resource != resource) {
                    kinds.push(TriggerKind { resource, version: version.clone() });
                }
            }
        }
        Ok(kinds)
    }

    /// Those that it generates or mutates, and that the cluster has.
    pub(super) fn written_kinds(&self, cx: &Context) -> Result<Vec<Kind>, ReadError> {
        let mut kinds = Vec::new();
        for (named, _) in &self.writes {
            let in_reach =
                named.resolve(cx)?.into_iter().filter(|it| it.is_namespaced || self.origin.confinement().is_none());
            kinds.extend(in_reach.map(|resource| resource.kind()));
        }
        kinds.sort();
        kinds.dedup();
        Ok(kinds)
    }
}

/// What chooses a rule's triggers, and all the rest, as JSON.
fn texts(written: &Value) -> (String, String) {
    let rest = written.entries().filter(|(field, _)| !SELECTING.contains(&field.as_str()) && *field != "name");
    let rest = Map::from_iter(rest.map(|(field, value)| (field.clone(), value.clone())));
    (format!("{}{}", written["match"], written["matchConstraints"]), Value::Object(rest).to_string())
}
