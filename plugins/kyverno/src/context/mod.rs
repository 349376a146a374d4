//! A rule's `context`: variables that are computed, or read from the cluster, when an expression first uses them.

mod api_call;
mod api_path;
mod config_map;
pub(crate) mod secrets;
mod selection;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
mod variable;

use reeve_sdk::{Fault, Field, Kind};
use serde_json::Value;

use self::{api_call::ApiCall, config_map::ConfigMap, variable::Computed};
use crate::{
    error::{Error, Result, unsupported},
    variables::{Entries, Scope, Source},
};

/// Each entry may load the one before it, so this bounds the recursion.
const MAX_ENTRIES: usize = 128;
const RESERVED: [&str; 6] =
    ["element", "elementIndex", "images", "request", "serviceAccountName", "serviceAccountNamespace"];
const SOURCES: [&str; 5] = ["variable", "configMap", "apiCall", "imageRegistry", "globalReference"];

#[derive(Debug, Default)]
pub(crate) struct Context {
    entries: Vec<(String, Entry)>,
}

#[derive(Debug)]
enum Entry {
    Variable(Computed),
    ConfigMap(ConfigMap),
    ApiCall(ApiCall),
}

/// Something that a policy may read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Kind(Kind),
    Resource { group: String, plural: String },
}

impl Context {
    pub(crate) fn compile(field: &Field) -> Result<Self, Fault> {
        Ok(Self { entries: field.at_most(MAX_ENTRIES)?.items()?.iter().map(entry).collect::<Result<_, _>>()? })
    }

    pub(crate) fn needs(&self) -> impl Iterator<Item = Need> {
        self.entries.iter().filter_map(|(_, entry)| match entry {
            Entry::Variable(_) => None,
            Entry::ConfigMap(_) => Some(Need::Kind(Kind::CONFIG_MAP)),
            Entry::ApiCall(call) => {
                Some(Need::Resource { group: call.path.group.clone(), plural: call.path.plural.clone() })
            }
        })
    }
}

fn entry(field: &Field) -> Result<(String, Entry), Fault> {
    field.expect_only(&[&["name"], &SOURCES[..]].concat())?;
    let name = field.get("name").required_text()?;
    if RESERVED.contains(&name) {
        return Err(field.get("name").invalid(format_args!("{name} is a predefined variable")));
    }
    let sources: Vec<_> = SOURCES.into_iter().filter(|source| !field.get(source).is_absent()).collect();
    let [source] = sources[..] else {
        return Err(field.invalid(format_args!("must have exactly one of {}", SOURCES.join(", "))));
    };
    let entry = match source {
        "variable" => Entry::Variable(Computed::compile(&field.get(source))?),
        "configMap" => Entry::ConfigMap(ConfigMap::compile(&field.get(source))?),
        "apiCall" => Entry::ApiCall(ApiCall::compile(&field.get(source))?),
        _ => return Err(unsupported(field, source)),
    };
    Ok((name.into(), entry))
}

impl Entries for Context {
    fn count(&self) -> usize {
        self.entries.len()
    }

    fn name(&self, index: usize) -> &str {
        &self.entries[index].0
    }

    fn is_read(&self, index: usize) -> bool {
        !matches!(self.entries[index].1, Entry::Variable(_))
    }

    fn load(&self, index: usize, earlier: &Scope) -> Result<Value> {
        let (name, entry) = &self.entries[index];
        let loaded = match entry {
            Entry::Variable(computed) => computed.load(earlier),
            Entry::ConfigMap(config_map) => config_map.load(earlier),
            Entry::ApiCall(call) => call.load(earlier),
        };
        loaded.map_err(|error| error.context(format_args!("failed to load the context entry {name}")))
    }

    fn source(&self, index: usize, earlier: &Scope) -> Source {
        match &self.entries[index].1 {
            Entry::Variable(computed) => computed.source(earlier),
            Entry::ConfigMap(_) => Source::Configuration,
            Entry::ApiCall(_) => Source::Cluster,
        }
    }

    fn has_own_wildcard(&self, index: usize, earlier: &Scope) -> Option<bool> {
        match &self.entries[index].1 {
            Entry::Variable(computed) => Some(computed.has_own_wildcard(earlier)),
            Entry::ConfigMap(_) | Entry::ApiCall(_) => None,
        }
    }
}

impl<'a> Scope<'a> {
    pub(crate) fn with_context(&'a self, context: &'a Context) -> Self {
        self.with_entries(context)
    }
}

/// Refuses a namespaced policy's read of anything but its own namespace. An empty one is the whole cluster.
fn check_namespace(namespace: &str, scope: &Scope) -> Result<()> {
    match scope.namespace() {
        Some(own) if own != namespace || own.is_empty() => {
            Err(Error::Read(format!("a Policy may read only within its own namespace, {own}")))
        }
        _ => Ok(()),
    }
}
