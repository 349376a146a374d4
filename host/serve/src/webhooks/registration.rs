//! Keeps Reeve's admission webhook configurations in step with the loaded plugins.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use futures::StreamExt;
use reeve_contract::{Admits, Code, Detail, KUBERNETES, Kind, ObjectRef};
use reeve_core::{Collection, Event, Failure, Guard, Name, Object, Operation, SyncState, Table, Write};
use reeve_engine::{Engine, Interest, Phase};
use reeve_sources::Source;
use serde_json::{Value, json};
use tracing::{info, warn};

use crate::tls::Tls;

const GROUP: &str = "admissionregistration.k8s.io";
/// Says which installation keeps a configuration. One without it is someone else's, and is left alone.
const INSTALLATION_LABEL: &str = "reeve.dev/installation";
/// For a new authority, and for a write that failed.
const RECHECK_INTERVAL: Duration = Duration::from_secs(2);
/// Two writers that disagree, such as replicas with different authorities, must not flood the API server.
const PAUSE_AFTER_WRITE: Duration = Duration::from_millis(250);
/// Far above what the plugins may take.
const TIMEOUT_SECONDS: u32 = 10;
const SHADOW: &str = "shadow";
/// The least that the API server takes. The reply waits for no plugin.
const SHADOW_TIMEOUT_SECONDS: u32 = 1;

/// How the API server reaches this listener.
#[derive(Clone, Debug)]
pub enum Address {
    /// With no path and no final slash.
    Url(String),
    Service {
        namespace: String,
        name: String,
        port: u16,
    },
}

pub struct Registration {
    pub installation: String,
    pub address: Address,
    /// Writes in these never come to Reeve, so that it can't keep itself or the cluster from starting.
    pub exempt_namespaces: Vec<String>,
    /// A ClusterRole, with which the configurations are deleted.
    pub owner: Option<String>,
    pub tls: Arc<Tls>,
    pub cluster: Arc<dyn Source>,
    pub engine: Arc<Engine>,
}

impl Registration {
    /// Never ends. The configurations outlive the process, so that policies hold while it is down.
    pub async fn keep(self) {
        tokio::join!(self.keep_phase(Phase::Validate), self.keep_phase(Phase::Mutate));
    }

    async fn keep_phase(&self, phase: Phase) {
        let kind = Kind::kubernetes(
            GROUP,
            if phase == Phase::Mutate { "MutatingWebhookConfiguration" } else { "ValidatingWebhookConfiguration" },
        );
        let target = kind.named(&self.installation);
        let mut events = self.cluster.clone().watch(Collection {
            kind,
            version: Some("v1".into()),
            prefix: String::new(),
            detail: Detail::Whole,
        });
        let (mut changes, mut table) = (self.engine.decisions().changes(), Table::default());
        let (mut reported, mut written, mut lead) = (None, None, self.engine.leadership().changes());
        loop {
            tokio::select! {
                Some(event) = events.next() => table.apply(event),
                Ok(()) = changes.changed() => {}
                Ok(()) = lead.changed() => {}
                () = tokio::time::sleep(RECHECK_INTERVAL) => {}
            }
            // While a plugin is still loading, its rules must stay as they were.
            let Ok(interest) = self.engine.decisions().interest(KUBERNETES, phase) else { continue };
            let fault = match table.sync() {
                _ if !self.engine.leadership().leads() => None,
                SyncState::Synced => {
                    let wanted = self.webhooks(phase, &interest);
                    self.converge(&target, &mut table, wanted, &mut written).await.err().map(|failure| failure.message)
                }
                SyncState::Unavailable(why) => Some(why.clone()),
                SyncState::Starting | SyncState::Absent => None,
            };
            if let Some(fault) = fault.as_ref().filter(|_| fault != reported) {
                warn!("can't keep {target} in step with the plugins: {fault}");
            }
            reported = fault;
        }
    }

    /// `written` is the revision that the last write left, and what it wrote. A server that stores
    /// something else, such as a newer default, must not make it write again and again.
    async fn converge(
        &self,
        target: &ObjectRef,
        table: &mut Table,
        wanted: Option<Value>,
        written: &mut Option<(u64, Value)>,
    ) -> Result<(), Failure> {
        let name = Name::of(target);
        let live = table.get(&name);
        let meta = live.map(Object::meta);
        let is_ours = meta.as_ref().is_none_or(|meta| meta.labels.get(INSTALLATION_LABEL) == Some(&self.installation));
        let operation = match (live, &wanted) {
            (_, Some(_)) if !is_ours => {
                let why = format!("it lacks the label {INSTALLATION_LABEL}={}", self.installation);
                return Err(Failure::new(Code::Foreign, why));
            }
            (Some(live), Some(wanted))
                if live.value()["webhooks"] == *wanted || *written == Some((live.revision(), wanted.clone())) =>
            {
                // Apart from the webhooks, so that an owner that is missing holds up no change of policy.
                let Some(owners) = self.changed_owners(&live.value()).await? else { return Ok(()) };
                Operation::Patch { patch: json!({"metadata": {"ownerReferences": owners}}) }
            }
            // An apply would leave what others have added, and one selector can switch every policy off.
            (Some(_), Some(wanted)) => Operation::Patch { patch: json!({"webhooks": wanted}) },
            (None, Some(wanted)) => {
                let labels = json!({INSTALLATION_LABEL: self.installation});
                let metadata = json!({"labels": labels, "ownerReferences": self.changed_owners(&Value::Null).await?});
                Operation::Create { body: json!({"metadata": metadata, "webhooks": wanted}) }
            }
            (Some(_), None) if is_ours => Operation::Delete,
            (_, None) => return Ok(()),
        };
        let guard = meta.map_or(Guard::Absent, Guard::from);
        let write = Write { target: target.clone(), version: Some("v1".into()), guard, operation };
        let after = match self.engine.leadership().while_leading(self.cluster.write(&write)).await {
            Ok(after) => after,
            // The watch is about to bring what this lost to.
            Err(failure) if matches!(failure.code, Code::Stale | Code::Exists) => return Ok(()),
            Err(failure) => return Err(failure),
        };
        info!("{write}");
        *written = after.as_ref().map(Object::revision).zip(wanted);
        // The plugins may change again before the watch brings this write.
        table.apply(after.map_or(Event::Delete { name, revision: 0 }, Event::Put));
        tokio::time::sleep(PAUSE_AFTER_WRITE).await;
        Ok(())
    }

    /// None if the configuration has the owners that it should. The owner takes the place of any other ClusterRole.
    async fn changed_owners(&self, configuration: &Value) -> Result<Option<Vec<Value>>, Failure> {
        let Some(name) = &self.owner else { return Ok(None) };
        let owners = configuration["metadata"]["ownerReferences"].as_array().into_iter().flatten().cloned();
        let (roles, mut owners): (Vec<_>, Vec<_>) = owners.partition(|owner| owner["kind"] == "ClusterRole");
        if matches!(&roles[..], [role] if role["name"] == *name) {
            return Ok(None);
        }
        let role = Kind::kubernetes("rbac.authorization.k8s.io", "ClusterRole").named(name);
        let absent = || Failure::new(Code::Missing, format!("its owner, {role}, does not exist"));
        let uid = self.cluster.get(&role, Some("v1")).await?.ok_or_else(absent)?.meta().uid;
        owners.push(
            json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "name": name, "uid": uid}),
        );
        Ok(Some(owners))
    }

    /// As the API server stores them, defaults and all. None if no plugin wants this phase.
    fn webhooks(&self, phase: Phase, interest: &Interest) -> Option<Value> {
        let path = if phase == Phase::Mutate { "mutate" } else { "validate" };
        // Plugins in shadow have webhooks of their own, which refuse nothing even while Reeve is down.
        let kinds = [(path, &interest.rules, interest.fails_closed), (SHADOW, &interest.shadow_rules, false)];
        let mut webhooks = Vec::new();
        for (path, rules, fails_closed) in kinds {
            // The API server converts an object only for a webhook that has no rule for it as it was sent. So
            // beside another version's rules, a plugin's own would be passed by. A second call would repeat
            // mutations, but every plugin is asked again to validate.
            let mut by_version = BTreeMap::<_, Vec<_>>::new();
            for rule in rules {
                by_version.entry((phase == Phase::Validate).then_some(&rule.version)).or_default().push(rule);
            }
            let webhook = |(position, rules): (_, Vec<_>)| self.webhook(phase, path, position, &rules, fails_closed);
            webhooks.extend(by_version.into_values().enumerate().map(webhook));
        }
        (!webhooks.is_empty()).then(|| webhooks.into())
    }

    fn webhook(&self, phase: Phase, path: &str, position: usize, rules: &[&Admits], fails_closed: bool) -> Value {
        let mut client = match &self.address {
            Address::Url(url) => json!({"url": format!("{url}/{path}")}),
            Address::Service { namespace, name, port } => {
                json!({"service": {"namespace": namespace, "name": name, "port": port, "path": format!("/{path}")}})
            }
        };
        client["caBundle"] = STANDARD.encode(self.tls.authority()).into();
        let exempt =
            json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": self.exempt_namespaces});
        let namespaces =
            if self.exempt_namespaces.is_empty() { json!({}) } else { json!({"matchExpressions": [exempt]}) };
        let number = if position == 0 { String::new() } else { format!("-{}", position + 1) };
        let mut webhook = json!({
            "name": format!("{path}{number}.reeve.dev"),
            "clientConfig": client,
            "rules": one_for_each_resource(rules),
            "namespaceSelector": namespaces,
            "objectSelector": {},
            "failurePolicy": if fails_closed { "Fail" } else { "Ignore" },
            "matchPolicy": "Equivalent",
            "sideEffects": "None",
            "timeoutSeconds": if path == SHADOW { SHADOW_TIMEOUT_SECONDS } else { TIMEOUT_SECONDS },
            "admissionReviewVersions": ["v1"],
        });
        if phase == Phase::Mutate {
            webhook["reinvocationPolicy"] = "Never".into();
        }
        webhook
    }
}

/// The API server refuses a wildcard beside other names in one rule.
fn one_for_each_resource(rules: &[&Admits]) -> Value {
    let mut operations = BTreeMap::<_, BTreeSet<_>>::new();
    for rule in rules {
        for resource in &rule.resources {
            operations.entry((&rule.group, &rule.version, resource)).or_default().extend(&rule.operations);
        }
    }
    let rule = |((group, version, resource), operations)| {
        json!({
            "apiGroups": [group],
            "apiVersions": [version],
            "resources": [resource],
            "operations": operations,
            "scope": "*",
        })
    };
    operations.into_iter().map(rule).collect()
}
