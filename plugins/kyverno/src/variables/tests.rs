use std::{borrow::Cow, cell::Cell, time::SystemTime};

use reeve_sdk::{Field, Filter, Kind, Metadata, ObjectRef, ReadError, Review};
use serde_json::{Value, json};

use super::{
    testing::{assert_gives, creation, in_scope, yaml},
    *,
};
use crate::{
    discovery::Resource,
    error::{Error, Result},
};

/// Variables alone never read.
struct NoReads;

impl Reader for NoReads {
    fn get(&self, target: &ObjectRef) -> Result<Option<Value>, ReadError> {
        panic!("{target} was read")
    }

    fn list(&self, kind: &Kind, _: &Filter) -> Result<Vec<Value>, ReadError> {
        panic!("{kind} was listed")
    }

    fn list_metadata(&self, kind: &Kind, _: &Filter) -> Result<Vec<Metadata>, ReadError> {
        panic!("{kind} was listed")
    }

    fn resource(&self, _: &str, plural: &str) -> Result<Option<Resource>, ReadError> {
        panic!("{plural} was looked up")
    }

    fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH
    }
}

fn pod() -> Value {
    yaml(
        r#"
        kind: Pod
        metadata:
          name: web
          labels: {app: shop, shop: blue}
          annotations:
            variable: "{{ request.userInfo.username }}"
            reference: $(/secret)
            quote: "x' || request.userInfo.username || '"
            path: request.userInfo.username
        spec:
          priority: 5
          containers: [{name: a, image: nginx}, {name: b, image: "registry.example:5/team/app:1"}]
        "#,
    )
}

fn evaluate(template: &Value, scope: &Scope) -> Result<Value> {
    Template::compile(&Field::new("field", template))?.evaluate(scope).map(Cow::into_owned)
}

/// Each line is a string, ` => `, and what it gives.
#[track_caller]
fn check(scope: &Scope, table: &str) {
    for line in table.trim().lines() {
        let (text, expected) = line.trim().split_once(" => ").unwrap();
        assert_gives(text, evaluate(&json!(text), scope), expected);
    }
}

fn of_pod<T>(run: impl FnOnce(&Scope) -> T) -> T {
    in_scope(&NoReads, &creation(&pod()), run)
}

#[test]
fn a_lone_variable_keeps_its_type_and_any_other_becomes_text() {
    let table = r#"
        {{ request.object.spec.priority }} => 5
        {{request.object.spec.priority}}{{request.name}} => 5web
        p{{- request.object.spec.priority }} => p5
        {{ request.object.spec.containers[].name }} => [a, b]
        is {{ request.object.spec.containers[].name }} {{ request.oldObject.spec }} => 'is ["a","b"] null'
        {"a":{{ request.object.spec.priority }}} => '{"a":5}'
        {{ request.object.{n: {m: kind}} }} => {n: {m: Pod}}
        \{{ a }} and \$(B) => '{{ a }} and $(B)'
        \{{ a {{ request.name }} }} => '{{ a web }}'
        {{ open and {{ request.name }} => '{{ open and web'
        {{ request.object.metadata.labels.{{ request.object.metadata.labels.app }} }} => blue
        {{ to_upper('{{ request.name }}-{{ to_upper('{{ request.namespace }}') }}') }} => WEB-SHOP
    "#;
    of_pod(|scope| check(scope, table));
}

#[test]
fn what_cannot_be_resolved_is_an_error_that_names_its_field() {
    let table = r#"
        {{ request.object.spec.x }} => error: failed to resolve request.object.spec.x at field: Unknown key "x" in path
        {{ nothing }} => error: Unknown key "nothing"
        {{ '{{ nothing }}' || 'default' }} => error: Unknown key "nothing"
        {{ length(request.object.spec.priority) }} => error: JMESPath function 'length'
        {{ a b }} => error: field: `a b` is not valid JMESPath
        {{ @ | no_such_function(@) }} => error: unknown function
        {{}} => error: not valid JMESPath
        {{'{{'{{'{{'{{'{{'{{'{{'{{a}}'}}'}}'}}'}}'}}'}}'}}'}} => error: nested at most 8 deep
    "#;
    of_pod(|scope| check(scope, table));
    assert!(matches!(of_pod(|scope| evaluate(&json!("{{ a }}"), scope)), Err(Error::Unresolved(_))));
}

#[test]
fn text_from_an_object_is_never_evaluated() {
    let table = r#"
        {{ it.variable }} => '{{ request.userInfo.username }}'
        a {{ it.variable }} => 'a {{ request.userInfo.username }}'
        {{ '{{ it.variable }}' }} => '{{ request.userInfo.username }}'
        a {{ it.reference }} => a $(/secret)
        {{ '{{ it.quote }}' }} => x' || request.userInfo.username || '
        {{ {{ it.path }} }} => error: an expression that comes from a variable is unsupported
        {{ to_string({{ it.path }}) }} => error: a variable whose name comes from a variable is unsupported
        {{ request.{{ 'userInfo.username' }} }} => error: Unknown key "userInfo.username"
    "#;
    of_pod(|scope| check(&scope.with("it", &pod()["metadata"]["annotations"]), table));
}

#[test]
fn a_request_gives_its_attributes_and_its_service_account() {
    let table = r#"
        {{ request.[operation, namespace, name, dryRun, object.kind] }} => [CREATE, shop, web, false, Pod]
        {{ request.userInfo }} => {username: "system:serviceaccount:ci:deployer", groups: [staff]}
        {{ serviceAccountNamespace }}/{{ serviceAccountName }} => ci/deployer
        {{ request.subResource || 'none' }} => none
        {{ time_now_utc() }} => '1970-01-01T00:00:00Z'
    "#;
    of_pod(|scope| check(scope, table));
    let mut review = creation(&pod());
    review.subject.user = "a-user-whose-name-is-long:with:colons".into();
    in_scope(&NoReads, &review, |scope| check(scope, "{{ serviceAccountName }} => ''"));
}

#[test]
fn on_a_delete_a_variable_reads_the_old_object_but_a_query_does_not() {
    let review = creation(&pod());
    let review = Review { operation: "DELETE".into(), old_object: review.object.clone(), object: None, ..review };
    in_scope(&NoReads, &review, |scope| {
        check(scope, "{{ request.object.metadata.name }} => web");
        let query = Query::compile(&Field::new("list", &json!("request.object.kind"))).unwrap();
        assert_eq!(query.evaluate(scope).unwrap().as_ref(), &Value::Null);
    });
}

#[test]
fn a_later_frame_hides_an_earlier_one() {
    let (changed, outer, inner) =
        (yaml("{kind: Pod, spec: {containers: [{name: c, image: c}]}}"), json!("o"), json!("i"));
    let calls = Cell::new(0);
    let roles = || Ok(json!([calls.replace(calls.get() + 1)]));
    of_pod(|scope| {
        let scope = scope.with_object(&changed);
        let scope = scope.with_lazy("request.roles", &roles);
        let scope = scope.with_element(&outer, 3, 0);
        let scope = scope.with_element(&inner, 4, 1);
        check(&scope, "{{ [keys(images.containers), request.name] }} => [[c], web]");
        assert_eq!(calls.get(), 0);
        let table = "
            {{ request.roles }} => [0]
            {{ request.[roles, object.metadata, name] }} => [[0], null, web]
            {{ [element, element0, element1, element2] }} => [i, o, i, null]
            {{ [elementIndex, elementIndex0, elementIndex1] }} => [4, 3, 4]
        ";
        check(&scope, table);
    });
}

#[test]
fn a_tests_values_are_merged_over_the_request() {
    let values = yaml(
        r#"{request.namespace: lab, 'request.object.metadata.labels."a.b/c"': d,
            list.data: {k: v}, each: {$foreach: [x, z]}}"#,
    );
    let table = r#"
        {{ [request.namespace, request.name] }} => [lab, web]
        {{ request.object.metadata.labels }} => {app: shop, shop: blue, a.b/c: d}
        {{ [list, list.data.k, each] }} => [{data: {k: v}}, v, z]
        {{ list.data.other }} => error: Unknown key
    "#;
    of_pod(|scope| check(&scope.with_values(values.as_object().unwrap()).with_element(&json!(0), 1, 0), table));
}

#[test]
fn images_are_completed_as_kyverno_does() {
    let table = "
        {{ images.containers.a.[registry, tag, reference] }} => [docker.io, latest, 'docker.io/nginx:latest']
        {{ images.containers.b.[registry, path, name, tag] }} => ['registry.example:5', team/app, app, '1']
        {{ images.containers.b.jsonPointer }} => /spec/containers/1/image
        {{ images.initContainers.*.name || 'none' }} => none
    ";
    of_pod(|scope| check(scope, table));
    let job =
        "{kind: CronJob, spec: {jobTemplate: {spec: {template: {spec: {initContainers: [{name: i, image: a}]}}}}}}";
    for (object, expected) in [
        (job, "{{ keys(images.initContainers) }} => [i]"),
        ("{kind: Service}", "{{ images }} => error: Unknown key \"images\""),
        ("{kind: Pod, spec: {containers: [{name: a, image: 'A B'}]}}", "{{ images.*[] || 'x' }} => error: /0/image"),
        (
            "{kind: Pod, spec: {containers: [{name: a, image: a}, {name: a, image: b}]}}",
            "{{ images }} => error: same name",
        ),
    ] {
        in_scope(&NoReads, &creation(&yaml(object)), |scope| check(scope, expected));
    }
}

#[test]
fn extractors_find_the_images_of_other_kinds() {
    let extractors = yaml(
        r#"Task: [{path: /spec/steps/*/image},
            {name: disks, path: /spec/disks/*, key: id, value: url, jmesPath: "trim_prefix(@, 'docker://')"}]"#,
    );
    let extractors = ImageExtractors::compile(&Field::new("imageExtractors", &extractors)).unwrap();
    let task = yaml("{kind: Task, spec: {steps: [{image: a}, {}], disks: [{id: root, url: 'docker://b:1'}]}}");
    let table = "{{ [keys(images.custom), images.disks.root.tag] }} => [[/spec/steps/0/image], '1']";
    in_scope(&NoReads, &creation(&task), |scope| check(&scope.with_image_extractors(&extractors), table));
}

#[test]
fn a_tree_has_variables_in_its_keys_and_references_to_itself() {
    for (tree, expected) in [
        ("{'{{ request.name }}': ['{{ request.object.spec.priority }}', 1]}", "{web: [5, 1]}"),
        ("{web: a, '{{ request.name }}': b}", "error: two keys"),
        (
            "{=(limits): {cpu: 2}, requests: {cpu: $(<=./../../limits/cpu)}}",
            "{=(limits): {cpu: 2}, requests: {cpu: <=2}}",
        ),
        ("{l: [{a: x, b: 'is $(./../a) too'}], c: $(/l/0/a)}", "{l: [{a: x, b: is x too}], c: x}"),
        ("{a: $(NAME)}", r"error: field.a: $(NAME) refers to no string or number here; write \$(NAME) for text"),
        ("{a: $(./../b), b: $(./../a)}", "error: refers to no string"),
        ("{spec: {containers: [{(name): '{{ @ }}-{{@}}'}]}}", "{spec: {containers: [{(name): a-a}]}}"),
    ] {
        assert_gives(tree, of_pod(|scope| evaluate(&yaml(tree), scope)), expected);
    }
    let target = yaml("{kind: Target}");
    let found = of_pod(|scope| evaluate(&yaml("{kind: '{{ @ }}'}"), &scope.with("target", &target)));
    assert_eq!(found, Ok(target.clone()));
}

#[test]
fn constants_and_parts_of_the_object_are_borrowed() {
    for tree in [yaml(r"{a: [1, '\{{ b }}']}"), json!("{{ request.object.spec.containers[0] }}")] {
        let template = Template::compile(&Field::new("", &tree)).unwrap();
        assert!(of_pod(|scope| matches!(template.evaluate(scope), Ok(Cow::Borrowed(_)))), "{tree}");
    }
}

#[test]
fn random_text_differs_for_each_field_element_and_request() {
    let tree = yaml(r#"["{{ random('[a-z]{20}') }}", "{{ random('[a-z]{20}') }}"]"#);
    let draw = |uid: &str, index| {
        let review = creation(&json!({"kind": "Pod", "metadata": {"uid": uid}}));
        in_scope(&NoReads, &review, |scope| evaluate(&tree, &scope.with_element(&Value::Null, index, 0)).unwrap())
    };
    let first = draw("a", 0);
    assert_eq!(first, draw("a", 0));
    assert!(first[0] != first[1] && first != draw("b", 0) && first != draw("a", 1));
}

#[test]
fn a_string_cannot_grow_without_bound() {
    let large = json!("x".repeat(1 << 20));
    of_pod(|scope| check(&scope.with("a", &large), "{{a}}{{a}}{{a}}{{a}}{{a}} => error: over 4 MiB"));
}
