use reeve_sdk::Field;
use serde_json::{Value, json};

use super::Targets;
use crate::{context::testing::Objects, outcome::Mutated, variables::Scope};

/// The names of the ConfigMaps that are changed, with a `!` for each that a second time would change again.
fn changed(target: &str, patch: &str) -> Result<String, String> {
    let mutate = format!(
        "mutate: {{targets: [{{apiVersion: v1, {target}}}], patchStrategicMerge: {{data: {{log: '{patch}'}}}}}}"
    );
    let rule: Value = serde_saphyr::from_str(&mutate).unwrap();
    let targets =
        Targets::compile(&Field::new("rule", &rule), &Field::new("spec", &json!({}))).map_err(|it| it.to_string())?;
    let map = |(namespace, name)| {
        let metadata = json!({"namespace": namespace, "name": name, "labels": {"of": namespace}});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"log": name}})
    };
    let reader = Objects([("ops", "db"), ("shop", "web-1"), ("shop", "web-2")].map(map).into());
    let (root, given) = (Scope::new(&reader), json!({"shop": "shop", "empty": "", "any": "*"}));
    let found = targets.mutated(&root.with("given", &given)).map_err(|error| error.to_string())?;
    let changed = found.iter().filter(|it| matches!(it.result, Ok(Mutated::Changed(_))));
    Ok(Vec::from_iter(changed.map(|it| format!("{}{}", it.target.name, if it.is_idempotent { "" } else { "!" })))
        .join(" "))
}

#[test]
fn only_the_policys_own_text_widens_the_choice_of_targets() {
    let unless_first = "preconditions: {all: [{key: '{{own}}', operator: NotEquals, value: web-1}]}";
    for (target, expected) in [
        ("", Ok("db web-1 web-2")),
        ("namespace: '{{given.shop}}'", Ok("web-1 web-2")),
        ("name: db", Ok("db")),
        ("namespace: 's*', name: 'web-?'", Ok("web-1 web-2")),
        ("namespace: shop, name: db", Ok("")),
        ("selector: {matchLabels: {of: '{{given.shop}}'}}", Ok("web-1 web-2")),
        ("selector: {matchExpressions: [{key: of, operator: NotIn, values: [shop]}]}", Ok("db")),
        (
            &format!("context: [{{name: own, variable: {{jmesPath: target.metadata.name}}}}], {unless_first}"),
            Ok("db web-2"),
        ),
        ("name: '{{given.empty}}'", Ok("")),
        ("namespace: '{{given.empty}}'", Ok("")),
        ("name: '{{given.any}}'", Err("holds a wildcard")),
        ("name: '{{given.absent}}'", Err("absent")),
        ("nmae: db", Err("rule.mutate.targets[0].nmae")),
    ] {
        match (changed(&format!("kind: ConfigMap, {target}"), "x"), expected) {
            (Ok(found), Ok(expected)) => assert_eq!(found, expected, "{target}"),
            (Err(found), Err(expected)) => assert!(found.contains(expected), "{found}"),
            (found, _) => panic!("{target}: {found:?}"),
        }
    }
}

#[test]
fn a_mutation_that_builds_on_the_target_is_known_not_to_be_idempotent() {
    assert_eq!(changed("kind: ConfigMap, name: db", "{{ @ }} plus one").unwrap(), "db!");
    assert_eq!(changed("kind: ConfigMap, name: db", "db").unwrap(), "");
}

#[test]
fn kinds_that_rights_can_not_be_asked_for_are_unsupported() {
    for kind in ["'*'", "'{{given.shop}}'", "Deployment/scale"] {
        assert!(changed(&format!("kind: {kind}"), "x").unwrap_err().contains("is unsupported"), "{kind}");
    }
}
