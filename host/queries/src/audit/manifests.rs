//! Judges each manifest as the cluster would judge a request to create it.

use reeve_contract::{ObjectRef, Subject};
use reeve_core::Object;
use reeve_engine::{Asked, Judged, JudgedAs, audit::resource_of};
use reeve_sources::ResourceType;

use super::{
    AuditedObject, Judges, Report, Verdict,
    replacing::{self, Calls},
    versions::OtherVersions,
};
use crate::{Error, Target, spelling, target::ManifestObject};

pub(super) async fn check(
    target: &Target,
    namespace: Option<&str>,
    judges: &Judges,
    subject: &Subject,
    report: &mut Report,
) -> Result<(), Error> {
    let is_chosen = |object: &ObjectRef| namespace.is_none_or(|only| ["", only].contains(&&*object.namespace));
    let (mut objects, mut calls) = (Vec::new(), Calls::new());
    for manifest in &target.manifests {
        let placed = namespace.and_then(|namespace| placed_in(namespace, manifest, target));
        let manifest = placed.as_ref().unwrap_or(manifest);
        let mut audited = AuditedObject::new(manifest.target.clone(), Some(manifest.location.clone()));
        if is_chosen(&manifest.target) {
            for Asked { plugin, reads, .. } in judge(manifest, target, judges, subject, &mut audited).await? {
                calls.entry(plugin).or_default().insert(reads);
            }
        }
        objects.push(audited);
    }
    // The policies read the manifests of other namespaces too.
    for (manifest, mut audited) in target.manifests.iter().zip(objects) {
        if let Some(change) = replacing::check(manifest, target.cluster.as_deref(), &judges.plugins, &calls).await {
            audited.remark("policy-input", Verdict::Warn, &change);
        }
        if is_chosen(&manifest.target) || !audited.violations.is_empty() {
            report.objects.push(audited);
        } else {
            report.left_out += 1;
        }
    }
    Ok(())
}

/// Nothing says whether a custom kind with no CRD is in a namespace. Most are, unless their names say otherwise.
fn placed_in(namespace: &str, manifest: &ManifestObject, target: &Target) -> Option<ManifestObject> {
    let ManifestObject { location, target: ObjectRef { kind, name, .. }, resource, object } = manifest;
    if resource.namespaced || target.resources.find(kind).is_some() || kind.name.starts_with("Cluster") {
        return None;
    }
    let mut body = object.value();
    body["metadata"]["namespace"] = namespace.into();
    let (location, resource) = (location.clone(), ResourceType { namespaced: true, ..resource.clone() });
    Some(ManifestObject { location, target: kind.at(namespace, name), resource, object: Object::new(body).ok()? })
}

async fn judge(
    manifest: &ManifestObject,
    target: &Target,
    Judges { chain, rules, plugins }: &Judges,
    subject: &Subject,
    audited: &mut AuditedObject,
) -> Result<Vec<Asked>, Error> {
    let found = spelling::with_named_plural(&manifest.resource, &target.resources, rules);
    let mut judgement = chain.judge(&Judged {
        target: &manifest.target,
        resource: &resource_of(&found),
        object: manifest.object.body(),
        origin: JudgedAs::Manifest(subject),
        only: None,
    })?;
    judgement.findings.iter().for_each(|finding| audited.add(finding.clone()));
    if let Some(misspelling) = spelling::check(&found, &target.resources, rules) {
        let verdict = if misspelling.is_certain { Verdict::Failed } else { Verdict::Warn };
        audited.remark("unknown-kind", verdict, &misspelling.to_string());
    }
    let versions = OtherVersions { chain, sources: &target.sources, subject, manifest, found: &found };
    for plugin in plugins {
        judgement.asked.extend(versions.judge(plugin, &judgement.findings, audited).await?);
    }
    Ok(judgement.asked)
}
