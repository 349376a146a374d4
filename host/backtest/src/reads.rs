//! What the two versions read, and the words that say so.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use reeve_console::installation::Installation;
use reeve_contract::KUBERNETES;
use reeve_core::Rights;
use reeve_queries::{ManifestUse, Target};
use reeve_runtime::{open_sources, settings::Settings};
use reeve_sources::{Files, Kubernetes, Source, Sources, StaticSource};

use crate::{
    Error, Options,
    snapshot::{Applied, Snapshot},
    tally::rfc3339,
};

const FILES: &str = "files";

pub(crate) struct Reads {
    /// None if manifests, or nothing, stand in for it.
    pub cluster: Option<Arc<Kubernetes>>,
    pub description: String,
    snapshots: BTreeMap<String, Arc<Snapshot>>,
    /// The sources in which the candidate reads something else.
    of_candidate: Sources,
    /// There is no cluster, and no manifests in its place.
    lacks_cluster: bool,
}

impl Reads {
    pub(crate) async fn open(
        settings: &Settings,
        installation: Option<&Installation>,
        options: &Options,
    ) -> Result<Self, Error> {
        // The folder beside the command is no copy of a cluster's unless the user says so.
        let by_default = Some(PathBuf::from("policies")).filter(|it| installation.is_none() && it.is_dir());
        let policies = settings.policies.clone().or(by_default);
        let (mut sources, cluster) = match (installation, &options.manifests[..]) {
            (_, [_, ..]) => (of_manifests(&options.manifests)?, None),
            (Some(installation), []) => (Sources::new(), Some(installation.shared_cluster())),
            (None, []) => {
                let configured = open_sources(settings, None, None).await?;
                let cluster = configured.cluster();
                (configured.sources, cluster)
            }
        };
        sources.extend(cluster.clone().map(|cluster| (KUBERNETES.into(), cluster as _)));
        let lacks_cluster = !sources.contains_key(KUBERNETES);
        if lacks_cluster {
            sources.extend(StaticSource::in_place_of_a_cluster(BTreeMap::new()));
        }
        sources.extend(policies.clone().map(|folder| (FILES.into(), of_folder(folder))));

        let mut description = match &cluster {
            Some(cluster) => format!("the cluster at {} as it was at {}", cluster.server(), rfc3339(SystemTime::now())),
            None if lacks_cluster => "no cluster, so no objects".into(),
            None => format!("the manifests in {}", joined(&options.manifests)),
        };
        description.extend(policies.map(|folder| format!(", and the policies in {}", folder.display())));
        let snapshots = BTreeMap::from_iter(sources.into_iter().map(|(name, source)| (name, Snapshot::of(source))));

        let mut of_candidate = Sources::new();
        if let Some(folder) = &options.candidate_policies {
            if !folder.is_dir() {
                return Err(Error::NoDirectory(folder.clone()));
            }
            of_candidate.insert(FILES.into(), Snapshot::of(of_folder(folder.clone())));
            description += &format!("; the candidate has the policies in {}", folder.display());
        }
        if !options.candidate_manifests.is_empty() {
            let (base, manifests) = (snapshots[KUBERNETES].clone(), of_manifests(&options.candidate_manifests)?);
            of_candidate
                .insert(KUBERNETES.into(), Arc::new(Applied { base, manifests: manifests[KUBERNETES].clone() }));
            description += &format!("; the candidate also has {}", joined(&options.candidate_manifests));
        }
        Ok(Self { cluster, description, snapshots, of_candidate, lacks_cluster })
    }

    pub(crate) fn of_serving(&self) -> Sources {
        self.snapshots.iter().map(|(name, snapshot)| (name.clone(), snapshot.clone() as _)).collect()
    }

    pub(crate) fn of_candidate(&self) -> Sources {
        self.of_serving().into_iter().chain(self.of_candidate.clone()).collect()
    }

    /// Without the engine's policies, both versions would allow everything and so seem to agree.
    pub(crate) fn check_sources(&self, rights: &Rights, of_engine: &BTreeSet<String>) -> Result<(), Error> {
        let is_here = |name: &str| self.snapshots.contains_key(name) && !(name == KUBERNETES && self.lacks_cluster);
        let mut names = rights.collections().map(|collection| &*collection.kind.source);
        match names.find(|name| of_engine.contains(*name) && !is_here(name)) {
            Some(name) => Err(Error::MissingSource(name.to_owned())),
            None => Ok(()),
        }
    }

    pub(crate) fn failures(&self) -> Vec<String> {
        self.snapshots.values().flat_map(|snapshot| snapshot.failures()).collect()
    }
}

fn of_manifests(paths: &[PathBuf]) -> Result<Sources, Error> {
    Ok(Target::of_files(paths, "default", ManifestUse::AsStored, drop)?.sources)
}

fn of_folder(folder: PathBuf) -> Arc<dyn Source> {
    Arc::new(Files::new(folder, None))
}

fn joined(paths: &[PathBuf]) -> String {
    Vec::from_iter(paths.iter().map(|path| Path::to_string_lossy(path))).join(", ")
}
