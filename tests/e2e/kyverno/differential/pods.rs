//! `podSecurity` rules with exclusions, and pods that are nearly restricted.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Trial, pick, text};
use crate::seeded::without_nulls;

/// Kyverno refuses a baseline rule that excludes one of these.
const ONLY_RESTRICTED: [&str; 4] =
    ["Privilege Escalation", "Running as Non-root", "Running as Non-root user", "Volume Types"];

pub(super) fn trial(random: &mut Rng) -> Trial {
    let rules = (0..25).map(|_| {
        let level = pick(random, json!(["baseline", "restricted"]));
        let mut exclude = Vec::from_iter((0..random.u8(..6)).map(|_| exclusion(random)));
        exclude.retain(|it| level == "restricted" || !ONLY_RESTRICTED.contains(&text(&it["controlName"])));
        let version = pick(random, json!(["latest", "v1.24", "v1.29"]));
        json!({"validate": {"podSecurity": {"level": level, "version": version, "exclude": exclude}}})
    });
    Trial { rules: rules.collect(), objects: (0..40).map(|_| pod(random)).collect() }
}

fn only(control: &str, images: &Value, field: &str, values: Value) -> Value {
    json!({"controlName": control, "images": images, "restrictedField": field, "values": values})
}

fn exclusion(random: &mut Rng) -> Value {
    let images = pick(random, json!([["*"], ["a*"], ["b:1", "c:1"]]));
    let added = "spec.containers[*].securityContext.capabilities.add";
    let choices = json!([
        {"controlName": "Host Namespaces"},
        {"controlName": "HostPath Volumes"},
        {"controlName": "Volume Types"},
        {"controlName": "Sysctls"},
        {"controlName": "SELinux"},
        {"controlName": "Running as Non-root user"},
        {"controlName": "Running as Non-root user", "images": images},
        {"controlName": "Running as Non-root", "images": images},
        {"controlName": "Capabilities", "images": images},
        {"controlName": "Host Ports", "images": images},
        {"controlName": "Privileged Containers", "images": images},
        {"controlName": "Privilege Escalation", "images": images},
        {"controlName": "/proc Mount Type", "images": images},
        {"controlName": "Seccomp", "images": images},
        only("Capabilities", &images, added, json!(["NET_*", "CHOWN"])),
        only("Host Ports", &images, "spec.containers[*].ports[*].hostPort", json!(["80"])),
        only("Host Namespaces", &json!([]), "spec.hostPID", json!(["true"])),
        only("HostPath Volumes", &json!([]), "spec.volumes[*].hostPath", json!(["/var/*"])),
    ]);
    pick(random, choices)
}

/// Mostly `usual`.
fn seldom(random: &mut Rng, usual: Value, others: Value) -> Value {
    if random.u8(..12) == 0 { pick(random, others) } else { usual }
}

fn pod(random: &mut Rng) -> Value {
    let host_path = |path: &str| json!([{"name": "v", "hostPath": {"path": path}}]);
    let nfs = json!([{"name": "v", "nfs": {"server": "s", "path": "/"}}]);
    let sysctls = ["kernel.msgmax", "net.ipv4.tcp_fin_timeout"].map(|name| json!([{"name": name, "value": "1"}]));
    without_nulls(json!({"apiVersion": "v1", "kind": "Pod", "spec": {
        "hostPID": seldom(random, Value::Null, json!([true])),
        "hostIPC": seldom(random, Value::Null, json!([true, false])),
        "volumes": seldom(random, Value::Null, json!([host_path("/var/log"), host_path("/etc"), nfs])),
        "securityContext": {
            "runAsNonRoot": seldom(random, json!(true), json!([false, null])),
            "runAsUser": seldom(random, Value::Null, json!([0, 1])),
            "seccompProfile": {"type": seldom(random, json!("RuntimeDefault"), json!(["Unconfined"]))},
            "seLinuxOptions": seldom(random, Value::Null, json!([{"type": "spc_t"}, {"user": "u"}])),
            "sysctls": seldom(random, Value::Null, json!(sysctls)),
        },
        "initContainers": random.bool().then(|| [container(random, "c")]),
        "containers": [container(random, "a"), container(random, "b")],
    }}))
}

fn container(random: &mut Rng, name: &str) -> Value {
    let port = |port: u16| json!([{"containerPort": 1, "hostPort": port}]);
    let added = json!([["NET_RAW"], ["CHOWN", "NET_BIND_SERVICE"], ["SYS_ADMIN", "NET_ADMIN"]]);
    json!({
        "name": name,
        "image": format!("{name}:1"),
        "ports": seldom(random, Value::Null, json!([port(80), port(81)])),
        "securityContext": {
            "allowPrivilegeEscalation": seldom(random, json!(false), json!([true, null])),
            "capabilities": {
                "drop": seldom(random, json!(["ALL"]), json!([["KILL"], null])),
                "add": seldom(random, Value::Null, added),
            },
            "privileged": seldom(random, Value::Null, json!([true, false])),
            "procMount": seldom(random, Value::Null, json!(["Unmasked", "Default"])),
            "runAsNonRoot": seldom(random, Value::Null, json!([true, false])),
            "runAsUser": seldom(random, Value::Null, json!([0, 1])),
            "seccompProfile": seldom(random, Value::Null, json!([{"type": "Unconfined"}])),
        },
    })
}
