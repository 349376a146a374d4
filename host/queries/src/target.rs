//! What a question is about: a cluster, or manifests in its place.

use std::{collections::BTreeMap, fmt, path::PathBuf, sync::Arc};

use reeve_contract::{Kind, ObjectRef};
use reeve_core::{Object, defaults};
use reeve_engine::Sources;
use reeve_formats::{Manifest, Names};
use reeve_sources::{Kubernetes, ResourceType, Resources, StaticSource, fold_string_data};
use serde_json::Value;

use crate::{error::Error, spelling};

pub struct Target {
    pub sources: Sources,
    /// None offline.
    pub cluster: Option<Arc<Kubernetes>>,
    pub(crate) resources: Resources,
    /// Groups whose kinds could not be found out, each with the reason.
    pub(crate) unknown_groups: Vec<(String, String)>,
    pub(crate) manifests: Vec<ManifestObject>,
}

pub(crate) struct ManifestObject {
    pub location: Location,
    pub target: ObjectRef,
    pub resource: ResourceType,
    pub object: Object,
}

/// Where a manifest starts. It displays as `FILE:LINE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub file: String,
    pub line: usize,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// What the manifests stand for.
#[derive(Clone, Copy, PartialEq)]
pub enum ManifestUse {
    /// Requests to create them. Each has the API server's defaults, and two may be versions of one object.
    AsRequests,
    Together,
    /// A cluster that holds them, where each has a UID.
    AsStored,
}

impl Target {
    pub fn of_servers(sources: Sources, cluster: Option<Arc<Kubernetes>>) -> Self {
        Self { sources, cluster, resources: Resources(Vec::new()), unknown_groups: Vec::new(), manifests: Vec::new() }
    }

    /// There must be at least one path. Manifests that name no namespace are in `namespace`.
    pub fn of_files(
        paths: &[PathBuf],
        namespace: &str,
        manifest_use: ManifestUse,
        note: impl Fn(String),
    ) -> Result<Self, Error> {
        let mut target = Self::of_servers(Sources::new(), None);
        target.sources = StaticSource::in_place_of_a_cluster(target.read(paths, namespace, manifest_use)?);
        for ManifestObject { location, resource, .. } in &target.manifests {
            if let Some(misspelling) = spelling::check(resource, &target.resources, &[]) {
                note(format!("{location}: {misspelling}"));
            }
        }
        Ok(target)
    }

    /// Takes in the manifests at these paths, and returns them by name.
    pub(crate) fn read(
        &mut self,
        paths: &[PathBuf],
        namespace: &str,
        manifest_use: ManifestUse,
    ) -> Result<BTreeMap<ObjectRef, Object>, Error> {
        let read = paths.iter().map(|path| reeve_formats::manifests_at(path, Names::Generated));
        let mut read = read.collect::<Result<Vec<_>, _>>()?.concat();
        if read.is_empty() {
            return Err(Error::NoManifests(paths[0].clone()));
        }
        self.resources.0.extend(Resources::offline(read.iter().map(|(_, manifest)| manifest)).0);
        if manifest_use == ManifestUse::AsRequests {
            let schemas = read.iter().flat_map(|(_, manifest)| schemas_in(manifest)).collect();
            read.iter_mut().for_each(|(_, manifest)| fill_in_defaults(manifest, &schemas));
        }
        for (file, manifest) in read {
            self.manifests.push(locate(file, manifest, &self.resources, namespace, manifest_use)?);
        }
        by_name(&self.manifests, manifest_use == ManifestUse::AsRequests)
    }

    /// Asks the cluster, if there is one, which kinds it has.
    pub async fn discover(&mut self) -> Result<(), Error> {
        let Some(cluster) = &self.cluster else { return Ok(()) };
        for (group, types) in cluster.resource_types().await.map_err(Error::Discovery)? {
            match types {
                Ok(types) => self.resources.0.extend(types),
                Err(failure) => self.unknown_groups.push((group, failure.message)),
            }
        }
        Ok(())
    }
}

/// By group, version and kind.
type Schemas = BTreeMap<[String; 3], Value>;

/// Those of a CustomResourceDefinition's versions.
fn schemas_in(manifest: &Manifest) -> Schemas {
    let Some(ResourceType { group, kind, .. }) = Resources::defined_by(manifest) else { return Schemas::new() };
    let schema = |version: &Value| {
        let name = version["name"].as_str().unwrap_or_default();
        ([group.clone(), name.to_owned(), kind.clone()], version["schema"]["openAPIV3Schema"].clone())
    };
    manifest.value["spec"]["versions"].as_array().into_iter().flatten().map(schema).collect()
}

fn fill_in_defaults(manifest: &mut Manifest, schemas: &Schemas) {
    if let Some(schema) = schemas.get(&[manifest.group(), manifest.version(), manifest.kind()].map(str::to_owned)) {
        defaults::apply_schema(&mut manifest.value, schema);
    }
    if (manifest.group(), manifest.kind()) == ("", "Secret") {
        fold_string_data(&Kind::SECRET, &mut manifest.value);
    }
    defaults::apply(&mut manifest.value);
}

fn locate(
    file: String,
    mut manifest: Manifest,
    resources: &Resources,
    default_namespace: &str,
    manifest_use: ManifestUse,
) -> Result<ManifestObject, Error> {
    let resource = resources.of(&manifest);
    let namespace = match manifest.namespace() {
        _ if !resource.namespaced => "",
        "" => default_namespace,
        named => named,
    };
    let target = resource.to_kind().at(namespace, manifest.name());
    if let Some(metadata) = manifest.value["metadata"].as_object_mut() {
        // With no resourceVersion, a plugin knows that no server has defaulted or aggregated the object.
        metadata.retain(|field, _| field != "resourceVersion" && field != "namespace");
        metadata.extend(resource.namespaced.then(|| ("namespace".into(), target.namespace.clone().into())));
        if manifest_use == ManifestUse::AsStored {
            metadata.entry("uid").or_insert_with(|| synthetic_uid(&target).into());
        }
    }
    let location = Location { file, line: manifest.line };
    let object = Object::new(manifest.value).map_err(|cause| Error::Unnamed(location.to_string(), cause))?;
    Ok(ManifestObject { object, location, target, resource })
}

/// The UID is the same on each run, so that two plans can be compared.
fn synthetic_uid(target: &ObjectRef) -> String {
    let digest = reeve_sandbox::digest(target.to_string().as_bytes());
    format!("00000000-0000-0000-0000-{}", &digest[digest.len() - 12..])
}

fn by_name(manifests: &[ManifestObject], last_wins: bool) -> Result<BTreeMap<ObjectRef, Object>, Error> {
    let mut objects = BTreeMap::new();
    for one in manifests {
        if let Some(earlier) =
            objects.insert(&one.target, one).filter(|earlier| !last_wins && earlier.object != one.object)
        {
            return Err(Error::Duplicate {
                location: one.location.to_string(),
                object: one.target.to_string(),
                earlier: earlier.location.to_string(),
            });
        }
    }
    Ok(objects.into_iter().map(|(target, one)| (target.clone(), one.object.clone())).collect())
}
