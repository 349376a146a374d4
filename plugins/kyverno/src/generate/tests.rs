use reeve_sdk::Field;
use serde_json::{Value, json};

use super::Generation;
use crate::{context::testing::Objects, variables::Scope};

const MAP: &str = "apiVersion: v1, kind: ConfigMap, name: a, namespace: shop";

fn compile(generate: &str, spec: Value) -> Result<Generation, String> {
    let rule: Value = serde_saphyr::from_str(&format!("generate: {{{generate}}}")).unwrap();
    Generation::compile(&Field::new("rule", &rule), &Field::new("spec", &spec)).map_err(|fault| fault.to_string())
}

fn generated(generate: &str, cluster: Vec<Value>) -> Result<Vec<Value>, String> {
    let (reader, given) = (Objects(cluster), json!({"list": ["x", null, "y"], "one": "z", "empty": "", "any": "*"}));
    let root = Scope::new(&reader);
    let objects = compile(generate, json!({}))?.wanted(&root.with("given", &given)).whole();
    Ok(objects.map_err(|error| error.to_string())?.into_iter().map(|it| it.object).collect())
}

#[test]
fn what_is_wrong_with_a_rule_is_named_with_its_field() {
    for (generate, expected) in [
        (format!("{MAP}, synchronise: true"), "rule.generate.synchronise"),
        ("kind: ConfigMap, name: a".into(), "rule.generate.apiVersion"),
        ("apiVersion: v1, kind: ConfigMap".into(), "rule.generate.name"),
        (format!("{MAP}, data: {{}}, clone: {{name: b}}"), "only one of"),
        (format!("{MAP}, clone: {{namespace: b}}"), "rule.generate.clone.name"),
        ("cloneList: {namespace: a}".into(), "rule.generate.cloneList.kinds"),
        ("cloneList: {kinds: [v1/Secret]}".into(), "rule.generate.cloneList.namespace"),
        ("cloneList: {namespace: a, kinds: ['v1/*']}".into(), "is unsupported"),
        (format!("foreach: [{{{MAP}}}]"), "rule.generate.foreach[0].list"),
        (format!("data: {{}}, foreach: [{{list: a, {MAP}}}]"), "beside"),
        (format!("{MAP}, synchronize: 'true'"), "rule.generate.synchronize"),
    ] {
        let fault = compile(&generate, json!({})).err().unwrap_or_default();
        assert!(fault.contains(expected), "{generate}: {fault}");
    }
}

#[test]
fn a_rules_own_generate_existing_wins_over_the_policys() {
    for (own, of_policy, expected) in
        [("", true, true), ("generateExisting: false", true, false), ("generateExisting: true", false, true)]
    {
        let generation = compile(&format!("{MAP}, {own}"), json!({"generateExisting": of_policy})).unwrap();
        assert_eq!(generation.is_for_existing, expected);
    }
}

#[test]
fn names_and_lists_come_out_as_in_kyverno() {
    let each = |list| {
        format!(
            "foreach: [{{list: given.{list}, apiVersion: v1, kind: Pod, name: '{{{{element}}}}{{{{elementIndex}}}}'}}]"
        )
    };
    for (generate, expected) in [
        (format!("{MAP}, clone: {{}}, cloneList: {{}}"), Ok("a")),
        (each("list"), Ok("x0 y2")),
        (each("one"), Ok("z0")),
        (each("absent"), Err("failed to evaluate the list")),
        (MAP.replace("name: a", "name: '{{given.empty}}'"), Err("the name is empty")),
        (MAP.replace("name: a", "name: '{{given.list}}'"), Err("is not text")),
        (
            format!("{MAP}, data: {{metadata: {{labels: '{{{{given.one}}}}'}}}}"),
            Err("metadata.labels of ConfigMap shop/a is not a map"),
        ),
        ("cloneList: {namespace: '{{given.any}}', kinds: [Secret]}".into(), Err("holds a wildcard")),
    ] {
        let names = |objects: Vec<Value>| {
            Vec::from_iter(objects.iter().filter_map(|it| it["metadata"]["name"].as_str())).join(" ")
        };
        match (generated(&generate, Vec::new()).map(names), expected) {
            (Ok(found), Ok(expected)) => assert_eq!(found, expected),
            (Err(found), Err(expected)) => assert!(found.contains(expected), "{found}"),
            (found, _) => panic!("{generate}: {found:?}"),
        }
    }
}

#[test]
fn a_clone_has_nothing_that_belongs_to_its_source_alone() {
    let source = json!({
        "apiVersion": "v1", "kind": "Secret", "data": {"a": "Yg=="}, "status": {},
        "metadata": {
            "name": "b", "namespace": "ops", "uid": "1", "resourceVersion": "2", "finalizers": ["f"], "ownerReferences": [{}],
            "labels": {"kept": "1", "reeve.dev/plugin": "other", "generate.kyverno.io/clone-source": ""},
            "annotations": {"kept": "2", "reeve.dev/owner": "{}", "kubectl.kubernetes.io/last-applied-configuration": "{}"},
        },
    });
    let clone = |namespace: &str, source: &Value| {
        let generate = format!(
            "apiVersion: v1, kind: Secret, name: a, namespace: {namespace}, clone: {{namespace: ops, name: b}}"
        );
        generated(&generate, vec![source.clone()])
    };
    let metadata = json!({"name": "a", "namespace": "shop", "labels": {"kept": "1"}, "annotations": {"kept": "2"}});
    assert_eq!(
        clone("shop", &source),
        Ok(vec![json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "Yg=="}, "metadata": metadata})])
    );
    assert!(clone("ops", &source).unwrap()[0]["metadata"]["ownerReferences"].is_array());

    for (field, value, expected) in
        [("data", json!({"a": "***"}), "is masked"), ("unreadable", json!(true), "nested too deeply")]
    {
        let mut incomplete = source.clone();
        incomplete[field] = value;
        assert!(clone("shop", &incomplete).unwrap_err().contains(expected));
    }
}
