//! The fields of a pod that the standards name. The rest is skipped unread, which keeps a check fast.

use std::{collections::BTreeMap, fmt, ops::Deref};

use serde::{Deserialize, Deserializer, de::IgnoredAny};

use crate::version::Version;

/// Reads `null` as the empty value, as the API server does. A manifest has one wherever a key has nothing after it.
#[derive(Default)]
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

type Text = OrEmpty<String>;
type List<T> = OrEmpty<Vec<T>>;

/// A Pod, or a template of one.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub(crate) metadata: OrEmpty<Metadata>,
    pub(crate) spec: OrEmpty<Spec>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Metadata {
    pub annotations: OrEmpty<BTreeMap<String, Text>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    pub host_network: OrEmpty<bool>,
    #[serde(rename = "hostPID")]
    pub host_pid: OrEmpty<bool>,
    #[serde(rename = "hostIPC")]
    pub host_ipc: OrEmpty<bool>,
    host_users: Option<bool>,
    pub os: OrEmpty<Named>,
    pub security_context: OrEmpty<SecurityContext>,
    volumes: List<BTreeMap<String, Option<IgnoredAny>>>,
    init_containers: List<Container>,
    containers: List<Container>,
    ephemeral_containers: List<Container>,
}

impl Spec {
    /// Root in a user namespace is not root on the node, which the standards allow for since 1.35.
    pub(crate) fn is_excused_by_user_namespace(&self, version: Version) -> bool {
        version.is_at_least(35) && self.host_users == Some(false)
    }

    /// The init, regular and ephemeral containers.
    pub(crate) fn containers(&self) -> impl Iterator<Item = (Place, &Container)> {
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
    pub(crate) fn security_contexts(&self) -> impl Iterator<Item = (Place, &SecurityContext)> {
        let containers = self.containers().map(|(at, container)| (at, &*container.security_context));
        [(Place::Spec, &*self.security_context)].into_iter().chain(containers)
    }

    /// The type of each volume, such as `hostPath`. A volume that names none becomes an `emptyDir`, which no level forbids.
    pub(crate) fn volume_sources(&self) -> impl Iterator<Item = (Place, &str)> {
        self.volumes.iter().enumerate().flat_map(|(index, volume)| {
            let sources = volume.iter().filter(|(field, value)| *field != "name" && value.is_some());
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
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Container {
    pub name: Text,
    pub ports: List<Port>,
    pub security_context: OrEmpty<SecurityContext>,
    liveness_probe: OrEmpty<Handler>,
    readiness_probe: OrEmpty<Handler>,
    startup_probe: OrEmpty<Handler>,
    lifecycle: OrEmpty<Lifecycle>,
}

impl Container {
    /// What the kubelet does on the container's behalf, by field.
    pub(crate) fn handlers(&self) -> [(&'static str, &Handler); 5] {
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
#[serde(default, rename_all = "camelCase")]
struct Lifecycle {
    post_start: OrEmpty<Handler>,
    pre_stop: OrEmpty<Handler>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Handler {
    pub http_get: OrEmpty<Connection>,
    pub tcp_socket: OrEmpty<Connection>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Connection {
    pub host: Text,
}

/// A pod's or a container's. An `Option` is for a field whose absence differs from its empty value.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SecurityContext {
    pub app_armor_profile: Option<Profile>,
    pub run_as_non_root: Option<bool>,
    pub run_as_user: Option<i64>,
    pub se_linux_options: OrEmpty<SeLinuxOptions>,
    pub seccomp_profile: Option<Profile>,
    pub windows_options: OrEmpty<WindowsOptions>,

    // Only a pod has this.
    pub sysctls: List<Named>,

    // Only a container has these.
    pub allow_privilege_escalation: Option<bool>,
    pub capabilities: OrEmpty<Capabilities>,
    pub privileged: OrEmpty<bool>,
    pub proc_mount: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Profile {
    pub r#type: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct SeLinuxOptions {
    pub r#type: Text,
    pub user: Text,
    pub role: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct WindowsOptions {
    pub host_process: OrEmpty<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Capabilities {
    pub add: List<Text>,
    pub drop: List<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Named {
    pub name: Text,
}
