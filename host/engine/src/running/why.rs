//! Finds an object by a name as loose as kubectl takes, and asks each plugin what it has to do with it.

use std::collections::BTreeSet;

use reeve_contract::{Description, KUBERNETES, Kind, ObjectRef};
use reeve_core::{Controller, Explanation, Reference, Relation, Resource};
use reeve_sources::{ResourceType, Resources};
use serde::{Deserialize, Serialize};

use crate::{Engine, ObjectQuery, OperationError};

const EXAMPLES: usize = 6;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WhyReport {
    pub object: Reference,
    /// Of an object that is there and that no running plugin owns.
    pub whose: Option<String>,
    pub findings: Vec<PluginFinding>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PluginFinding {
    pub plugin: String,
    pub version: String,
    pub digest: String,
    #[serde(flatten)]
    pub explanation: Explanation,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OwnedObject {
    pub plugin: String,
    pub object: Reference,
}

impl Engine {
    /// A few objects of each plugin, as examples of what to ask about.
    pub async fn owned(&self) -> Result<Vec<OwnedObject>, OperationError> {
        self.check_leads()?;
        let mut all = Vec::new();
        for (plugin, serving) in self.supervisor.running().into_iter().filter(|(_, serving)| !serving.is_shadow()) {
            let objects = serving.handle.ask(|controller| controller.owned(EXAMPLES)).await.unwrap_or_default();
            all.extend(objects.into_iter().map(|object| OwnedObject { plugin: plugin.clone(), object }));
        }
        Ok(all)
    }

    pub async fn why(&self, query: &ObjectQuery) -> Result<WhyReport, OperationError> {
        self.check_leads()?;
        let kind = self.kind_named(query).await?;
        let account = self.report_on(kind.at(query.namespace.as_deref().unwrap_or_default(), &query.name)).await;
        // Whether the kind has namespaces is known only from its objects.
        if account.is_blank() {
            let other =
                self.report_on(kind.at(if query.namespace.is_some() { "" } else { "default" }, &query.name)).await;
            if !other.is_blank() {
                return Ok(other);
            }
        }
        Ok(account)
    }

    async fn kind_named(&self, query: &ObjectQuery) -> Result<Kind, OperationError> {
        let ObjectQuery { source, kind: name, .. } = query;
        let running = self.supervisor.running();
        let descriptions = || running.values().map(|serving| &*serving.description);
        let mut known: BTreeSet<_> = descriptions().flat_map(|it| &it.objects).map(|access| access.kind()).collect();
        // Stored policies add kinds to those of the description.
        for serving in running.values() {
            let in_use = |it: &mut Controller| Vec::from_iter(it.rights().each().map(|(kind, ..)| kind.clone()));
            known.extend(serving.handle.ask(in_use).await.unwrap_or_default());
        }
        // A policy may refuse a kind that no plugin watches.
        let is_judged = |found: &&ResourceType| {
            let resource =
                Resource { group: found.group.clone(), version: found.version.clone(), plural: found.plural.clone() };
            self.decisions().chain().judges_kind(&found.to_kind(), &resource)
        };
        known.extend(Resources::built_in().named(name).filter(is_judged).map(ResourceType::to_kind));
        let fits = |kind: &&Kind| {
            source.as_ref().is_none_or(|source| *source == kind.source)
                && query.names_kind_or(kind, |name| is_declared(kind, name, descriptions()))
        };
        let found: Vec<_> = known.iter().filter(fits).collect();
        let list = |kinds: &mut dyn Iterator<Item = &Kind>| kinds.map(Kind::to_string).collect::<Vec<_>>().join(", ");
        let usual: Vec<_> =
            found.iter().copied().filter(|kind| kind.source == KUBERNETES || kind.source == "etcd").collect();
        match (&found[..], &usual[..]) {
            ([only], _) | (_, [only]) => Ok((*only).clone()),
            ([], _) if known.is_empty() => Err(OperationError::Unknown("no running plugin uses any kind".into())),
            ([], _) => Err(OperationError::Unknown(format!(
                "no running plugin uses a kind {name:?}; they use {}",
                list(&mut known.iter())
            ))),
            _ => Err(OperationError::Unknown(format!(
                "{name:?} may be {}; add its group, or give --source",
                list(&mut found.into_iter())
            ))),
        }
    }

    async fn report_on(&self, target: ObjectRef) -> WhyReport {
        let mut account = WhyReport { object: (&target).into(), whose: None, findings: Vec::new() };
        for (plugin, serving) in self.supervisor.running().into_iter().filter(|(_, serving)| !serving.is_shadow()) {
            let target = target.clone();
            let ask = move |controller: &mut Controller| (controller.explain(&target), controller.whose(&target));
            let (explanations, whose) = serving.handle.ask(ask).await.unwrap_or_default();
            let (version, digest) = (&serving.description.version, &serving.digest);
            let finding = |explanation| PluginFinding {
                plugin: plugin.clone(),
                version: version.clone(),
                digest: digest.clone(),
                explanation,
            };
            account.findings.extend(explanations.into_iter().map(finding));
            account.whose = account.whose.or(whose);
        }
        account.findings.sort_by_key(|finding| finding.explanation.relation);
        account
            .whose
            .take_if(|_| account.findings.iter().any(|finding| finding.explanation.relation == Relation::Owns));
        account
    }
}

impl WhyReport {
    fn is_blank(&self) -> bool {
        self.whose.is_none() && self.findings.is_empty()
    }
}

/// Whether a plugin's CRD gives the kind this plural or short name.
fn is_declared<'a>(kind: &Kind, name: &str, descriptions: impl Iterator<Item = &'a Description>) -> bool {
    let mut specs = descriptions.flat_map(|description| &description.crds).map(|crd| &crd["spec"]);
    let spec = specs.find(|spec| spec["group"] == *kind.group && spec["names"]["kind"] == *kind.name);
    spec.map(|spec| &spec["names"]).is_some_and(|names| {
        names["plural"] == name || names["shortNames"].as_array().into_iter().flatten().any(|short| short == name)
    })
}
