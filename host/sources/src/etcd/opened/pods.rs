//! Which pods are an etcd's members. Each is sent the passwords that open it.

use std::{
    net::{IpAddr, SocketAddr},
    num::NonZeroU16,
};

use reeve_contract::{Kind, Selector};
use reeve_core::{Collection, Object};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Value, json};

/// No Kubernetes object has a longer name, but an owner reference may.
const MAX_NAME_BYTES: usize = 253;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Pods {
    #[serde(deserialize_with = "selector")]
    selector: Selector,
    /// Labels get copied to other pods, such as a backup Job's.
    controller: Option<Controller>,
    port: NonZeroU16,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Controller {
    kind: String,
    name: String,
}

fn selector<'de, D: Deserializer<'de>>(field: D) -> Result<Selector, D::Error> {
    let selector: Selector = String::deserialize(field)?.parse().map_err(D::Error::custom)?;
    selector.validate().map_err(D::Error::custom)?;
    if selector.is_empty() { Err(D::Error::custom("it is empty, and would match every pod")) } else { Ok(selector) }
}

/// A pod's own address and its controller. A tenant can give any pod the labels, but can't make this large.
///
/// A pod on the host's network has the node's address, and one that has ended may have lost its own.
pub(super) fn summarize(_: &Kind, object: &Object) -> Object {
    let pod = object.value();
    let is_its_own = pod["status"]["phase"] == "Running" && pod["spec"]["hostNetwork"] != true;
    let address = pod["status"]["podIP"].as_str().and_then(|address| address.parse::<IpAddr>().ok());
    let mut owners = pod["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    let owner = owners.find(|owner| owner["controller"] == true).unwrap_or(&Value::Null);
    let [kind, name] = ["kind", "name"].map(|field| owner[field].as_str().filter(|it| it.len() <= MAX_NAME_BYTES));
    object.with_body(&json!({"address": address.filter(|_| is_its_own), "kind": kind, "name": name}).to_string())
}

impl Pods {
    pub(super) fn collection(&self, namespace: &str) -> Collection {
        let mut pods = Collection::of(Kind::POD).in_namespace(namespace);
        pods.selection.labels = self.selector.clone();
        pods
    }

    /// Takes the [summary](summarize) of a pod of the [collection](Pods::collection).
    pub(super) fn endpoint(&self, scheme: &str, summary: &Object) -> Option<String> {
        let pod = summary.value();
        let address: IpAddr = pod["address"].as_str()?.parse().ok()?;
        let is_member = self.controller.as_ref().is_none_or(|it| pod["kind"] == it.kind && pod["name"] == it.name);
        is_member.then(|| format!("{scheme}://{}", SocketAddr::new(address, self.port.get())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_running_pod_of_the_controller_with_an_address_of_its_own_is_dialled() {
        let pods = json!({"selector": "a=b", "controller": {"kind": "StatefulSet", "name": "db"}, "port": 1});
        let pods = Pods::deserialize(pods).unwrap();
        let owned = |kind, name, controller| json!({"metadata": {"ownerReferences": [{"kind": kind, "name": name, "controller": controller}]}});
        let endpoint = |patch: Value| {
            let mut pod = owned("StatefulSet", "db", true);
            let status = json!({"phase": "Running", "podIP": "::1"});
            json_patch::merge(
                &mut pod,
                &json!({"metadata": {"namespace": "n", "name": "p", "labels": {"a": "b"}}, "status": status}),
            );
            json_patch::merge(&mut pod, &patch);
            let pod = pods.collection("n").held(&Object::new(pod).unwrap())?;
            pods.endpoint("http", &summarize(&Kind::POD, &pod))
        };
        assert_eq!(endpoint(json!({})).unwrap(), "http://[::1]:1");
        for patch in [
            json!({"metadata": {"labels": {"a": "c"}}}),
            json!({"metadata": {"namespace": "other"}}),
            json!({"metadata": {"ownerReferences": null}}),
            owned("Job", "db", true),
            owned("StatefulSet", "other", true),
            owned("StatefulSet", "db", false),
            json!({"spec": {"hostNetwork": true}}),
            json!({"status": {"phase": "Failed"}}),
        ] {
            assert_eq!(endpoint(patch.clone()), None, "{patch}");
        }
    }

    #[test]
    fn an_empty_selector_is_refused() {
        assert!(Pods::deserialize(json!({"selector": "", "port": 1})).is_err());
    }
}
