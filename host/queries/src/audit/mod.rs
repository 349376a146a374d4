//! Runs the admission plugins over manifests, or over the objects that a cluster holds.

mod cluster_view;
mod manifests;
mod replacing;
mod report;
mod stored;
mod versions;

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use reeve_contract::{Admits, KUBERNETES, Kind};
use reeve_engine::{Admitter, Mode, OfflineEngine, PolicyChain, Sources};
use reeve_sources::StaticSource;

use self::cluster_view::ClusterView;
pub use self::report::{AuditedObject, Report, Verdict, Violation};
use crate::{Error, ManifestUse, Target, access::impersonated};

/// What is audited: manifests, a cluster, or manifests that are about to be applied to a cluster.
pub struct Audit {
    target: Target,
    view: Option<Arc<ClusterView>>,
    namespace: Option<String>,
}

pub struct Options {
    /// Who creates the manifests.
    pub user: String,
    pub groups: Vec<String>,
    /// The API server doesn't ask Reeve about these, so Reeve refuses nothing in them.
    pub exempt_namespaces: BTreeSet<String>,
    /// The kinds and the policies that may go unchecked.
    pub allow_unchecked: Vec<String>,
}

/// The plugins, as one audit asks them.
struct Judges {
    chain: Arc<PolicyChain>,
    plugins: Vec<Admitter>,
    rules: Vec<Admits>,
}

impl Audit {
    /// The target must have a cluster unless there are `files`. Given a namespace, objects of others are left out.
    pub async fn open(mut target: Target, files: &[PathBuf], namespace: Option<String>) -> Result<Self, Error> {
        target.discover().await?;
        let objects = match files {
            [] => Default::default(),
            files => target.read(files, namespace.as_deref().unwrap_or("default"), ManifestUse::AsRequests)?,
        };
        let Some(cluster) = target.cluster.clone() else {
            target.sources.extend(StaticSource::in_place_of_a_cluster(objects));
            return Ok(Self { target, view: None, namespace });
        };
        let view = Arc::new(ClusterView::new(cluster, objects, namespace.as_deref(), &target.resources));
        target.sources.insert(KUBERNETES.into(), view.clone());
        Ok(Self { target, view: Some(view), namespace })
    }

    /// What the plugins are to read.
    pub fn sources(&self) -> Sources {
        self.target.sources.clone()
    }

    pub async fn run(&self, engine: &OfflineEngine, options: &Options) -> Result<Report, Error> {
        let (plugins, idle): (Vec<_>, Vec<_>) =
            engine.admitters().into_iter().partition(|plugin| plugin.rules().next().is_some());
        let unlisted = self.view.as_ref().map(|view| view.unlisted()).unwrap_or_default();
        if plugins.is_empty() {
            let kinds = Vec::from_iter(unlisted.iter().map(Kind::qualified)).join(", ");
            return Err(if unlisted.is_empty() { Error::NoPolicies } else { Error::UnlistedPolicies(kinds) });
        }
        let mut report = Report {
            plugins: plugins.iter().map(|plugin| (plugin.name.clone(), plugin.mode)).collect(),
            problems: idle.iter().map(|plugin| format!("{} has no policy in force", plugin.name)).collect(),
            ..Report::default()
        };
        let rules = plugins.iter().flat_map(Admitter::rules).cloned().collect();
        let judges = Judges { chain: engine.decisions().chain(), plugins, rules };
        match &self.target.cluster {
            Some(cluster) if self.target.manifests.is_empty() => {
                stored::check(cluster, &self.target, self.namespace.as_deref(), &judges, &mut report).await?;
            }
            _ => {
                let subject = impersonated(options.user.clone(), options.groups.clone());
                manifests::check(&self.target, self.namespace.as_deref(), &judges, &subject, &mut report).await?;
            }
        }
        report.lift_in(|namespace| options.exempt_namespaces.contains(namespace));
        for (mode, problems) in engine.policy_problems_by_mode() {
            problems.into_iter().for_each(|(policy, problem)| report.add_broken_policy(policy, mode, &problem));
        }
        for (kind, problem) in engine.misspelt_kinds() {
            report.add_broken_policy(kind.named(""), Mode::Enforce, &problem);
        }
        for kind in &unlisted {
            report.add_unlisted_kind(kind, "", "the plugins ran without its objects");
        }
        report.allow_unchecked(&options.allow_unchecked);
        report.problems.extend(self.view.iter().flat_map(|view| view.partial_lists()));
        Ok(report)
    }
}
