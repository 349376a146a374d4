//! Each control at each level, from the cases in the YAML files here.

use reeve_sdk::prelude::*;

use super::{create, faulted_fields, merged};

const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    given: Value,
    /// The fields that both levels fault.
    #[serde(default)]
    baseline: Vec<String>,
    /// Those that only the restricted level faults.
    #[serde(default)]
    restricted: Vec<String>,
}

impl Case {
    fn all(yaml: &str) -> Vec<Self> {
        serde_saphyr::from_str(yaml).unwrap()
    }

    /// The case's fields are relative to `prefix`.
    fn check(&self, pod: &Value, prefix: &str) {
        let both = [&self.baseline[..], &self.restricted].concat();
        for (level, fields) in [("baseline", &self.baseline), ("restricted", &both)] {
            let mut expected: Vec<_> = fields.iter().map(|field| format!("{prefix}{field}")).collect();
            expected.sort();
            assert_eq!(faulted_fields(level, &create("Pod", pod)), expected, "{}, at {level}: {pod}", self.name);
        }
    }
}

fn hardened_container() -> Value {
    json!({"securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}})
}

fn hardened_pod() -> Value {
    json!({"spec": {
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [hardened_container()],
    }})
}

#[test]
fn a_pods_own_fields_are_held_to_each_level() {
    for case in Case::all(include_str!("pods.yaml")) {
        case.check(&merged(hardened_pod(), &case.given), "");
    }
}

#[test]
fn containers_of_every_sort_are_held_to_each_level() {
    for case in Case::all(include_str!("containers.yaml")) {
        for list in CONTAINER_LISTS {
            let mut pod = hardened_pod();
            pod["spec"][list] = json!([hardened_container(), merged(hardened_container(), &case.given)]);
            case.check(&pod, &format!("spec.{list}[1]."));
        }
    }
}

#[test]
fn a_manifest_is_judged_as_the_api_server_would_complete_it() {
    for case in Case::all(include_str!("manifests.yaml")) {
        case.check(&case.given, "");
    }
}
