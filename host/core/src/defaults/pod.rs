//! The defaults of a pod's spec.

use serde_json::{Value, json};

use super::{
    fields::{drop_empty_lists, drop_false, each, fill},
    quantity,
};

const CONTAINERS: [&str; 3] = ["containers.*", "initContainers.*", "ephemeralContainers.*"];
/// `0644`.
const FILE_MODE: u32 = 420;

/// A Pod's spec gets more than a template's.
pub(super) fn pod(spec: &mut Value) {
    template(spec);
    fill(spec, "enableServiceLinks", true);
    let is_on_host_network = spec["hostNetwork"] == true;
    for containers in &CONTAINERS[..2] {
        each(spec, containers, &mut |container| {
            each(container, "resources", &mut request_the_limits);
            if is_on_host_network {
                each(container, "ports.*", &mut |port| {
                    let number = port["containerPort"].clone();
                    fill(port, "hostPort", number);
                });
            }
        });
    }
}

pub(super) fn template(spec: &mut Value) {
    drop_empty_lists(spec);
    drop_false(spec, "", &["hostNetwork", "hostPID", "hostIPC"]);
    fill(spec, "dnsPolicy", "ClusterFirst");
    fill(spec, "restartPolicy", "Always");
    fill(spec, "schedulerName", "default-scheduler");
    fill(spec, "securityContext", json!({}));
    fill(spec, "terminationGracePeriodSeconds", 30);
    // The second is an older name of the first, and the server keeps them equal.
    let names = ["serviceAccountName", "serviceAccount"];
    if let Some(account) = names.iter().find_map(|name| spec[name].as_str().filter(|it| !it.is_empty())) {
        let account = Value::from(account);
        names.into_iter().for_each(|name| spec[name] = account.clone());
    }
    CONTAINERS.into_iter().for_each(|containers| each(spec, containers, &mut container));
    each(spec, "volumes.*", &mut volume);
}

fn container(container: &mut Value) {
    let policy = pull_policy(container["image"].as_str().unwrap_or_default());
    fill(container, "imagePullPolicy", policy);
    fill(container, "terminationMessagePath", "/dev/termination-log");
    fill(container, "terminationMessagePolicy", "File");
    fill(container, "ports.*.protocol", "TCP");
    fill(container, "env.*.valueFrom.fieldRef.apiVersion", "v1");
    fill(container, "env.*.valueFrom.resourceFieldRef.divisor", "0");
    fill(container, "resources", json!({}));
    each(container, "resources.limits.*", &mut quantity::canonicalize);
    each(container, "resources.requests.*", &mut quantity::canonicalize);
    drop_false(container, "", &["stdin", "stdinOnce", "tty"]);
    drop_false(container, "volumeMounts.*", &["readOnly"]);
    for name in ["livenessProbe", "readinessProbe", "startupProbe"] {
        each(container, name, &mut probe);
    }
    each(container, "lifecycle.*", &mut handler);
}

fn pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').map_or((image, None), |(name, digest)| (name, Some(digest)));
    let last_part = name.rsplit('/').next().unwrap_or(name);
    match (last_part.split_once(':'), digest) {
        (Some((_, "latest")), _) => "Always",
        (None, None) if !image.is_empty() => "Always",
        _ => "IfNotPresent",
    }
}

fn probe(probe: &mut Value) {
    handler(probe);
    fill(probe, "grpc.service", "");
    for (name, default) in
        [("timeoutSeconds", 1), ("periodSeconds", 10), ("successThreshold", 1), ("failureThreshold", 3)]
    {
        fill(probe, name, default);
    }
}

fn handler(handler: &mut Value) {
    fill(handler, "httpGet.path", "/");
    fill(handler, "httpGet.scheme", "HTTP");
}

fn volume(volume: &mut Value) {
    if volume.as_object().is_some_and(|fields| fields.keys().all(|name| name == "name")) {
        volume["emptyDir"] = json!({});
    }
    for source in ["secret", "configMap", "downwardAPI", "projected"] {
        each(volume, source, &mut |source| fill(source, "defaultMode", FILE_MODE));
    }
    fill(volume, "hostPath.type", "");
    fill(volume, "downwardAPI.items.*.fieldRef.apiVersion", "v1");
    fill(volume, "projected.sources.*.downwardAPI.items.*.fieldRef.apiVersion", "v1");
    fill(volume, "projected.sources.*.serviceAccountToken.expirationSeconds", 3600);
    each(volume, "emptyDir.sizeLimit", &mut quantity::canonicalize);
}

fn request_the_limits(resources: &mut Value) {
    let Some(limits) = resources["limits"].as_object().filter(|limits| !limits.is_empty()).cloned() else { return };
    fill(resources, "requests", json!({}));
    if let Some(requests) = resources["requests"].as_object_mut() {
        limits.into_iter().for_each(|(name, limit)| _ = requests.entry(name).or_insert(limit));
    }
}
