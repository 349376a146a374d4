//! All that a test gives to the plugin: policies, resources, and the objects that stand for a cluster.

use std::collections::HashSet;

use reeve_contract::{Kind, ObjectRef};
use reeve_core::Object;
use reeve_sources::fold_string_data;
use serde_json::{Value, json};

use super::{
    files::{Files, ReadError, Resource},
    test::Test,
    values::{ClusterObjects, UserInfo, Values},
};
use crate::plugin::Objects;

pub(super) struct Inputs {
    pub policies: Vec<Resource>,
    exceptions: Vec<Resource>,
    pub resources: Vec<Resource>,
    /// What `targets` and `mutateExisting` may change.
    pub targets: Vec<Resource>,
    /// The rest of the cluster. Of two objects with one name, the later one counts.
    others: Vec<Resource>,
    pub values: Values,
    pub user: UserInfo,
}

impl Inputs {
    pub(super) fn read(test: &Test, files: &mut Files) -> Result<Self, ReadError> {
        // These come first, since their CRDs say which kinds are in a namespace.
        let mut given = Vec::new();
        for name in test.cluster_resources.iter().chain([&test.context]) {
            given.extend(cluster_objects(name, files)?);
        }
        given.extend(files.resources(&test.param_resources)?);
        let sources = test.results.iter().map(|it| it.clone_source_resource.clone()).filter(|it| !it.is_empty());
        given.extend(files.resources(&Vec::from_iter(sources))?);

        let values = test.values.clone().map_or_else(|| files.parsed(&test.variables), Ok)?;
        let resources = first_of_each(files.resources(&test.resources)?);
        let targets = first_of_each(files.resources(&test.target_resources)?);
        // Each namespace exists, so that a selector finds no labels where it would otherwise not know them.
        let in_use = resources.iter().chain(&targets).map(|it| &it.target.namespace).filter(|it| !it.is_empty());
        let bare = in_use.map(|name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        let mut others = Vec::from_iter(bare.filter_map(|namespace| files.place(namespace)));
        others.extend(given);
        others.extend(files.place_all(&files.path(&test.variables)?, values.namespaces())?);
        Ok(Self {
            policies: files.resources(&test.policies)?,
            exceptions: files.resources(&test.exceptions)?,
            user: files.parsed(&test.userinfo)?,
            resources,
            targets,
            others,
            values,
        })
    }

    /// The objects of the source `files`.
    pub(super) fn policy_objects(&self) -> Objects {
        let object = |it: &Resource| Some((filed(it), Object::new(it.object.clone()).ok()?));
        self.policies.iter().chain(&self.exceptions).filter_map(object).collect()
    }

    pub(super) fn cluster(&self) -> Objects {
        self.others.iter().chain(&self.targets).filter_map(stored).collect()
    }

    /// Those of the cluster. Only a unit can read a Secret's data there, and a test runs none.
    pub(super) fn secrets(&self) -> impl Iterator<Item = Value> {
        let secrets = self.others.iter().chain(&self.targets).filter(|it| it.target.kind == Kind::SECRET);
        Objects::from_iter(secrets.filter_map(stored)).into_values().map(|secret| secret.value())
    }
}

/// None if it has only a `generateName`.
fn stored(resource: &Resource) -> Option<(ObjectRef, Object)> {
    let mut object = resource.object.clone();
    fold_string_data(&resource.target.kind, &mut object);
    Some((resource.target.clone(), Object::new(object).ok()?))
}

/// What the plugin calls a policy or an exception of the test.
pub(super) fn filed(policy: &Resource) -> ObjectRef {
    ObjectRef { kind: Kind { source: "files".into(), ..policy.target.kind.clone() }, ..policy.target.clone() }
}

fn cluster_objects(name: &str, files: &mut Files) -> Result<Vec<Resource>, ReadError> {
    let ClusterObjects { spec } = files.parsed(name)?;
    let (path, mut objects) = (files.path(name)?, Vec::new());
    for crd in &spec.crds {
        objects.extend(files.resources_at(&path.with_file_name(crd))?);
    }
    objects.extend(files.place_all(&path, spec.resources)?);
    Ok(objects)
}

/// As in Kyverno, a later object of the same name is dropped.
fn first_of_each(mut resources: Vec<Resource>) -> Vec<Resource> {
    let mut seen = HashSet::new();
    resources.retain(|it| seen.insert((it.target.clone(), it.resource_type.version.clone())));
    resources
}
