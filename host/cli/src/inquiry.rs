//! What `can-i`, `who-can` and `audit` share: the deciding plugins, over a cluster or over files.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use reeve_contract::{KUBERNETES, Kind, ObjectRef};
use reeve_core::Object;
use reeve_engine::{Decisions, Inquiry, Sources};
use reeve_formats::{Manifest, Names};
use reeve_sandbox::Hook;
use reeve_sources::{Files, Fixed, Kubernetes, ResourceType};

use crate::{
    bundled,
    commands::Misuse,
    resources::Resources,
    settings::{ConfigFile, Settings},
    sources,
    terminal::note,
};

#[derive(clap::Args)]
#[command(next_help_heading = "Where to look")]
pub(crate) struct Where {
    /// Work offline on these manifests: a file, a folder, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", conflicts_with_all = ["kubeconfig", "context", "etcd"])]
    files: Vec<PathBuf>,
    /// The cluster [default: KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The etcd cluster; its other settings come from reeve.yaml and REEVE_ETCD_* variables
    #[arg(long, value_name = "URL")]
    etcd: Option<String>,
    /// The plugins to ask [default: plugins, or else the bundled kube-rbac or pod-security]
    #[arg(long, value_name = "DIR")]
    plugins: Option<PathBuf>,
    /// The source `files` [default: policies; offline, none]
    #[arg(long, value_name = "DIR")]
    policies: Option<PathBuf>,
    #[command(flatten)]
    file: ConfigFile,
}

/// One object of the files that were given.
pub(crate) struct Filed {
    /// `FILE:LINE`.
    pub place: String,
    pub target: ObjectRef,
    pub resource: ResourceType,
    pub object: Object,
}

pub(crate) struct Opened {
    inquiry: Inquiry,
    pub resources: Resources,
    /// None offline.
    pub cluster: Option<Arc<Kubernetes>>,
    /// Groups whose kinds could not be found out, each with the reason.
    pub unknown_groups: Vec<(String, String)>,
    pub filed: Vec<Filed>,
}

impl Opened {
    pub(crate) fn decisions(&self) -> &Decisions {
        self.inquiry.decisions()
    }
}

impl Where {
    /// Manifests that name no namespace are in `namespace`.
    pub(crate) async fn open(self, hook: Hook, namespace: &str) -> Result<Opened> {
        let Self { files, kubeconfig, context, etcd, plugins, policies, file } = self;
        for (flag, folder) in [("--plugins", &plugins), ("--policies", &policies)] {
            if let Some(folder) = folder.as_ref().filter(|folder| !folder.is_dir()) {
                bail!(Misuse(format!("there is no directory {} ({flag})", folder.display())));
            }
        }
        let (chosen_plugins, chosen_policies) = (plugins.is_some(), policies.clone());
        let settings = file.under(Settings { kubeconfig, context, etcd, plugins, policies, ..Settings::default() })?;

        let (mut sources, mut cluster, mut unknown_groups, mut filed) = (Sources::new(), None, Vec::new(), Vec::new());
        let mut resources = Resources(Vec::new());
        if files.is_empty() {
            let opened = sources::open(&settings, None, None).await?;
            (cluster, sources) = (opened.cluster(), opened.sources);
            let cluster = cluster
                .as_ref()
                .ok_or_else(|| Misuse("there is no kubeconfig; give --kubeconfig, or -f to work offline".into()))?;
            for (group, types) in cluster.resource_types().await.context("can't read the cluster")? {
                match types {
                    Ok(types) => resources.0.extend(types),
                    Err(failure) => unknown_groups.push((group, failure.message)),
                }
            }
        } else {
            // Misuse, so that a script can tell a file that can't be read from a no, or from a violation.
            let manifests =
                files.iter().map(|path| reeve_formats::manifests_at(path, Names::Generated).map_err(Misuse::of));
            let manifests = manifests.collect::<Result<Vec<_>, _>>()?.concat();
            ensure!(!manifests.is_empty(), Misuse(format!("there are no manifests in {}", files[0].display())));
            resources = Resources::offline(manifests.iter().map(|(_, manifest)| manifest));
            filed = manifests
                .into_iter()
                .map(|(file, manifest)| place(&file, manifest, &resources, namespace))
                .collect::<Result<_>>()?;
            // An audit looks at each manifest by itself, so there two versions of an object are no puzzle.
            sources.insert(KUBERNETES.into(), Arc::new(Fixed(by_name(&filed, hook == Hook::Admit)?)));
            sources
                .extend(chosen_policies.map(|directory| ("files".into(), Arc::new(Files::new(directory, None)) as _)));
        }

        let mut inquiry = Inquiry::new(settings.environment(sources, user_cache()))?;
        if chosen_plugins || settings.plugins().is_dir() {
            inquiry.load_directory(settings.plugins(), hook).await?;
        }
        if inquiry.is_empty() {
            ensure!(
                !chosen_plugins,
                Misuse(format!("no plugin in {} has the `{hook}` hook", settings.plugins().display()))
            );
            let plugin = if hook == Hook::Admit { &bundled::POD_SECURITY } else { &bundled::KUBE_RBAC };
            inquiry.load_one(plugin.name, plugin.module, plugin.sidecar, hook).await?;
        }
        inquiry.problems().await.iter().for_each(note);
        Ok(Opened { inquiry, resources, cluster, unknown_groups, filed })
    }
}

fn place(file: &str, mut manifest: Manifest, resources: &Resources, default_namespace: &str) -> Result<Filed> {
    let resource = resources.of(&manifest);
    let namespace = match manifest.namespace() {
        _ if !resource.namespaced => "",
        "" => default_namespace,
        named => named,
    };
    let target = kind(&resource).at(namespace, manifest.name());
    if let Some(metadata) = manifest.value["metadata"].as_object_mut() {
        // By its absence, a plugin knows that no server has defaulted or aggregated the object.
        metadata.retain(|field, _| field != "resourceVersion" && field != "namespace");
        metadata.extend(resource.namespaced.then(|| ("namespace".into(), target.namespace.clone().into())));
    }
    let place = format!("{file}:{}", manifest.line);
    if resources.seems_misspelt(&resource) {
        note(format!("{place}: {} is not a known kind, so plugins may pass it over", target.kind.qualified()));
    }
    Ok(Filed { object: Object::new(manifest.value).context(place.clone())?, place, target, resource })
}

pub(crate) fn kind(resource: &ResourceType) -> Kind {
    Kind { source: KUBERNETES.into(), group: resource.group.clone().into(), name: resource.kind.clone().into() }
}

fn by_name(filed: &[Filed], last_wins: bool) -> Result<BTreeMap<ObjectRef, Object>> {
    let mut objects = BTreeMap::new();
    for one in filed {
        if let Some(earlier) =
            objects.insert(&one.target, one).filter(|earlier| !last_wins && earlier.object != one.object)
        {
            bail!(Misuse(format!("{}: {} differs from the one at {}", one.place, one.target, earlier.place)));
        }
    }
    Ok(objects.into_iter().map(|(target, one)| (target.clone(), one.object.clone())).collect())
}

pub(crate) fn user_cache() -> Option<PathBuf> {
    Some(reeve_local::cache_directory().join("compiled")).filter(|directory| directory.is_absolute())
}
