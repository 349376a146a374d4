//! The values that generated pods draw on. The odd ones are expected to be refused.

use serde_json::{Value, json};

#[rustfmt::skip]
pub(super) const CAPABILITIES: &[&str] = &[
    "AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "SETFCAP", "SETGID", "SETPCAP",
    "SETUID", "SYS_CHROOT",
];

/// The rest of Linux's, and other spellings.
#[rustfmt::skip]
pub(super) const ODD_CAPABILITIES: &[&str] = &[
    "AUDIT_CONTROL", "AUDIT_READ", "BLOCK_SUSPEND", "BPF", "CHECKPOINT_RESTORE", "DAC_READ_SEARCH", "IPC_LOCK",
    "IPC_OWNER", "LEASE", "LINUX_IMMUTABLE", "MAC_ADMIN", "MAC_OVERRIDE", "NET_ADMIN", "NET_BROADCAST", "NET_RAW",
    "PERFMON", "SYSLOG", "SYS_ADMIN", "SYS_BOOT", "SYS_MODULE", "SYS_NICE", "SYS_PACCT", "SYS_PTRACE", "SYS_RAWIO",
    "SYS_RESOURCE", "SYS_TIME", "SYS_TTY_CONFIG", "WAKE_ALARM", "ALL", "CAP_CHOWN", "net_bind_service", "",
];

#[rustfmt::skip]
pub(super) const SYSCTLS: &[&str] = &[
    "kernel.shm_rmid_forced", "net.ipv4.ip_local_port_range", "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start", "net.ipv4.ping_group_range", "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl", "net.ipv4.tcp_keepalive_probes", "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_rmem", "net.ipv4.tcp_syncookies", "net.ipv4.tcp_wmem",
];

#[rustfmt::skip]
pub(super) const ODD_SYSCTLS: &[&str] = &[
    "kernel.msgmax", "kernel.shmmax", "net.core.somaxconn", "net.ipv4.ip_forward", "net.ipv4.tcp_notsent_lowat",
    "net.ipv4.tcp_slow_start_after_idle", "net/ipv4/tcp_syncookies",
];

pub(super) fn volumes() -> Value {
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    json!([
        {},
        {"hostPath": null},
        {"configMap": {"name": "a"}},
        {"csi": {"driver": "a.invalid"}},
        {"downwardAPI": {}},
        {"emptyDir": {}},
        {"ephemeral": {"volumeClaimTemplate": {"spec": claim}}},
        {"image": {"reference": "a"}},
        {"persistentVolumeClaim": {"claimName": "a"}},
        {"projected": {"sources": []}},
        {"secret": {"secretName": "a"}},
    ])
}

/// Every other source of 1.34 but `hostPath`.
pub(super) fn odd_volumes() -> Value {
    json!([
        {"awsElasticBlockStore": {"volumeID": "a"}},
        {"azureDisk": {"diskName": "a", "diskURI": "https://a.invalid/a.vhd"}},
        {"azureFile": {"secretName": "a", "shareName": "a"}},
        {"cephfs": {"monitors": ["a.invalid"]}},
        {"cinder": {"volumeID": "a"}},
        {"fc": {"wwids": ["a"]}},
        {"flexVolume": {"driver": "a"}},
        {"flocker": {"datasetName": "a"}},
        {"gcePersistentDisk": {"pdName": "a"}},
        {"gitRepo": {"repository": "a"}},
        {"glusterfs": {"endpoints": "a", "path": "a"}},
        {"iscsi": {"targetPortal": "a.invalid", "iqn": "iqn.2001-04.invalid.a:a", "lun": 0}},
        {"nfs": {"server": "a.invalid", "path": "/a"}},
        {"photonPersistentDisk": {"pdID": "a"}},
        {"portworxVolume": {"volumeID": "a"}},
        {"quobyte": {"registry": "a.invalid:1", "volume": "a"}},
        {"rbd": {"monitors": ["a.invalid"], "image": "a"}},
        {"scaleIO": {"gateway": "a.invalid", "system": "a", "volumeName": "a", "secretRef": {"name": "a"}}},
        {"storageos": {"volumeName": "a"}},
        {"vsphereVolume": {"volumePath": "a"}},
    ])
}
