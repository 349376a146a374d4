//! References to container images.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, de::Error as _};

const DOCKER_HUB: &str = "docker.io";
const MAX_REPOSITORY_BYTES: usize = 255;
const MAX_TAG_BYTES: usize = 128;

/// An image's reference, completed as a container runtime completes it. It displays in full.
///
/// ```
/// use reeve_sdk::Image;
///
/// let image: Image = "nginx:1.29".parse().unwrap();
/// assert_eq!(image.to_string(), "docker.io/library/nginx:1.29");
/// assert!(image.is_under("docker.io/library") && !image.is_latest());
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Image {
    /// A host, perhaps with a port.
    pub registry: String,
    /// The path within the registry.
    pub repository: String,
    pub tag: Option<String>,
    pub digest: Option<String>,
}

/// The part that is malformed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ImageError {
    Registry,
    Repository,
    Tag,
    Digest,
}

impl Image {
    /// The registry and the repository.
    pub fn name(&self) -> String {
        format!("{}/{}", self.registry, self.repository)
    }

    /// Whether it is in a registry, or at or below a path in one. `registry.example/team` doesn't hold
    /// `registry.example/teamwork`.
    pub fn is_under(&self, place: &str) -> bool {
        // A host is the same host in capitals, which would otherwise slip past a list of forbidden registries.
        let as_prefix = |name: &str| format!("{}/", name.trim_end_matches('/')).to_ascii_lowercase();
        as_prefix(&self.name()).starts_with(&as_prefix(place))
    }

    /// Whether the tag `latest` is pulled, as it is when there is no tag and no digest.
    pub fn is_latest(&self) -> bool {
        self.digest.is_none() && self.tag.as_deref().is_none_or(|tag| tag == "latest")
    }
}

impl FromStr for Image {
    type Err = ImageError;

    fn from_str(text: &str) -> Result<Self, ImageError> {
        let (rest, digest) = split_off(text, '@');
        let (registry, rest) = match rest.split_once('/') {
            Some(("index.docker.io", rest)) => (DOCKER_HUB, rest),
            Some((first, rest)) if names_registry(first) => (first, rest),
            _ => (DOCKER_HUB, rest),
        };
        let (path, tag) = split_off(rest, ':');
        let library = if registry == DOCKER_HUB && !path.contains('/') { "library/" } else { "" };
        let repository = [library, path].concat();

        if !is_registry(registry) {
            return Err(ImageError::Registry);
        }
        // A runtime would take 64 hexadecimal digits for an image's ID.
        if repository.len() > MAX_REPOSITORY_BYTES || !path.split('/').all(is_path_segment) || is_hex(text, 64) {
            return Err(ImageError::Repository);
        }
        if !tag.is_none_or(is_tag) {
            return Err(ImageError::Tag);
        }
        if !digest.is_none_or(is_digest) {
            return Err(ImageError::Digest);
        }
        Ok(Self { registry: registry.into(), repository, tag: tag.map(Into::into), digest: digest.map(Into::into) })
    }
}

fn split_off(text: &str, separator: char) -> (&str, Option<&str>) {
    text.split_once(separator).map_or((text, None), |(head, tail)| (head, Some(tail)))
}

fn names_registry(first: &str) -> bool {
    first == "localhost" || first.contains(|c: char| c == '.' || c == ':' || c.is_ascii_uppercase())
}

fn is_registry(text: &str) -> bool {
    let is_port = |port: &str| !port.is_empty() && port.bytes().all(|c| c.is_ascii_digit());
    let host = text.rsplit_once(':').filter(|(_, port)| is_port(port)).map_or(text, |(host, _)| host);
    match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => !address.is_empty() && address.bytes().all(|c| c.is_ascii_hexdigit() || c == b':'),
        None => host.split('.').all(|label| {
            let is_plain = label.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-');
            is_plain && !label.is_empty() && !label.starts_with('-') && !label.ends_with('-')
        }),
    }
}

/// Words of lower-case letters and digits, joined by a dot, one or two underscores, or hyphens.
fn is_path_segment(segment: &str) -> bool {
    let is_word = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_joint = |joint: &str| matches!(joint, "." | "_" | "__") || joint.bytes().all(|c| c == b'-');
    segment.starts_with(is_word) && segment.ends_with(is_word) && segment.split(is_word).all(is_joint)
}

fn is_tag(tag: &str) -> bool {
    let is_plain = tag.bytes().all(|c| c.is_ascii_alphanumeric() || b"_.-".contains(&c));
    is_plain && (1..=MAX_TAG_BYTES).contains(&tag.len()) && !tag.starts_with(['.', '-'])
}

fn is_digest(digest: &str) -> bool {
    match digest.split_once(':') {
        Some(("sha256", hash)) => is_hex(hash, 64),
        Some(("sha384", hash)) => is_hex(hash, 96),
        Some(("sha512", hash)) => is_hex(hash, 128),
        _ => false,
    }
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'))
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

impl<'de> Deserialize<'de> for Image {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}

impl fmt::Display for ImageError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Registry => "an image's registry is a host, with an optional port",
            Self::Repository => {
                "an image's repository is a path of up to 255 lower-case letters, digits and separators"
            }
            Self::Tag => "an image's tag is up to 128 letters, digits, underscores, dots and hyphens",
            Self::Digest => "an image's digest is sha256, sha384 or sha512, a colon, and the hash in lower case",
        })
    }
}

impl std::error::Error for ImageError {}
