//! The fields of a pod that the standards name. The rest is skipped unread and texts are borrowed, which keeps a check fast.

use std::{collections::BTreeMap, fmt, ops::Deref};

use serde::{Deserialize, Deserializer, de::IgnoredAny};

use crate::{text::Text, version::Version};

/// Reads `null` as the empty value, as the API server does. A manifest has one wherever a key has nothing after it.
#[derive(Default, PartialEq)]
pub struct OrEmpty<T>(pub T);

impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for OrEmpty<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::deserialize(deserializer)?.unwrap_or_default()))
    }
}

impl<T> Deref for OrEmpty<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

type List<T> = OrEmpty<Vec<T>>;

/// A Pod, or a template of one.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Pod<'a> {
    pub(crate) metadata: OrEmpty<Metadata<'a>>,
    pub(crate) spec: OrEmpty<Spec<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(crate) struct Metadata<'a> {
    pub annotations: OrEmpty<BTreeMap<Text<'a>, Text<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(crate) struct Spec<'a> {
    pub host_network: OrEmpty<bool>,
    #[serde(rename = "hostPID")]
    pub host_pid: OrEmpty<bool>,
    #[serde(rename = "hostIPC")]
    pub host_ipc: OrEmpty<bool>,
    host_users: Option<bool>,
    pub os: OrEmpty<Named<'a>>,
    pub security_context: OrEmpty<SecurityContext<'a>>,
    volumes: List<BTreeMap<Text<'a>, Option<IgnoredAny>>>,
    init_containers: List<Container<'a>>,
    containers: List<Container<'a>>,
    ephemeral_containers: List<Container<'a>>,
}

impl<'a> Spec<'a> {
    /// Root in a user namespace is not root on the node, which the standards allow for since 1.35.
    pub(crate) fn is_excused_by_user_namespace(&self, version: Version) -> bool {
        version.is_at_least(35) && self.host_users == Some(false)
    }

    /// The init, regular and ephemeral containers.
    pub(crate) fn containers(&self) -> impl Iterator<Item = (Place, &Container<'a>)> {
        let lists = [
            ("initContainers", &self.init_containers),
            ("containers", &self.containers),
            ("ephemeralContainers", &self.ephemeral_containers),
        ];
        lists.into_iter().flat_map(|(list, containers)| {
            containers.iter().enumerate().map(move |(index, container)| (Place::Item(list, index), container))
        })
    }

    /// The pod's own, then each container's.
    pub(crate) fn security_contexts(&self) -> impl Iterator<Item = (Place, &SecurityContext<'a>)> {
        let containers = self.containers().map(|(at, container)| (at, &*container.security_context));
        [(Place::Spec, &*self.security_context)].into_iter().chain(containers)
    }

    /// The type of each volume, such as `hostPath`. A volume that names none becomes an `emptyDir`, which no level forbids.
    pub(crate) fn volume_sources(&self) -> impl Iterator<Item = (Place, &str)> {
        self.volumes.iter().enumerate().flat_map(|(index, volume)| {
            let sources = volume.iter().filter(|(field, value)| field.as_str() != "name" && value.is_some());
            sources.map(move |(source, _)| (Place::Item("volumes", index), source.as_str()))
        })
    }
}

/// A field path within a pod. It is spelt out only for a violation.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    Metadata,
    Spec,
    Item(&'static str, usize),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Metadata => f.write_str("metadata"),
            Self::Spec => f.write_str("spec"),
            Self::Item(list, index) => write!(f, "spec.{list}[{index}]"),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(crate) struct Container<'a> {
    pub name: Text<'a>,
    pub ports: List<Port>,
    pub security_context: OrEmpty<SecurityContext<'a>>,
    liveness_probe: OrEmpty<Handler<'a>>,
    readiness_probe: OrEmpty<Handler<'a>>,
    startup_probe: OrEmpty<Handler<'a>>,
    lifecycle: OrEmpty<Lifecycle<'a>>,
}

impl<'a> Container<'a> {
    /// What the kubelet does on the container's behalf, by field.
    pub(crate) fn handlers(&self) -> [(&'static str, &Handler<'a>); 5] {
        [
            ("livenessProbe", &self.liveness_probe),
            ("readinessProbe", &self.readiness_probe),
            ("startupProbe", &self.startup_probe),
            ("lifecycle.postStart", &self.lifecycle.post_start),
            ("lifecycle.preStop", &self.lifecycle.pre_stop),
        ]
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Port {
    pub host_port: OrEmpty<i32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Lifecycle<'a> {
    post_start: OrEmpty<Handler<'a>>,
    pre_stop: OrEmpty<Handler<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(crate) struct Handler<'a> {
    pub http_get: OrEmpty<Connection<'a>>,
    pub tcp_socket: OrEmpty<Connection<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(crate) struct Connection<'a> {
    pub host: Text<'a>,
}

/// A pod's or a container's. An `Option` is for a field whose absence differs from its empty value.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(crate) struct SecurityContext<'a> {
    pub app_armor_profile: Option<Profile<'a>>,
    pub run_as_non_root: Option<bool>,
    pub run_as_user: Option<i64>,
    pub se_linux_options: OrEmpty<SeLinuxOptions<'a>>,
    pub seccomp_profile: Option<Profile<'a>>,
    pub windows_options: OrEmpty<WindowsOptions>,

    // Only a pod has this.
    pub sysctls: List<Named<'a>>,

    // Only a container has these.
    pub allow_privilege_escalation: Option<bool>,
    pub capabilities: OrEmpty<Capabilities<'a>>,
    pub privileged: OrEmpty<bool>,
    pub proc_mount: Option<Text<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(crate) struct Profile<'a> {
    pub r#type: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(crate) struct SeLinuxOptions<'a> {
    pub r#type: Text<'a>,
    pub user: Text<'a>,
    pub role: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct WindowsOptions {
    pub host_process: OrEmpty<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(crate) struct Capabilities<'a> {
    pub add: List<Text<'a>>,
    pub drop: List<Text<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(crate) struct Named<'a> {
    pub name: Text<'a>,
}
