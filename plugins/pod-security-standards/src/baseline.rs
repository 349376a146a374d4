//! The baseline level: no known way out of a container. Each function is one control of the standard.

use crate::{
    pod::{Place, Pod, Profile, Spec},
    version::Version,
    violations::{Check, Findings, Violations},
};

/// What container runtimes grant anyway, less `NET_RAW`.
pub(crate) const CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

/// Each with the minor version that first allows it.
const SELINUX_TYPES: [(&str, u8); 5] =
    [("", 0), ("container_t", 0), ("container_init_t", 0), ("container_kvm_t", 0), ("container_engine_t", 31)];

/// These affect no other pod on the node. Each has the minor version that first allows it.
const SYSCTLS: [(&str, u8); 14] = [
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.ip_unprivileged_port_start", 0),
    ("net.ipv4.ping_group_range", 0),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_wmem", 32),
    ("net.ipv4.tcp_notsent_lowat", 37),
    ("net.ipv4.tcp_slow_start_after_idle", 37),
];

const POD_SECCOMP_ANNOTATION: &str = "seccomp.security.alpha.kubernetes.io/pod";
const CONTAINER_SECCOMP_ANNOTATION: &str = "container.seccomp.security.alpha.kubernetes.io/";
const APP_ARMOR_ANNOTATION: &str = "container.apparmor.security.beta.kubernetes.io/";

pub(crate) fn check(pod: &Pod, version: Version, violations: &mut Violations) {
    host_process(&pod.spec, violations.of(Check::WindowsHostProcess));
    host_namespaces(&pod.spec, violations.of(Check::HostNamespaces));
    privileged_containers(&pod.spec, violations.of(Check::Privileged));
    capabilities(&pod.spec, violations.of(Check::BaselineCapabilities));
    host_path_volumes(&pod.spec, violations.of(Check::HostPathVolumes));
    host_ports(&pod.spec, violations.of(Check::HostPorts));
    if version.is_at_least(34) {
        host_probes_and_hooks(&pod.spec, violations.of(Check::HostProbesAndHooks));
    }
    app_armor(pod, violations.of(Check::AppArmorProfile));
    selinux(&pod.spec, version, violations.of(Check::SeLinuxOptions));
    if !pod.spec.is_excused_by_user_namespace(version) {
        proc_mount(&pod.spec, violations.of(Check::ProcMount));
    }
    if version.is_at_least(19) {
        seccomp(&pod.spec, violations.of(Check::BaselineSeccompProfile));
    } else {
        seccomp_annotations(pod, violations.of(Check::BaselineSeccompProfile));
    }
    sysctls(&pod.spec, version, violations.of(Check::Sysctls));
}

fn host_process(spec: &Spec, mut findings: Findings) {
    for (at, context) in spec.security_contexts() {
        if *context.windows_options.host_process {
            findings.add(at, "securityContext.windowsOptions.hostProcess", "must not be true");
        }
    }
}

fn host_namespaces(spec: &Spec, mut findings: Findings) {
    let namespaces = [("hostNetwork", *spec.host_network), ("hostPID", *spec.host_pid), ("hostIPC", *spec.host_ipc)];
    for (field, is_shared) in namespaces {
        if is_shared {
            findings.add(Place::Spec, field, "must not be true");
        }
    }
}

fn privileged_containers(spec: &Spec, mut findings: Findings) {
    for (at, container) in spec.containers() {
        if *container.security_context.privileged {
            findings.add(at, "securityContext.privileged", "must not be true");
        }
    }
}

fn capabilities(spec: &Spec, mut findings: Findings) {
    for (at, container) in spec.containers() {
        for added in container.security_context.capabilities.add.iter().map(|name| name.as_str()) {
            if !CAPABILITIES.contains(&added) {
                findings.add_item(at, "securityContext.capabilities.add", added);
            }
        }
    }
}

fn host_path_volumes(spec: &Spec, mut findings: Findings) {
    for (at, source) in spec.volume_sources() {
        if source == "hostPath" {
            findings.add(at, source, "must not be set");
        }
    }
}

fn host_ports(spec: &Spec, mut findings: Findings) {
    for (at, container) in spec.containers() {
        for (index, port) in container.ports.iter().enumerate() {
            if *port.host_port != 0 {
                findings.add(at, format!("ports[{index}].hostPort"), "must not be set");
            } else if *spec.host_network && !findings.is_separate {
                // The API server fills it in for a Pod, but a template or a file has yet to pass through there.
                findings.add(at, format!("ports[{index}].hostPort"), "must not be set, as hostNetwork implies");
            }
        }
    }
}

/// With a host, a probe or a hook has the kubelet connect to anything that the node can reach.
fn host_probes_and_hooks(spec: &Spec, mut findings: Findings) {
    for (at, container) in spec.containers() {
        for (field, handler) in container.handlers() {
            for (action, connection) in [("httpGet", &handler.http_get), ("tcpSocket", &handler.tcp_socket)] {
                if !connection.host.is_empty() {
                    findings.add(at, format!("{field}.{action}.host"), "must not be set");
                }
            }
        }
    }
}

fn app_armor(pod: &Pod, mut findings: Findings) {
    for (at, context) in pod.spec.security_contexts() {
        if context.app_armor_profile.as_ref().is_some_and(|profile| !confines(profile)) {
            findings.add(at, "securityContext.appArmorProfile.type", "must be RuntimeDefault or Localhost");
        }
    }
    for (key, profile) in pod.metadata.annotations.iter() {
        let confines = matches!(profile.as_str(), "" | "runtime/default") || profile.starts_with("localhost/");
        if key.starts_with(APP_ARMOR_ANNOTATION) && !confines {
            findings.add(Place::Metadata, format!("annotations[{key}]"), "must be runtime/default or localhost/*");
        }
    }
}

fn selinux(spec: &Spec, version: Version, mut findings: Findings) {
    for (at, context) in spec.security_contexts() {
        let options = &context.se_linux_options;
        if !is_listed(&SELINUX_TYPES, &options.r#type, version) {
            findings.add(
                at,
                "securityContext.seLinuxOptions.type",
                format!("must not be {:?}", options.r#type.as_str()),
            );
        }
        if !options.user.is_empty() {
            findings.add(at, "securityContext.seLinuxOptions.user", "must not be set");
        }
        if !options.role.is_empty() {
            findings.add(at, "securityContext.seLinuxOptions.role", "must not be set");
        }
    }
}

pub(crate) fn proc_mount(spec: &Spec, mut findings: Findings) {
    for (at, container) in spec.containers() {
        if container.security_context.proc_mount.as_ref().is_some_and(|mount| mount.as_str() != "Default") {
            findings.add(at, "securityContext.procMount", "must be Default");
        }
    }
}

pub(crate) fn seccomp(spec: &Spec, mut findings: Findings) {
    for (at, context) in spec.security_contexts() {
        if context.seccomp_profile.as_ref().is_some_and(|profile| !confines(profile)) {
            findings.add(at, "securityContext.seccompProfile.type", "must be RuntimeDefault or Localhost");
        }
    }
}

fn seccomp_annotations(pod: &Pod, mut findings: Findings) {
    let of_containers =
        pod.spec.containers().map(|(_, container)| format!("{CONTAINER_SECCOMP_ANNOTATION}{}", container.name));
    let confines =
        |profile: &str| matches!(profile, "runtime/default" | "docker/default") || profile.starts_with("localhost/");
    for key in [POD_SECCOMP_ANNOTATION.to_owned()].into_iter().chain(of_containers) {
        if pod.metadata.annotations.get(key.as_str()).is_some_and(|profile| !confines(profile)) {
            findings.add(Place::Metadata, format!("annotations[{key}]"), "must be runtime/default or localhost/*");
        }
    }
}

fn sysctls(spec: &Spec, version: Version, mut findings: Findings) {
    for (index, sysctl) in spec.security_context.sysctls.iter().enumerate() {
        let name = sysctl.name.as_str();
        if !is_listed(&SYSCTLS, name, version) {
            let field = format!("securityContext.sysctls[{index}].name");
            findings.add(Place::Spec, field, format!("must not be {name:?}"));
        }
    }
}

fn is_listed(list: &[(&str, u8)], name: &str, version: Version) -> bool {
    list.iter().any(|(listed, since)| *listed == name && version.is_at_least(*since))
}

fn confines(profile: &Profile) -> bool {
    matches!(profile.r#type.as_str(), "RuntimeDefault" | "Localhost")
}
