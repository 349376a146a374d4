//! The files that a test names.

use std::{
    io,
    path::{Path, PathBuf},
};

use reeve_contract::{Kind, ObjectRef, Review};
use reeve_core::Object;
use reeve_formats::{FileError, MAX_MANIFEST_BYTES, read_bounded};
use serde_json::Value;

use super::{
    review::{ReviewError, review_of},
    suite::Test,
};
use crate::{manifest::kind_of, plugin::Objects};

const TEMPLATE: Kind = Kind::kubernetes("templates.gatekeeper.sh", "ConstraintTemplate");
const EXPANSION: Kind = Kind::kubernetes("expansion.gatekeeper.sh", "ExpansionTemplate");
const CONSTRAINTS: &str = "constraints.gatekeeper.sh";

#[derive(Debug, thiserror::Error)]
pub(super) enum ReadError {
    #[error("`{0}` is missing")]
    NoPath(&'static str),
    #[error("can't read {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, io::Error),
    #[error(transparent)]
    Malformed(#[from] FileError),
    #[error("{}: it has {} objects, and must have one", .0.display(), .1)]
    NotOne(PathBuf, usize),
    #[error("{}: it has no objects", .0.display())]
    Empty(PathBuf),
    #[error("{}: expected a {}", .0.display(), .1)]
    WrongKind(PathBuf, String),
    #[error("{}: each object must have a `kind` and a `metadata.name`", .0.display())]
    Unnamed(PathBuf),
    #[error("{}: {}", .0.display(), .1)]
    Review(PathBuf, ReviewError),
}

/// A test's template, constraint and expansion template.
pub(super) struct Policies {
    pub objects: Objects,
    pub constraint: ObjectRef,
}

/// The folder of a suite's file.
#[derive(Clone, Copy)]
pub(super) struct SuiteFolder<'a>(pub &'a Path);

impl SuiteFolder<'_> {
    pub(super) fn policies(self, test: &Test) -> Result<Policies, ReadError> {
        let template = self.policy("template", &test.template, &TEMPLATE)?;
        let defined = template.1.value()["spec"]["crd"]["spec"]["names"]["kind"].take();
        let defined = Kind {
            name: defined.as_str().unwrap_or("constraint").to_owned().into(),
            ..Kind::kubernetes(CONSTRAINTS, "")
        };
        let constraint = self.policy("constraint", &test.constraint, &defined)?;
        let mut policies = Policies { constraint: constraint.0.clone(), objects: [template, constraint].into() };
        if !test.expansion.is_empty() {
            policies.objects.extend([self.policy("expansion", &test.expansion, &EXPANSION)?]);
        }
        Ok(policies)
    }

    pub(super) fn review(self, file: &str) -> Result<Review, ReadError> {
        let (path, bytes) = self.read("object", file)?;
        let document = only(&path, reeve_formats::documents(&path.to_string_lossy(), &bytes)?)?;
        review_of(&document).map_err(|cause| ReadError::Review(path, cause))
    }

    /// Of two objects with one name, the later one counts.
    pub(super) fn inventory(self, files: &[String]) -> Result<Objects, ReadError> {
        let mut objects = Objects::new();
        for file in files {
            let (path, bytes) = self.read("inventory", file)?;
            let documents = reeve_formats::documents(&path.to_string_lossy(), &bytes)?;
            if documents.is_empty() {
                return Err(ReadError::Empty(path));
            }
            objects.extend(documents.into_iter().map(|it| named(&path, it)).collect::<Result<Objects, _>>()?);
        }
        Ok(objects)
    }

    fn policy(self, field: &'static str, file: &str, kind: &Kind) -> Result<(ObjectRef, Object), ReadError> {
        let (path, bytes) = self.read(field, file)?;
        let manifest = only(&path, reeve_formats::manifests(&path.to_string_lossy(), &bytes)?)?;
        let (target, object) = named(&path, manifest.value)?;
        if target.kind != *kind {
            return Err(ReadError::WrongKind(path, kind.qualified()));
        }
        Ok((ObjectRef { kind: kind.in_source("files"), ..target }, object))
    }

    /// As in gator, a path is relative to the suite even if it starts with a slash.
    fn read(self, field: &'static str, file: &str) -> Result<(PathBuf, Vec<u8>), ReadError> {
        if file.is_empty() {
            return Err(ReadError::NoPath(field));
        }
        let path = self.0.join(file.trim_start_matches('/'));
        match read_bounded(&path, MAX_MANIFEST_BYTES) {
            Ok(bytes) => Ok((path, bytes)),
            Err(error) => Err(ReadError::Unreadable(path, error)),
        }
    }
}

fn only<T>(path: &Path, all: Vec<T>) -> Result<T, ReadError> {
    let [one] = <[T; 1]>::try_from(all).map_err(|all| ReadError::NotOne(path.to_owned(), all.len()))?;
    Ok(one)
}

fn named(path: &Path, document: Value) -> Result<(ObjectRef, Object), ReadError> {
    let (kind, object) = kind_of(&document).zip(Object::new(document).ok()).ok_or(ReadError::Unnamed(path.into()))?;
    Ok((object.name().reference(&kind), object))
}
