use std::{borrow::Cow, fmt};

/// A kind of object in one source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    pub source: Cow<'static, str>,
    pub group: Cow<'static, str>,
    pub name: Cow<'static, str>,
}

impl Kind {
    /// A key of the source `etcd`. Its body has `value`, or `valueBase64` if that is not UTF-8.
    pub const KEY: Self = Self::of("etcd", "", "Key");
    pub const CONFIG_MAP: Self = Self::kubernetes("", "ConfigMap");
    pub const CRD: Self = Self::kubernetes("apiextensions.k8s.io", "CustomResourceDefinition");
    pub const EVENT: Self = Self::kubernetes("", "Event");
    pub const NAMESPACE: Self = Self::kubernetes("", "Namespace");
    pub const POD: Self = Self::kubernetes("", "Pod");
    pub const SECRET: Self = Self::kubernetes("", "Secret");
    pub const SERVICE: Self = Self::kubernetes("", "Service");

    pub const fn of(source: &'static str, group: &'static str, name: &'static str) -> Self {
        Self { source: Cow::Borrowed(source), group: Cow::Borrowed(group), name: Cow::Borrowed(name) }
    }

    /// A kind in the source `kubernetes`.
    pub const fn kubernetes(group: &'static str, name: &'static str) -> Self {
        Self::of("kubernetes", group, name)
    }

    /// Reads kubectl's spelling: `Secret`, `Deployment.apps`.
    pub fn parse(source: &str, qualified: &str) -> Self {
        let (name, group) = qualified.split_once('.').unwrap_or((qualified, ""));
        Self { source: source.to_owned().into(), group: group.to_owned().into(), name: name.to_owned().into() }
    }

    /// The same kind in another source.
    #[must_use]
    pub fn in_source(&self, source: impl Into<Cow<'static, str>>) -> Self {
        Self { source: source.into(), ..self.clone() }
    }

    /// Whether the two are one kind, whatever their sources.
    pub fn is(&self, other: &Self) -> bool {
        self.name == other.name && self.group == other.group
    }

    /// The kind as kubectl spells it, without its source.
    pub fn qualified(&self) -> String {
        match &*self.group {
            "" => self.name.to_string(),
            group => format!("{}.{group}", self.name),
        }
    }

    /// The object of this kind that has this name and no namespace.
    pub fn named(&self, name: impl Into<String>) -> ObjectRef {
        self.at("", name)
    }

    pub fn at(&self, namespace: impl Into<String>, name: impl Into<String>) -> ObjectRef {
        ObjectRef { kind: self.clone(), namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.source != "kubernetes" {
            write!(f, "{}:", self.source)?;
        }
        f.write_str(&self.qualified())
    }
}

/// Names one object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectRef {
    pub kind: Kind,
    /// Empty for an object that is in no namespace.
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}
