use std::borrow::Cow;

use reeve_sdk::Field;
use serde_json::{Value, json};

use super::{testing::Objects, *};
use crate::{
    error::UNSUPPORTED,
    variables::{
        Part, Text,
        testing::{assert_gives, creation, in_scope, yaml},
    },
};

const CONFINED: &str = "error: a Policy may read only within its own namespace, shop";

fn cluster() -> Objects {
    let objects = yaml(
        "
        - {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
        - {apiVersion: v1, kind: Namespace, metadata: {name: bank}}
        - {apiVersion: v1, kind: Node, metadata: {name: node}}
        - {apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: c}, data: {of: shop}}
        - {apiVersion: v1, kind: ConfigMap, metadata: {namespace: bank, name: c}, data: {of: bank}}
        - {apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, name: c}, data: {of: default}}
        - {apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: s}, data: {key: '***'}}
        - {apiVersion: apps/v1, kind: Deployment, metadata: {namespace: shop, name: a, labels: {app: web}}}
        - {apiVersion: apps/v1, kind: Deployment, metadata: {namespace: shop, name: b}, spec: {paused: true}}
        - {apiVersion: apps/v1, kind: Deployment, metadata: {namespace: bank, name: c, labels: {app: web}}}
        - {apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: shop, name: l}}
        ",
    );
    Objects(objects.as_array().unwrap().clone())
}

/// The object has `input` as its `spec`.
struct Case<'a> {
    input: &'a str,
    namespace: Option<&'a str>,
    values: &'a str,
}

const CLUSTER_WIDE: Case = Case { input: "web", namespace: None, values: "{}" };
const NAMESPACED: Case = Case { namespace: Some("shop"), ..CLUSTER_WIDE };

impl Case<'_> {
    fn with_text<T>(&self, entries: &str, text: &str, run: impl FnOnce(&Text, &Scope) -> Result<T>) -> Result<T> {
        let context = Context::compile(&Field::new("context", &yaml(&format!("[{entries}]"))))?;
        let text = Text::compile(&Field::new("message", &json!(text)))?;
        let values = yaml(self.values);
        in_scope(&cluster(), &creation(&json!({"kind": "Pod", "spec": self.input})), |scope| {
            let scope = scope.with_values(values.as_object().unwrap());
            let scope = scope.with_context(&context);
            let confined = self.namespace.map(|namespace| scope.confined_to(namespace));
            run(&text, confined.as_ref().unwrap_or(&scope))
        })
    }

    fn evaluate(&self, entries: &str, text: &str) -> Result<Value> {
        self.with_text(entries, text, |text, scope| text.evaluate(scope).map(Cow::into_owned))
    }

    #[track_caller]
    fn check(&self, entries: &str, expected: &str) {
        assert_gives(entries, self.evaluate(entries, "{{ v }}"), expected);
    }

    /// Each line is a path, ` => `, and the names that it finds. `INPUT` is a variable for the object's text.
    #[track_caller]
    fn check_paths(&self, table: &str) {
        for line in table.trim().lines() {
            let (path, expected) = line.trim().split_once(" => ").unwrap();
            let path = path.replace("INPUT", "{{ request.object.spec }}");
            let call = format!("urlPath: '{path}', jmesPath: 'metadata.name || items[].metadata.name'");
            self.check(&format!("{{name: v, apiCall: {{{call}}}}}"), &expected.replace("CONFINED", CONFINED));
        }
    }
}

#[test]
fn a_variable_is_a_value_a_search_or_a_default() {
    for (variable, expected) in [
        ("value: {a: '{{ request.namespace }}'}", "{a: shop}"),
        ("value: {a: 1}, jmesPath: a", "1"),
        ("value: {shop: 1}, jmesPath: \"@.{{ request.namespace }}\"", "1"),
        ("value: {a: 1}, jmesPath: b, default: '{{ request.namespace }}'", "shop"),
        ("jmesPath: to_upper(request.namespace)", "SHOP"),
        ("jmesPath: request.nothing, default: false", "false"),
        ("jmesPath: request.oldObject, default: []", "[]"),
        ("jmesPath: length(request.nothing), default: 0", "0"),
        ("jmesPath: request.namespace, default: '{{ nothing }}'", "shop"),
        ("jmesPath: request.nothing", "error: the context entry v: failed to resolve request.nothing at context[0]"),
        ("jmesPath: request.oldObject", "error: evaluated to nil"),
        ("value: {a: null}, jmesPath: a, default: d", "error: evaluated to nil"),
    ] {
        CLUSTER_WIDE.check(&format!("{{name: v, variable: {{{variable}}}}}"), expected);
    }
}

#[test]
fn an_entry_sees_those_before_it_and_loads_only_when_it_is_read() {
    let (first, broken) = ("{name: v, variable: {value: 1}}", "{name: broken, configMap: {name: nothing}}");
    CLUSTER_WIDE.check(&format!("{first}, {broken}, {{name: v, variable: {{jmesPath: 'add(v, v)'}}}}"), "2");
    CLUSTER_WIDE.check("{name: v, variable: {jmesPath: w}}, {name: w, variable: {jmesPath: v}}", "error: key \"w\"");
}

#[test]
fn a_config_map_gives_its_data_and_metadata() {
    let of = |case: &Case, fields| case.evaluate(&format!("{{name: v, configMap: {{{fields}}}}}"), "{{ v.data.of }}");
    assert_eq!(of(&CLUSTER_WIDE, "name: c"), Ok(json!("default")));
    assert_eq!(of(&NAMESPACED, "name: c"), Ok(json!("shop")));
    let entry = "{name: v, configMap: {name: c, namespace: '{{ request.namespace }}'}}";
    CLUSTER_WIDE.check(entry, "{data: {of: shop}, metadata: {namespace: shop, name: c}}");
    assert_gives("absent", of(&CLUSTER_WIDE, "name: d"), "error: default/d not found");
}

#[test]
fn an_api_call_gets_or_lists() {
    CLUSTER_WIDE.check_paths(
        "
        /api/v1/namespaces => [shop, bank]
        /api/v1/namespaces/{{ request.namespace }} => shop
        /api/v1/namespaces/bank/status => bank
        /api/v1/nodes/node => node
        /apis/apps/v1/deployments/ => [a, b, c]
        /apis/apps/v1/namespaces/shop/deployments => [a, b]
        /apis/apps/v1/namespaces/shop/deployments/b/status => b
        /apis/apps/v1/deployments?labelSelector=app=INPUT => [a, c]
        /apis/apps/v1/deployments?labelSelector=app+notin+%28web%29 => [b]
        /apis/apps/v1/deployments?fieldSelector=metadata.name!=a,spec.paused==false => [c]
        /apis/apps/v1/deployments?limit=1&labelSelector=app => [a]
        /apis/apps/v1/deployments/a => error: deployments \"a\" not found
        /api/v1/namespaces/shop/nodes => error: doesn't serve nodes
        /apis/example.com/v1/things => error: doesn't serve things
        ",
    );
    let count = "{name: v, apiCall: {urlPath: '/api/v1/configmaps?limit=1', jmesPath: '[kind, metadata]'}}";
    CLUSTER_WIDE.check(count, "[ConfigMapList, {remainingItemCount: 2}]");
}

#[test]
fn a_secret_is_read_whole_only_if_more_than_its_metadata_may_be_used() {
    CLUSTER_WIDE.check_paths(
        "/api/v1/secrets => [s]
         /api/v1/namespaces/shop/secrets/s => s
         /api/v1/secrets/s => error: not found
         /api/v1/secrets?fieldSelector=type=Opaque => error: masked",
    );
    for query in ["items[0]", "items[].*", "items[?data.key == `1`].metadata.name", "items[].metadata", ""] {
        let entry = format!("{{name: v, apiCall: {{urlPath: /api/v1/secrets, jmesPath: '{query}'}}}}");
        CLUSTER_WIDE.check(&entry, "error: masked");
    }
}

#[test]
fn no_default_hides_a_failed_read() {
    let call = |path| format!("{{name: v, apiCall: {{urlPath: {path}, jmesPath: metadata.name, default: none}}}}");
    CLUSTER_WIDE.check(&call("/api/v1/nodes/other"), "none");
    NAMESPACED.check(&call("/api/v1/nodes/other"), CONFINED);
    let denied = call("/apis/coordination.k8s.io/v1/leases");
    let fallback = format!("{denied}, {{name: v, variable: {{jmesPath: v, default: none}}}}");
    for (entries, text) in [(&denied, "{{ v }}"), (&denied, "{{ v[] || 'none' }}"), (&fallback, "{{ v }}")] {
        let found = CLUSTER_WIDE.evaluate(entries, text);
        assert!(matches!(&found, Err(Error::Read(why)) if why.ends_with("the grant has no Leases")), "{found:?}");
    }
}

/// GHSA-8p9x-46gm-qfx2.
#[test]
fn a_policys_api_call_stays_within_its_namespace() {
    Case { input: "bank", ..NAMESPACED }.check_paths(
        "
        /api/v1/namespaces/shop/configmaps => [c]
        /api/v1/namespaces/shop => shop
        /api/v1/namespaces/bank/configmaps/c => CONFINED
        /api/v1/namespaces/INPUT/configmaps => CONFINED
        /api/v1/namespaces/INPUT => CONFINED
        /api/v1/namespaces => CONFINED
        /api/v1/configmaps => CONFINED
        /api/v1/configmaps?fieldSelector=metadata.namespace=bank => CONFINED
        /api/v1/configmaps?labelSelector=/namespaces/shop/ => CONFINED
        /api/v1/nodes/shop => CONFINED
        /api/v1/namespaces/shop/nodes/node => error: not found
        /api/v1/namespaces/shop/namespaces/bank => error: not found
        /api/v1/namespaces/shop/../bank/configmaps => error: unsupported
        /api/v1/namespaces/shop%2F..%2Fbank/configmaps => error: must not
        ",
    );
}

/// GHSA-cvq5-hhx3-f99p.
#[test]
fn a_policys_config_map_stays_within_its_namespace() {
    for namespace in ["bank", "default", "{{ request.object.spec }}", "shop/../bank"] {
        let entry = format!("{{name: v, configMap: {{name: c, namespace: '{namespace}'}}}}");
        Case { input: "bank", ..NAMESPACED }.check(&entry, CONFINED);
    }
}

#[test]
fn an_objects_text_cannot_change_what_a_path_names() {
    for input in ["", "..", "../../bank/configmaps/c", "c%2F"] {
        Case { input, ..CLUSTER_WIDE }.check_paths(
            "/api/v1/namespaces/shop/configmaps/INPUT => error: must not
             /api/v1/namespaces/INPUT/configmaps => error: must not",
        );
    }
    Case { input: "c?limit=1", ..CLUSTER_WIDE }
        .check_paths("/api/v1/namespaces/shop/configmaps/INPUT => error: not found");
    Case { input: "app=web,!other", ..CLUSTER_WIDE }.check_paths(
        "/apis/apps/v1/deployments?labelSelector=INPUT => [a, c]
         /apis/apps/v1/deployments?labelSelector=app=INPUT => error: one key or one value
         /apis/apps/v1/deployments?fieldSelector=metadata.name=INPUT => error: one key or one value",
    );
}

/// GHSA-r2rj-wwm5-x6mq.
#[test]
fn entries_cannot_double_each_other_without_bound() {
    for doubling in ["jmesPath: \"join('', [v, v])\"", "value: ['{{ v }}', '{{ v }}']"] {
        let entries = format!(", {{name: v, variable: {{{doubling}}}}}").repeat(40);
        let entries = format!("{{name: v, variable: {{jmesPath: \"random('[a-z]{{1000}}')\"}}}}{entries}");
        NAMESPACED.check(&entries, "error: larger than 4 MiB");
    }
}

/// Among these are the calls of GHSA-f9g8-6ppc-pqq4 and GHSA-qr4g-8hrp-c4rw.
#[test]
fn what_would_leave_the_watched_objects_is_unsupported_by_name() {
    for (entry, message) in [
        ("apiCall: {service: {url: 'https://service.example'}}", "[0].apiCall.service: a call to a service"),
        ("apiCall: {urlPath: /api/v1/pods, method: POST}", "[0].apiCall.method: POST"),
        ("apiCall: {urlPath: /api/v1/nodes/a/proxy/pods}", "[0].apiCall.urlPath: a subresource other than status"),
        ("apiCall: {urlPath: /version}", "[0].apiCall.urlPath: a path that names no kind of object"),
        ("apiCall: {urlPath: '/api/v1/pods?watch=1'}", "[0].apiCall.urlPath: the parameter watch"),
        ("apiCall: {urlPath: '{{ a }}'}", "[0].apiCall.urlPath: a path whose group or resource comes from a variable"),
        ("imageRegistry: {reference: a}", "[0]: imageRegistry"),
        ("globalReference: {name: a}", "[0]: globalReference"),
    ] {
        let fault = Context::compile(&Field::new("", &yaml(&format!("[{{name: v, {entry}}}]")))).unwrap_err();
        assert_eq!((fault.reason, fault.to_string()), (UNSUPPORTED, format!("{message} is unsupported")));
    }
}

#[test]
fn a_mistake_names_its_field() {
    for (entry, expected) in [
        ("{name: request, variable: {value: 1}}", "context[0].name: request is a predefined variable"),
        ("{name: v}", "context[0]: must have exactly one of"),
        ("{name: v, variable: {}}", "context[0].variable: must have a value"),
        ("{name: v, variable: {jmespath: a}}", "context[0].variable.jmespath: is not one of the fields"),
        ("{name: v, configMap: {namespace: a}}", "context[0].configMap.name: is required"),
    ] {
        CLUSTER_WIDE.check(entry, &format!("error: {expected}"));
    }
}

#[test]
fn it_says_what_it_may_read() {
    let entries =
        "[{name: a, configMap: {name: c}}, {name: b, apiCall: {urlPath: '/apis/apps/v1/namespaces/{{ a }}/x'}}]";
    let needs: Vec<_> = Context::compile(&Field::new("", &yaml(entries))).unwrap().needs().collect();
    assert_eq!(needs, [Need::Kind(Kind::CONFIG_MAP), Need::Resource { group: "apps".into(), plural: "x".into() }]);
}

#[test]
fn a_tests_value_stands_in_for_a_read_but_not_for_a_variable() {
    let case = Case { values: "{v.data.k: given}", ..CLUSTER_WIDE };
    case.check("{name: v, configMap: {name: nothing}}", "{data: {k: given}}");
    case.check("{name: v, variable: {jmesPath: v.data.k}}", "given");
}

#[test]
fn only_the_policy_and_its_config_maps_are_configuration() {
    let entries = "{name: map, configMap: {name: c}}, {name: nodes, apiCall: {urlPath: /api/v1/nodes}},
        {name: kept, variable: {jmesPath: map.data}}, {name: taken, variable: {value: ['{{ request.name }}']}}";
    for (text, expected) in [
        ("{{ 'a' }}", true),
        ("{{ kept.of || map.data.of }}", true),
        ("{{ map.data.\"{{ request.namespace }}\" }}", true),
        ("{{ map.data.of || '{{ request.name }}' }}", false),
        ("{{ map.data.of || element }}", false),
        ("{{ @.request }}", false),
        ("{{ taken }}", false),
        ("{{ nodes }}", false),
    ] {
        let found = CLUSTER_WIDE.with_text(entries, text, |text, scope| {
            Ok(matches!(text.parts(), [Part::Variable(variable)] if variable.is_configuration(scope)))
        });
        assert_eq!(found, Ok(expected), "{text}");
    }
}
