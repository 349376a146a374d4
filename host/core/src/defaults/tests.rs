//! An end-to-end test of `reeve audit` compares whole objects with a real API server's.

use serde_json::{Value, json};

use super::*;

fn defaulted(api_version: &str, kind: &str, spec: Value) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, "spec": spec});
    apply(&mut object);
    let once = object.clone();
    apply(&mut object);
    assert_eq!(object, once);
    object["spec"].take()
}

#[test]
fn a_pod_requests_its_limits_and_a_template_does_not() {
    let spec =
        json!({"containers": [{"resources": {"limits": {"cpu": 1, "memory": "1Gi"}, "requests": {"cpu": 0.5}}}]});
    let requests = |spec: &Value| spec["containers"][0]["resources"]["requests"].clone();
    assert_eq!(requests(&defaulted("v1", "Pod", spec.clone())), json!({"cpu": "500m", "memory": "1Gi"}));
    let deployment = defaulted("apps/v1", "Deployment", json!({"template": {"spec": spec}}));
    assert_eq!(requests(&deployment["template"]["spec"]), json!({"cpu": "500m"}));
}

#[test]
fn an_image_is_always_pulled_if_its_tag_is_latest_or_implied() {
    for (image, policy) in [
        ("web", "Always"),
        ("web:latest", "Always"),
        ("registry.example:5000/web", "Always"),
        ("web:latest@sha256:00", "Always"),
        ("web:1", "IfNotPresent"),
        ("web@sha256:00", "IfNotPresent"),
    ] {
        let spec = defaulted("v1", "Pod", json!({"containers": [{"image": image}]}));
        assert_eq!(spec["containers"][0]["imagePullPolicy"], policy, "{image}");
    }
}

#[test]
fn a_quantity_is_written_in_its_shortest_form() {
    for (given, expected) in [
        (json!(0), "0"),
        (json!(2), "2"),
        (json!(1000), "1k"),
        (json!(0.0001), "1m"),
        (json!("1500m"), "1500m"),
        (json!("2000m"), "2"),
        (json!("1.5Gi"), "1536Mi"),
        (json!("1024Mi"), "1Gi"),
        (json!("0.5Ki"), "512"),
        (json!("1e3"), "1e3"),
        (json!("lots"), "lots"),
        (json!("99999999999999999999999999999999999Ei"), "99999999999999999999999999999999999Ei"),
    ] {
        assert_eq!(defaulted("v1", "ResourceQuota", json!({"hard": {"cpu": given}}))["hard"]["cpu"], expected);
    }
}

#[test]
fn a_field_of_the_wrong_type_is_left_alone() {
    let kinds = [("v1", "Pod"), ("v1", "Service"), ("apps/v1", "StatefulSet"), ("batch/v1", "Job")];
    for wrong in [json!(1), json!("a"), json!([1])] {
        for (api_version, kind) in kinds {
            assert_eq!(defaulted(api_version, kind, wrong.clone()), wrong);
        }
        let container = json!({"resources": {"limits": {"cpu": 1}, "requests": wrong}});
        let spec = defaulted("v1", "Pod", json!({"volumes": [wrong], "containers": [wrong, container]}));
        assert_eq!((&spec["volumes"][0], &spec["containers"][0]), (&wrong, &wrong));
    }
}

#[test]
fn a_schema_gives_defaults_at_each_depth() {
    let port = json!({"properties": {"protocol": {"default": "TCP"}}});
    let properties = json!({"size": {"default": 1}, "ports": {"items": port}, "named": {"additionalProperties": port}});
    let schema = json!({"properties": {"spec": {"default": {}, "properties": properties}}});
    for (mut given, expected) in [
        (json!({}), json!({"size": 1})),
        (
            json!({"spec": {"size": 2, "ports": [{}], "named": {"a": {}}}}),
            json!({"size": 2, "ports": [{"protocol": "TCP"}], "named": {"a": {"protocol": "TCP"}}}),
        ),
    ] {
        apply_schema(&mut given, &schema);
        assert_eq!(given["spec"], expected);
    }
}
