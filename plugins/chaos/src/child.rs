//! The objects that are made for an experiment.

use std::fmt;

use reeve_sdk::{ReadError, prelude::*};

pub(crate) const JOB: Kind = Kind::kubernetes("batch", "Job");
pub(crate) const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ChildKind {
    ServiceAccount,
    Role,
    RoleBinding,
    ConfigMap,
    Pod,
    CronJob,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Child {
    pub kind: ChildKind,
    pub namespace: String,
    pub name: String,
}

impl ChildKind {
    pub(crate) const ALL: [Self; 6] =
        [Self::ServiceAccount, Self::Role, Self::RoleBinding, Self::ConfigMap, Self::Pod, Self::CronJob];

    pub(crate) fn kind(self) -> Kind {
        match self {
            Self::ServiceAccount => Kind::kubernetes("", "ServiceAccount"),
            Self::Role => Kind::kubernetes(RBAC_GROUP, "Role"),
            Self::RoleBinding => Kind::kubernetes(RBAC_GROUP, "RoleBinding"),
            Self::ConfigMap => Kind::CONFIG_MAP,
            Self::Pod => Kind::POD,
            Self::CronJob => Kind::kubernetes("batch", "CronJob"),
        }
    }

    pub(crate) fn at(self, namespace: &str, name: &str) -> Child {
        Child { kind: self, namespace: namespace.into(), name: name.into() }
    }

    pub(crate) fn is_workload(self) -> bool {
        matches!(self, Self::Pod | Self::CronJob)
    }
}

impl Child {
    pub(crate) fn target(&self) -> ObjectRef {
        self.kind.kind().at(&self.namespace, &self.name)
    }

    pub(crate) fn exists(&self, cx: &Context) -> Result<bool, ReadError> {
        Ok(cx.metadata(&self.target())?.is_some())
    }
}

impl fmt::Display for Child {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// The hex of a 5-byte BLAKE2b, which is not the start of a longer one. Of a UID, it is the suffix
/// that the Chaos Toolkit operator 0.14 gives to names.
pub(crate) fn digest(text: &str) -> String {
    blake2b_simd::Params::new().hash_length(5).hash(text.as_bytes()).to_hex().to_string()
}

pub(crate) fn is_rbac_name(name: &str) -> bool {
    name.len() <= 253
        && !matches!(name, "" | "." | "..")
        && !name.contains(|c: char| "/%".contains(c) || c.is_control())
}
