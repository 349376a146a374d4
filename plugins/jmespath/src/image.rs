//! Images' references, as Kyverno completes them.

use reeve_sdk::{Image, ImageError};
use serde::Serialize;

const DOCKER_HUB: &str = "docker.io";

/// Unlike a container runtime, Kyverno adds no `library/`, and keeps the registry as it is written.
#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ImageInfo {
    pub registry: String,
    pub path: String,
    /// The last part of the path.
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// With the digest, or if there is none, the tag.
    pub reference: String,
    pub reference_with_tag: String,
}

impl ImageInfo {
    pub fn parse(text: &str) -> Result<Self, ImageError> {
        let Image { registry, repository, tag, digest } = text.parse()?;
        let (registry, written) = match text.split_once('/') {
            Some((first, rest)) if first == registry || first == "index.docker.io" => (first, rest),
            _ => (DOCKER_HUB, text),
        };
        let path = written.split([':', '@']).next().unwrap_or(&repository);
        let tag = tag.or_else(|| digest.is_none().then(|| "latest".into()));
        let reference_with_tag = format!("{registry}/{path}:{}", tag.as_deref().unwrap_or_default());
        let reference =
            digest.as_ref().map_or(reference_with_tag.clone(), |digest| format!("{registry}/{path}@{digest}"));
        let name = path.rsplit('/').next().unwrap_or(path).into();
        Ok(Self { registry: registry.into(), path: path.into(), name, tag, digest, reference, reference_with_tag })
    }
}
