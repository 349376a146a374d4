//! Judges a manifest whose kind a plugin's rules name only in another API version, to which a cluster would convert it.

use reeve_contract::{Admits, KUBERNETES, Kind, Subject};
use reeve_core::Resource;
use reeve_engine::{
    Admitter, Asked, Finding, FindingVerdict, Judged, JudgedAs, Judgement, Mode, PolicyChain, Sources,
    audit::resource_of,
};
use reeve_sources::ResourceType;

use super::{AuditedObject, Verdict};
use crate::{Error, target::ManifestObject};

const CHECK: &str = "other-version";

pub(super) struct OtherVersions<'a> {
    pub chain: &'a PolicyChain,
    pub sources: &'a Sources,
    pub subject: &'a Subject,
    pub manifest: &'a ManifestObject,
    pub found: &'a ResourceType,
}

impl OtherVersions<'_> {
    /// `known` has what the plugins have said of the manifest as it is written.
    pub(super) async fn judge(
        &self,
        plugin: &Admitter,
        known: &[Finding],
        audited: &mut AuditedObject,
    ) -> Result<Vec<Asked>, Error> {
        let Some(version) = version_asked_for(self.found, plugin.rules()) else { return Ok(Vec::new()) };
        let Judgement { mut findings, asked, .. } = self.judge_in(version, plugin)?;
        findings.retain(|new| {
            !known.iter().any(|it| (&it.plugin, &it.policy, &it.rule) == (&new.plugin, &new.policy, &new.rule))
        });
        if self.has_the_same_fields().await {
            findings.into_iter().for_each(|finding| audited.add(finding));
            return Ok(asked);
        }
        // The fields were not converted, so the findings tell only whether any policy is about this object.
        let reason = format!(
            "{} judges this kind in {version}, and only a cluster can convert it to that; write the manifest in \
             {version}, or give the CRD of a custom kind with -f",
            plugin.name
        );
        if findings.iter().any(|it| it.refused_by_server || it.verdict != FindingVerdict::Exempt) {
            let row = audited.gap(CHECK, plugin.mode == Mode::Enforce, &reason);
            audited.violations.push(row);
        } else {
            audited.remark(CHECK, Verdict::Warn, &reason);
        }
        Ok(asked)
    }

    fn judge_in(&self, version: &str, plugin: &Admitter) -> Result<Judgement, Error> {
        let Self { chain, subject, manifest, found, .. } = self;
        let mut object = manifest.object.value();
        object["apiVersion"] = format!("{}/{version}", found.group).trim_start_matches('/').into();
        Ok(chain.judge(&Judged {
            target: &manifest.target,
            resource: &Resource { version: version.into(), ..resource_of(found) },
            object: &object.to_string(),
            origin: JudgedAs::Converted(subject, &found.version),
            only: Some(&plugin.name),
        })?)
    }

    /// The API server converts a custom resource by changing its `apiVersion`, unless its CRD names a webhook.
    async fn has_the_same_fields(&self) -> bool {
        let name = format!("{}.{}", self.found.plural, self.found.group);
        for (source_name, source) in [KUBERNETES, "files"].into_iter().filter_map(|it| self.sources.get_key_value(it)) {
            if let Ok(Some(crd)) = source.get(&Kind::CRD.in_source(source_name.clone()).named(&name), None).await {
                return crd.value()["spec"]["conversion"]["strategy"] != "Webhook";
            }
        }
        false
    }
}

/// A version in which rules name this resource, if none names it in its own. A rule on `*` may be another policy's, so
/// it doesn't count.
fn version_asked_for<'a>(found: &ResourceType, rules: impl Iterator<Item = &'a Admits>) -> Option<&'a str> {
    let names_it = |rule: &&Admits| {
        let in_its_version = Resource { version: rule.version.clone(), ..resource_of(found) };
        rule.resources.contains(&found.plural) && in_its_version.is_named_by(rule, "CREATE", "")
    };
    let versions = Vec::from_iter(rules.filter(names_it).map(|rule| &*rule.version));
    versions.first().copied().filter(|_| !versions.contains(&"*") && !versions.contains(&&*found.version))
}
