#![expect(dead_code, reason = "most types here are only parsed")]

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{json, value::RawValue};

use super::*;

fn pod() -> Value {
    json!({
        "kind": "Pod",
        "metadata": {"name": "web", "labels": {"a/b": "1", "c": "2"}, "annotations": {"large": "…"}},
        "spec": {"nodeName": "n\"1", "hostPID": true, "containers": [{"image": "a", "env": []}, {"name": "b"}]},
        "status": {"phase": "Running"},
    })
}

fn shown(pointers: &[&str]) -> String {
    let fields = Fields::of_object(pointers).unwrap();
    fields.announce(&fields.cut(&pod().to_string()).unwrap())
}

fn refusal<T: DeserializeOwned>(pointers: &[&str]) -> String {
    let error = parse_object::<T>(&shown(pointers)).err().expect("it was parsed").to_string();
    error.split(" at line").next().unwrap().to_owned()
}

#[derive(Deserialize)]
struct Pod<Spec> {
    spec: Spec,
}

#[derive(Deserialize)]
struct Containers<Container> {
    containers: Option<Vec<Container>>,
}

#[derive(Deserialize)]
struct Image {
    image: Option<String>,
}

#[test]
fn an_object_keeps_its_name_the_declared_fields_and_the_maps_above_them() {
    let fields = ["/spec/nodeName", "/spec/containers/*/image", "/metadata/labels/a~1b", "/status/podIP", "/data/a"];
    let cut = Fields::of_object(fields).unwrap().cut(&serde_json::to_string_pretty(&pod()).unwrap()).unwrap();
    let expected = json!({
        "kind": "Pod",
        "metadata": {"name": "web", "labels": {"a/b": "1"}},
        "spec": {"nodeName": "n\"1", "containers": [{"image": "a"}, {}]},
        "status": {},
    });
    assert_eq!(serde_json::from_str::<Value>(&cut).unwrap(), expected);
}

#[test]
fn a_value_of_another_shape_than_was_declared_is_kept_as_it_is() {
    let fields = Fields::of_object(["/spec/a", "/status/*/a"]).unwrap();
    for odd in [json!(null), json!(true), json!(-1), json!(0.5), json!("a,"), json!([]), json!([1, [2]]), json!({})] {
        let text = json!({"spec": odd, "status": odd}).to_string();
        assert_eq!(fields.cut(&text).unwrap(), text);
    }
    assert!(fields.cut(r#"{"spec": {"a": 1}"#).is_err());
}

#[test]
fn a_field_covers_what_is_below_it_in_whichever_order_they_are_declared() {
    let fields = Fields::of_object(["/spec/a/b", "/spec/a", "/status/*/c"]).unwrap();
    assert_eq!(fields, Fields::of_object(["/status/*/c", "/spec/a", "/spec/a/b"]).unwrap());
    assert!(fields.covers(&["spec", "a", "z"]) && fields.covers(&["status", "any", "c"]));
    assert!(!fields.covers(&["spec"]) && !fields.covers(&["spec", "b"]));
}

#[test]
fn a_malformed_declaration_is_refused_with_its_pointer() {
    let too_deep = "/a".repeat(MAX_DEPTH + 1);
    for pointers in [&["spec.nodeName"][..], &[""], &["/spec/"], &[&too_deep], &["/spec/a", "/spec/*"]] {
        let error = Fields::of_object(pointers).unwrap_err().to_string();
        assert!(error.starts_with(&format!("has {:?}, ", pointers.last().unwrap())), "{error}");
    }
    assert!(Fields::of_object(["/*"]).is_err());
    assert!(Fields::of_object(vec!["/a"; MAX_POINTERS + 1]).is_err());
}

#[test]
fn declared_fields_are_parsed_borrowed_or_found_absent() {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Whole<'a> {
        kind: &'a str,
        metadata: IgnoredAny,
        spec: Containers<Image>,
        status: Value,
    }
    let text = shown(&["/spec/containers/*/image", "/spec/hostPID", "/status/*"]);
    let Whole { kind, spec, status, .. } = parse_object(&text).unwrap();
    let images = Vec::from_iter(spec.containers.unwrap().into_iter().map(|container| container.image));
    assert_eq!((kind, images, status), ("Pod", vec![Some("a".into()), None], pod()["status"].take()));
}

#[test]
fn a_type_with_an_undeclared_field_is_refused_whether_or_not_the_object_had_it() {
    #[derive(Deserialize)]
    struct Never {
        never: Option<bool>,
    }
    let undeclared = |pointer| format!("{pointer} is not among the declared fields");
    assert_eq!(refusal::<Pod<Option<Value>>>(&["/status"]), undeclared("/spec"));
    assert_eq!(refusal::<Pod<Option<Never>>>(&["/spec/nodeName"]), undeclared("/spec/never"));
    assert_eq!(refusal::<Pod<Containers<Image>>>(&["/spec/containers/*/name"]), undeclared("/spec/containers/*/image"));
}

#[test]
fn a_part_is_never_taken_for_the_whole() {
    let in_part = |place| format!("only some fields of {place} are declared, so it can't be read whole");
    assert_eq!(refusal::<Value>(&["/spec"]), in_part("the object"));
    assert_eq!(refusal::<Pod<Value>>(&["/spec/nodeName"]), in_part("/spec"));
    assert_eq!(refusal::<Pod<BTreeMap<String, Value>>>(&["/spec/nodeName"]), in_part("/spec"));
    assert_eq!(refusal::<Pod<Box<RawValue>>>(&["/spec/nodeName"]), in_part("/spec"));
    assert_eq!(refusal::<Pod<Containers<Value>>>(&["/spec/containers/*/name"]), in_part("/spec/containers/*"));
}

#[test]
fn an_object_cannot_pass_itself_off_as_cut() {
    let forged = json!({KEY: {"kind": true}, "spec": 1});
    assert_eq!(parse_object::<Value>(&forged.to_string()).unwrap(), forged);
}

#[test]
fn the_announcement_has_a_fixed_form_and_outlasts_a_recording() {
    let fields = Fields::exactly(["/spec/nodeName"]).unwrap();
    for (cut, text) in [
        (r#"{"spec":{}}"#, r#"{ "$fields":{"spec":{"nodeName":true}},"spec":{}}"#),
        ("{}", r#"{ "$fields":{"spec":{"nodeName":true}}}"#),
    ] {
        assert_eq!(fields.announce(cut), text);
        assert_eq!(Fields::restore(&serde_json::from_str(text).unwrap()), text);
    }
}

#[test]
fn keys_and_strings_may_hold_escapes_and_brackets() {
    let fields = Fields::of_object(["/spec/hostPID", "/spec/list/*/a"]).unwrap();
    let text = r#" { "x" : [ "\\" , "\"]}" , {"é" : "{"} ] , "sp\u0065c" : { "hostPID\\" : 1, "\"hostPID" : -1.5e+3,
        "\u0068ostPID" : true , "list" : [ { "b" : null , "a" : "}\"," } , { } , 2 ] , "y" : "é" } } "#;
    let expected = json!({"spec": {"hostPID": true, "list": [{"a": "}\","}, {}, 2]}});
    assert_eq!(serde_json::from_str::<Value>(&fields.cut(text).unwrap()).unwrap(), expected);
    for (end, _) in text.trim_end().char_indices() {
        assert!(fields.cut(&text[..end]).is_err(), "{}", &text[..end]);
    }
    let deep = format!(r#"{{"spec":{{"list":{}{}}}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    assert_eq!(fields.cut(&deep).unwrap(), deep);
}
