//! Reads the files that a test names.

use std::{
    collections::{HashMap, HashSet},
    io,
    path::{Path, PathBuf},
    rc::Rc,
};

use reeve_contract::{Kind, ObjectRef};
use reeve_core::RedactionPatterns;
use reeve_formats::{FileError, Folder, MAX_MANIFEST_BYTES, Manifest, read_bounded};
use reeve_sources::{ResourceType, Resources};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::any_case::{self, FieldError};
use crate::manifest::kind_of;

/// The namespace of an object that names none.
pub(super) const DEFAULT_NAMESPACE: &str = "default";
pub(super) const SECRET_FIELDS: [&str; 2] = ["/data", "/stringData"];
/// Kyverno's kinds that are in no namespace.
const CLUSTER_POLICY_KINDS: [(&str, &str); 7] = [
    ("kyverno.io", "ClusterPolicy"),
    ("kyverno.io", "ClusterCleanupPolicy"),
    ("policies.kyverno.io", "ValidatingPolicy"),
    ("policies.kyverno.io", "MutatingPolicy"),
    ("policies.kyverno.io", "GeneratingPolicy"),
    ("policies.kyverno.io", "DeletingPolicy"),
    ("policies.kyverno.io", "ImageValidatingPolicy"),
];

#[derive(Debug, thiserror::Error)]
pub(super) enum ReadError {
    #[error("can't read {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, io::Error),
    #[error("can't read {0}: a test reads only files, and fetches nothing")]
    Remote(String),
    #[error(transparent)]
    Malformed(#[from] FileError),
    #[error("{}: {}", .0.display(), .1)]
    Field(PathBuf, FieldError),
    #[error("{}: it has {} documents, and must have one", .0.display(), .1)]
    NotOne(PathBuf, usize),
    #[error("{}: each object must have an `apiVersion`, a `kind` and a `metadata.name`", .0.display())]
    Unnamed(PathBuf),
}

/// An object of a test, in the namespace where a cluster would put it.
#[derive(Clone, Debug)]
pub(super) struct Resource {
    pub target: ObjectRef,
    pub resource_type: ResourceType,
    pub object: Value,
}

impl Resource {
    /// Whether a test means it by `NAME` or `NAMESPACE/NAME`. To Kyverno's CLI, what is in no namespace is in `default`.
    pub(super) fn is_called(&self, name: &str) -> bool {
        let ObjectRef { namespace: own_namespace, name: own, .. } = &self.target;
        let is_in =
            |namespace| namespace == own_namespace || (own_namespace.is_empty() && namespace == DEFAULT_NAMESPACE);
        name == own || name.split_once('/').is_some_and(|(namespace, name)| name == own && is_in(namespace))
    }

    /// Such as `Pod default/web`.
    pub(super) fn label(&self) -> String {
        format!("{} {}", self.target.kind.name, self.key())
    }

    /// `NAMESPACE/NAME`, or `NAME` if it is in no namespace.
    pub(super) fn key(&self) -> String {
        let ObjectRef { namespace, name, .. } = &self.target;
        if namespace.is_empty() { name.clone() } else { format!("{namespace}/{name}") }
    }
}

pub(super) struct Files {
    folder: PathBuf,
    types: Resources,
    /// By file, the objects that results expect.
    expected: HashMap<String, Rc<[Resource]>>,
    /// Each of those that an outcome has been compared with.
    pub compared: HashSet<(String, ObjectRef)>,
    /// Of every Secret that has been read.
    pub secrets: RedactionPatterns,
}

impl Files {
    pub(super) fn beside(test: &Path) -> Self {
        let folder = test.parent().unwrap_or(Path::new("")).to_owned();
        let mut types = Resources::built_in();
        let own = CLUSTER_POLICY_KINDS.map(|(group, kind)| types.of_kind(&Kind::kubernetes(group, kind)));
        types.0.extend(own.map(|own| ResourceType { namespaced: false, ..own }));
        Self {
            folder,
            types,
            expected: HashMap::new(),
            compared: HashSet::new(),
            secrets: RedactionPatterns::default(),
        }
    }

    pub(super) fn path(&self, name: &str) -> Result<PathBuf, ReadError> {
        if name.starts_with("http://") || name.starts_with("https://") {
            return Err(ReadError::Remote(name.to_owned()));
        }
        Ok(self.folder.join(name))
    }

    /// One of Kyverno's own files, such as the values. With no name, it is the default.
    pub(super) fn parsed<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T, ReadError> {
        if name.is_empty() {
            return Ok(T::default());
        }
        let path = self.path(name)?;
        match &documents(&path)?[..] {
            [] => Ok(T::default()),
            [one] => any_case::deserialize(one).map_err(|error| ReadError::Field(path, error)),
            several => Err(ReadError::NotOne(path, several.len())),
        }
    }

    /// The objects of these files and folders, in order.
    pub(super) fn resources(&mut self, names: &[String]) -> Result<Vec<Resource>, ReadError> {
        let mut resources = Vec::new();
        for name in names {
            resources.extend(self.resources_at(&self.path(name)?)?);
        }
        Ok(resources)
    }

    /// The file is read once, however many results name it.
    pub(super) fn expected(&mut self, name: &str) -> Result<Rc<[Resource]>, ReadError> {
        if !self.expected.contains_key(name) {
            let objects = self.resources_at(&self.path(name)?)?;
            self.expected.insert(name.to_owned(), objects.into());
        }
        Ok(self.expected[name].clone())
    }

    pub(super) fn resources_at(&mut self, path: &Path) -> Result<Vec<Resource>, ReadError> {
        let objects = if path.is_dir() { objects_in_folder(path)? } else { documents(path)? };
        self.place_all(path, objects.into_iter().flat_map(items))
    }

    pub(super) fn place_all(
        &mut self,
        path: &Path,
        objects: impl IntoIterator<Item = Value>,
    ) -> Result<Vec<Resource>, ReadError> {
        objects.into_iter().map(|object| self.place(object).ok_or_else(|| ReadError::Unnamed(path.into()))).collect()
    }

    /// None if it doesn't say what it is. A kind that is not known is taken to be in a namespace, as Kyverno takes it.
    pub(super) fn place(&mut self, object: Value) -> Option<Resource> {
        let kind = kind_of(&object).filter(|_| object["apiVersion"].is_string())?;
        if kind == Kind::SECRET {
            self.secrets.collect(object.clone(), SECRET_FIELDS.into_iter());
        }
        let manifest = Manifest { line: 0, value: object };
        self.types.0.extend(Resources::defined_by(&manifest));
        let resource_type = ResourceType { version: manifest.version().into(), ..self.types.of_kind(&kind) };
        let namespace = match manifest.namespace() {
            _ if !resource_type.namespaced => "",
            "" => DEFAULT_NAMESPACE,
            named => named,
        };
        let target = kind.at(namespace, manifest.name());
        let mut object = manifest.value;
        let metadata = object.get_mut("metadata")?.as_object_mut()?;
        if resource_type.namespaced {
            metadata.insert("namespace".into(), target.namespace.clone().into());
        } else {
            metadata.remove("namespace");
        }
        let is_named = !target.name.is_empty() || metadata.contains_key("generateName");
        is_named.then_some(Resource { target, resource_type, object })
    }
}

/// Less the empty ones.
pub(super) fn documents(path: &Path) -> Result<Vec<Value>, ReadError> {
    let bytes = read_bounded(path, MAX_MANIFEST_BYTES).map_err(|error| ReadError::Unreadable(path.into(), error))?;
    let mut documents = reeve_formats::documents(&path.to_string_lossy(), &bytes)?;
    documents.retain(|document| !document.is_null());
    Ok(documents)
}

/// A folder may hold other YAML too, such as the test itself.
fn objects_in_folder(folder: &Path) -> Result<Vec<Value>, ReadError> {
    let limit_for = |name: &str| [".yaml", ".yml"].iter().any(|it| name.ends_with(it)).then_some(MAX_MANIFEST_BYTES);
    let scan = Folder::new(folder.to_owned(), true, limit_for).scan();
    let mut objects = Vec::new();
    for (name, content) in scan.map_err(|error| ReadError::Unreadable(folder.to_owned(), error))? {
        let path = folder.join(name);
        let bytes = content.map_err(|error| ReadError::Unreadable(path.clone(), io::Error::other(error)))?;
        objects.extend(reeve_formats::documents(&path.to_string_lossy(), &bytes)?);
    }
    objects.retain(|it| kind_of(it).is_some_and(|kind| kind.group != "cli.kyverno.io"));
    objects.retain(|it| it.get("metadata").is_some() || it.get("items").is_some());
    Ok(objects)
}

fn items(mut document: Value) -> Vec<Value> {
    let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    match document.get_mut("items") {
        Some(Value::Array(items)) if is_list => std::mem::take(items),
        _ => vec![document],
    }
}
