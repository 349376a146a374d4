use reeve_contract::Subject;
use serde_json::json;

use super::*;
use crate::{
    Event, Object,
    workload::{CONTROLLER_MANAGER, CRON_JOB, DEPLOYMENT, JOB, REPLICA_SET, STATEFUL_SET},
};

const NOW_MS: u64 = 1_800_000_000_000;

fn parse(spec: Value) -> Result<Exemption, ExemptionError> {
    let body = json!({"apiVersion": "reeve.dev/v1", "kind": "Exemption", "metadata": {"name": "x"}, "spec": spec});
    Exemption::parse(&Object::new(body).unwrap())
}

/// One exemption from the plugin `p`, and the cluster's objects.
struct Cluster {
    exemptions: Vec<Arc<Exemption>>,
    tables: BTreeMap<Kind, Table>,
    set: ExemptionSet,
}

impl Cluster {
    fn new(scope: Value, objects: &[(Kind, &Value)]) -> Self {
        let exemptions = vec![Arc::new(parse(json!({"policies": ["p"], "match": scope})).unwrap())];
        let list = |kind: Kind| {
            let objects = objects.iter().filter(|(of, _)| *of == kind);
            let objects = objects.map(|(_, body)| held(&kind, body)).collect();
            let mut table = Table::default();
            table.apply(Event::Reset { objects, revision: 0 });
            (kind, table)
        };
        let tables: BTreeMap<_, _> = ExemptionSet::needs(&exemptions).into_iter().map(list).collect();
        let mut set = ExemptionSet::default();
        set.update(&exemptions, tables.clone());
        Self { exemptions, tables, set }
    }

    fn put(&mut self, kind: Kind, body: &Value) {
        self.tables.get_mut(&kind).unwrap().apply(Event::Put(held(&kind, body)));
        self.set.update(&self.exemptions, self.tables.clone());
    }

    fn coverage(&self, review: &Review, occasion: Occasion) -> Coverage {
        let resource = Resource { group: "apps".into(), version: "v1".into(), plural: "deployments".into() };
        self.set.covering(review, &resource, occasion, NOW_MS)
    }

    fn covers(&self, review: &Review) -> bool {
        !self.coverage(review, Occasion::Request).is_empty()
    }

    fn covers_pods_of(&self, kind: &Kind, owner: &Value) -> bool {
        self.covers(&create(CONTROLLER_MANAGER, &Kind::POD, &child_of(kind, owner, "abcde")))
    }
}

/// As the engine's watches hold it.
fn held(kind: &Kind, body: &Value) -> Object {
    let object = Object::new(body.clone()).unwrap();
    if *kind == Kind::NAMESPACE { object } else { ExemptionSet::summarize(kind, &object) }
}

fn anywhere(mut scope: Value) -> Value {
    scope["namespaces"] = json!(["*"]);
    scope
}

fn create(user: &str, kind: &Kind, object: &Value) -> Review {
    let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
    let subject = Subject { user: user.into(), groups: vec!["staff".into()] };
    Review { subject, ..Review::create(kind.at(text("namespace"), text("name")), object) }
}

fn workload(name: &str, image: &str) -> Value {
    let labels = json!({"app": "ledger"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"image": image}]}});
    json!({
        "metadata": {"namespace": "billing", "name": name, "uid": name, "labels": {"app": "ledger", "tier": "old"}},
        "spec": {"selector": {"matchLabels": labels}, "template": template, "jobTemplate": {"spec": {"template": template}}},
    })
}

/// As the owner's controller would make it.
fn child_of(kind: &Kind, owner: &Value, suffix: &str) -> Value {
    let (name, mut child) = (owner["metadata"]["name"].as_str().unwrap(), owner.clone());
    let api_version = format!("{}/v1", kind.group);
    child["spec"]["template"]["metadata"]["labels"]["pod-template-hash"] = suffix.into();
    child["metadata"] = json!({
        "namespace": "billing",
        "name": format!("{name}-{suffix}"),
        "uid": format!("{name}-{suffix}"),
        "labels": {"app": "ledger"},
        "ownerReferences": [{"apiVersion": api_version, "kind": kind.name, "name": name, "uid": name, "controller": true}],
    });
    child
}

fn ledger() -> Value {
    json!({"namespaces": ["billing"], "kinds": ["Deployment.apps"], "names": ["ledger"]})
}

#[test]
fn a_mistake_is_named_and_exempts_nothing() {
    let selector = |expression: Value| json!({"objectSelector": {"matchExpressions": [expression]}});
    for (field, value, message) in [
        ("match", json!({}), "spec.match: it is empty"),
        ("match", json!(null), "spec.match: it has no value"),
        ("match", json!({"namespaces": [], "names": ["a"]}), "spec.match.namespaces: it is empty"),
        ("match", json!({"namespaces": null, "names": ["a"]}), "spec.match.namespaces: it has no value"),
        ("match", json!({"namespace": ["a"], "names": ["a"]}), "spec.match.namespace: unknown field"),
        ("match", json!({"namespaces": "a"}), "spec.match.namespaces: invalid type"),
        ("match", json!({"namespaces": ["a, b"]}), "can't be a namespace's name"),
        ("match", json!({"names": [""]}), "spec.match.names: it has an empty name"),
        ("match", json!({"kinds": ["Deployment"]}), "as Deployment.apps"),
        ("match", json!({"kinds": ["pods"]}), "is not a kind"),
        ("match", json!({"namespaceSelector": {}}), "spec.match.namespaceSelector: it is empty"),
        ("match", json!({"objectSelector": {"matchLabels": {}}}), "objectSelector.matchLabels: it is empty"),
        ("match", json!({"objectSelector": {"tier": "old"}}), "unknown field `tier`"),
        ("match", selector(json!({"key": "a", "operator": "NotIn", "values": []})), "NotIn needs `values`"),
        ("match", selector(json!({"key": "a=b", "operator": "Exists"})), "can't be a label"),
        ("policies", json!([]), "spec.policies: it is empty"),
        ("policies", json!(["*"]), "neither PLUGIN nor"),
        ("policies", json!(["p/"]), "neither PLUGIN nor"),
        ("notAfter", json!("2027-03-01"), "spec.notAfter: expected a time"),
        ("notAfter", json!(null), "spec.notAfter: it has no value"),
        ("notafter", json!("2027-03-01T00:00:00Z"), "spec.notafter: unknown field"),
        ("reason", json!("a".repeat(300_000)), "larger than 256 KiB"),
    ] {
        let mut spec = json!({"policies": ["p"], "match": ledger()});
        spec[field] = value;
        let error = parse(spec).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    assert_eq!(parse(json!({"policies": ["p"]})).unwrap_err().to_string(), "spec: missing field `match`");
}

#[test]
fn what_a_file_has_lost_or_misplaced_exempts_nothing() {
    for (field, value, message) in [
        ("metadata", json!({"name": "x", "annotations": {"reeve.dev/held": "the file was emptied"}}), "was emptied"),
        (
            "metadata",
            json!({"name": "x", "annotations": {"reeve.dev/null-fields": r#"["/spec/notAfter"]"#}}),
            "spec.notAfter",
        ),
        ("notAfter", json!("2020-01-01T00:00:00Z"), "notAfter: unknown field"),
        ("apiVersion", json!("reeve.dev/v2"), "expected reeve.dev/v1"),
    ] {
        let spec = json!({"policies": ["p"], "match": ledger()});
        let mut body = json!({"apiVersion": "reeve.dev/v1", "metadata": {"name": "x"}, "spec": spec});
        body[field] = value;
        let error = Exemption::parse(&Object::new(body).unwrap()).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_key_that_kubectl_dropped_is_missed_until_it_has_a_value() {
    let applied = json!({"spec": {"match": {"namespaces": ["a"], "names": null}}}).to_string();
    let metadata = json!({"name": "x", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": applied}});
    let error = |scope: Value| {
        let body =
            json!({"apiVersion": "reeve.dev/v1", "metadata": metadata, "spec": {"policies": ["p"], "match": scope}});
        Exemption::parse(&Object::new(body).unwrap()).err().map(|error| error.to_string())
    };
    assert_eq!(error(json!({"namespaces": ["a"]})).as_deref(), Some("spec.match.names: it has no value"));
    assert_eq!(error(json!({"namespaces": ["a"], "names": ["mended"]})), None);
}

#[test]
fn it_covers_the_policies_that_it_names_until_its_time_is_up() {
    let spec = json!({"policies": ["a", "b/team/one"], "match": ledger(), "notAfter": "2027-01-15T09:00:00+01:00"});
    let mut set = ExemptionSet::default();
    set.update(&[Arc::new(parse(spec).unwrap())], BTreeMap::new());
    let review = create("ann", &DEPLOYMENT, &workload("ledger", "v1"));
    let at = |review: &Review, now_ms| set.covering(review, &Resource::default(), Occasion::Request, now_ms);

    let coverage = at(&review, NOW_MS);
    let asked = [("a", ""), ("a", "any"), ("b", "team/one"), ("b", "two"), ("b", ""), ("c", "")];
    let covered = asked.map(|(plugin, policy)| coverage.exemption(plugin, policy).is_some());
    assert_eq!(covered, [true, true, true, false, false, false]);
    assert_eq!(Vec::from_iter(coverage.policies_of("b")), ["team/one"]);
    assert!(at(&review, NOW_MS + 1).is_empty());
    assert!(at(&Review { domain: "api".into(), ..review }, NOW_MS).is_empty());
}

#[test]
fn every_field_of_the_match_must_hold() {
    let namespace = json!({"metadata": {"name": "billing", "labels": {"env": "prod"}}});
    let review = create("ann", &DEPLOYMENT, &workload("ledger", "v1"));
    let fields = [
        ("namespaces", json!(["other", "bill*"]), json!(["bill"])),
        ("kinds", json!(["Deployment.apps"]), json!(["Deployment.example.com"])),
        ("names", json!(["ledger"]), json!(["ledge?"])),
        ("users", json!(["ann"]), json!(["staff"])),
        ("groups", json!(["staff"]), json!(["ann"])),
        ("namespaceSelector", json!({"matchLabels": {"env": "prod"}}), json!({"matchLabels": {"tier": "old"}})),
        ("objectSelector", json!({"matchLabels": {"tier": "old"}}), json!({"matchLabels": {"env": "prod"}})),
    ];
    let all = Value::from_iter(fields.iter().map(|(field, hit, _)| (*field, hit.clone())));
    let covers = |scope| Cluster::new(scope, &[(Kind::NAMESPACE, &namespace)]).covers(&review);
    assert!(covers(all.clone()));
    for (field, hit, miss) in fields {
        let mut one_off = all.clone();
        one_off[field] = miss;
        let alone = if ["names", "objectSelector"].contains(&field) { anywhere } else { std::convert::identity };
        assert!(covers(alone(json!({field: hit}))) && !covers(one_off), "{field}");
    }
}

#[test]
fn no_tenant_can_claim_one_by_choosing_a_name_or_a_label() {
    const WIDGET: Kind = Kind::kubernetes("example.com", "Widget");
    let error = |scope: &Value| {
        let exemption = parse(json!({"policies": ["p"], "match": scope}));
        exemption.and_then(|it| it.check_kinds(|kind| kind.is(&DEPLOYMENT))).err().map(|error| error.to_string())
    };
    let selector = json!({"matchLabels": {"tier": "old"}});
    for picks in [json!({"names": ["ledger"]}), json!({"objectSelector": selector})] {
        let with = |field: &str, value: Value| {
            let mut scope = picks.clone();
            scope[field] = value;
            scope
        };
        for open in [picks.clone(), with("kinds", json!(["Node", "Deployment.apps"]))] {
            assert!(error(&open).unwrap().starts_with("spec.match: any tenant can"), "{open}");
        }
        let bounded = ["namespaces", "users", "groups"].map(|field| with(field, json!(["*"])));
        for scope in bounded.into_iter().chain([with("namespaceSelector", selector.clone())]) {
            assert_eq!(error(&scope), None, "{scope}");
        }

        let of_unknown_scope = with("kinds", json!(["Widget.example.com", "Namespace"]));
        assert_eq!(error(&of_unknown_scope), None);
        let (cluster, mut body) = (Cluster::new(of_unknown_scope, &[]), workload("ledger", "v1"));
        assert!(!cluster.covers(&create("ann", &WIDGET, &body)));
        body["metadata"]["namespace"].take();
        assert!([WIDGET, Kind::NAMESPACE].iter().all(|kind| cluster.covers(&create("ann", kind, &body))));
    }
}

#[test]
fn what_is_held_of_a_workload_does_not_grow_with_its_template_or_its_annotations() {
    let (small, mut large) = (workload("ledger", "v1"), workload("ledger", &"v".repeat(10_000)));
    large["metadata"]["annotations"] = json!({"note": "a".repeat(10_000)});
    let [small, large] = [small, large].map(|body| held(&DEPLOYMENT, &body));
    assert!(small != large && small.body().len() == large.body().len(), "{}", large.body());
}

#[test]
fn an_unseen_namespace_and_an_object_in_none_match_no_namespace() {
    let selector = json!({"matchExpressions": [{"key": "env", "operator": "NotIn", "values": ["prod"]}]});
    let role = create("ann", &Kind::kubernetes("rbac.authorization.k8s.io", "ClusterRole"), &json!({"metadata": {}}));
    let cluster = Cluster::new(json!({"namespaceSelector": selector}), &[]);
    let review = create("ann", &DEPLOYMENT, &workload("ledger", "v1"));
    assert!(!cluster.covers(&review) && cluster.set.is_behind(&review));
    assert!(!cluster.covers(&role) && !cluster.set.is_behind(&role));
    assert!(!Cluster::new(json!({"namespaces": ["*"]}), &[]).covers(&role));

    let itself = create("ann", &Kind::NAMESPACE, &json!({"metadata": {"name": "billing"}}));
    assert!(cluster.covers(&itself) && Cluster::new(json!({"namespaces": ["billing"]}), &[]).covers(&itself));
}

#[test]
fn a_name_that_has_yet_to_be_generated_goes_by_its_start() {
    let cluster = Cluster::new(anywhere(json!({"names": ["web-*"]})), &[]);
    let covers = |start| {
        cluster.covers(&create("ann", &Kind::POD, &json!({"metadata": {"namespace": "a", "generateName": start}})))
    };
    assert!(covers("web-") && !covers("db-"));
}

#[test]
fn a_workloads_exemption_covers_its_subresources() {
    let scale = create("ann", &Kind::kubernetes("autoscaling", "Scale"), &workload("ledger", "v1"));
    let cluster = Cluster::new(ledger(), &[]);
    assert!(!cluster.covers(&scale));
    assert!(cluster.covers(&Review { subresource: "scale".into(), ..scale }));
}

#[test]
fn only_what_the_controllers_make_inherits_an_exemption() {
    let (deployment, neighbour) = (workload("ledger", "v1"), workload("ledger-2", "v1"));
    let (replica_set, other) = (child_of(&DEPLOYMENT, &deployment, "1"), child_of(&DEPLOYMENT, &neighbour, "1"));
    let pod = child_of(&REPLICA_SET, &replica_set, "abcde");
    let by_label = anywhere(json!({"names": ["ledger"], "objectSelector": {"matchLabels": {"tier": "old"}}}));
    for scope in [ledger(), by_label] {
        let mut cluster =
            Cluster::new(scope, &[(DEPLOYMENT, &deployment), (DEPLOYMENT, &neighbour), (REPLICA_SET, &other)]);
        assert!(cluster.covers(&create(CONTROLLER_MANAGER, &REPLICA_SET, &replica_set)));
        assert!(!cluster.covers(&create("ann", &REPLICA_SET, &replica_set)));
        let is_behind = |cluster: &Cluster, user| cluster.set.is_behind(&create(user, &Kind::POD, &pod));
        assert!(is_behind(&cluster, CONTROLLER_MANAGER) && !is_behind(&cluster, "ann"));

        cluster.put(REPLICA_SET, &replica_set);
        assert!(!is_behind(&cluster, CONTROLLER_MANAGER));
        assert!(cluster.covers(&create("system:serviceaccount:kube-system:replicaset-controller", &Kind::POD, &pod)));
        assert!(!cluster.covers(&create("ann", &Kind::POD, &pod)));
        assert!(!cluster.covers_pods_of(&REPLICA_SET, &other));
    }
}

#[test]
fn the_other_workloads_pass_their_exemptions_on_too() {
    let owner = workload("ledger", "v1");
    let job = child_of(&CRON_JOB, &owner, "1");
    let cluster = Cluster::new(
        anywhere(json!({"names": ["ledger"]})),
        &[(CRON_JOB, &owner), (JOB, &job), (STATEFUL_SET, &owner)],
    );
    assert!(cluster.covers_pods_of(&JOB, &job) && cluster.covers_pods_of(&STATEFUL_SET, &owner));

    let for_anyone = Cluster::new(json!({"names": ["ledger"], "groups": ["staff"]}), &[(STATEFUL_SET, &owner)]);
    assert!(!for_anyone.covers_pods_of(&STATEFUL_SET, &owner));
}

#[test]
fn a_replica_set_counts_only_with_a_template_that_its_deployment_has_had() {
    let (first, second) = (workload("ledger", "v1"), workload("ledger", "v2"));
    let mut earlier = child_of(&DEPLOYMENT, &first, "1");
    let mut forged = child_of(&DEPLOYMENT, &workload("ledger", "forged"), "f");
    let mut cluster = Cluster::new(ledger(), &[(DEPLOYMENT, &first)]);
    cluster.put(REPLICA_SET, &earlier);
    cluster.put(DEPLOYMENT, &second);
    forged["status"] = json!({"replicas": 1});
    cluster.put(REPLICA_SET, &forged);
    assert!(cluster.covers_pods_of(&REPLICA_SET, &earlier) && !cluster.covers_pods_of(&REPLICA_SET, &forged));

    earlier["status"] = json!({"replicas": 1});
    forged["status"] = json!({"replicas": 0});
    let restarted = Cluster::new(ledger(), &[(DEPLOYMENT, &second), (REPLICA_SET, &earlier), (REPLICA_SET, &forged)]);
    assert!(restarted.covers_pods_of(&REPLICA_SET, &earlier) && !restarted.covers_pods_of(&REPLICA_SET, &forged));

    earlier["spec"]["template"]["spec"]["hostPID"] = true.into();
    cluster.put(REPLICA_SET, &earlier);
    assert!(!cluster.covers_pods_of(&REPLICA_SET, &earlier));
}

#[test]
fn a_stored_pod_stays_covered_until_someone_changes_what_it_runs() {
    let owner = workload("ledger", "v1");
    let pod = child_of(&STATEFUL_SET, &owner, "0");
    let cluster = Cluster::new(anywhere(json!({"names": ["ledger"]})), &[(STATEFUL_SET, &owner)]);
    let update = |old: &Value, new: &Value| {
        let old_object = Some(old.to_string());
        cluster.covers(&Review { operation: "UPDATE".into(), old_object, ..create("ann", &Kind::POD, new) })
    };
    let (mut labelled, mut changed, mut unowned) = (pod.clone(), pod.clone(), pod.clone());
    labelled["metadata"]["labels"]["note"] = "a".into();
    changed["spec"]["containers"] = json!([{"image": "other"}]);
    unowned["metadata"]["ownerReferences"].take();
    assert!(update(&pod, &labelled) && !update(&pod, &changed) && !update(&unowned, &pod));

    let is_covered = |pod| !cluster.coverage(&create("reeve:audit", &Kind::POD, pod), Occasion::Stored).is_empty();
    let mut misnamed = pod.clone();
    misnamed["metadata"]["name"] = "stray".into();
    assert!(is_covered(&pod) && !is_covered(&misnamed));
}

#[test]
fn a_templates_pod_is_covered_as_the_real_pods_would_be() {
    let body = workload("ledger", "v1");
    let pod = create(CONTROLLER_MANAGER, &Kind::POD, &workload::pod_of(&DEPLOYMENT, &body).unwrap());
    let occasion = Occasion::TemplateOf { workload: &create("ann", &DEPLOYMENT, &body), stored: false };
    for (scope, expected) in [
        (ledger(), true),
        (anywhere(json!({"kinds": ["Pod"], "names": ["ledger-*"]})), true),
        (anywhere(json!({"kinds": ["Pod"], "names": ["ledger"]})), false),
        (json!({"kinds": ["Job.batch"]}), false),
        (json!({"users": ["ann"]}), false),
    ] {
        assert_eq!(!Cluster::new(scope.clone(), &[]).coverage(&pod, occasion).is_empty(), expected, "{scope}");
    }
}

#[test]
fn only_a_change_that_can_matter_is_told_and_only_for_its_namespace() {
    let (billing, mut deployment) = (Changed::In(["billing".into()].into()), workload("ledger", "v1"));
    let mut cluster = Cluster::new(ledger(), &[]);
    assert_eq!(cluster.set.changed_since(&ExemptionSet::default()), billing);
    assert_eq!(ExemptionSet::default().changed_since(&cluster.set), billing);
    let mut put = |body: &Value| {
        let before = cluster.set.clone();
        cluster.put(DEPLOYMENT, body);
        cluster.set.changed_since(&before)
    };
    assert_eq!(put(&deployment), billing);
    deployment["status"] = json!({"replicas": 1});
    assert!(put(&deployment).is_empty());
    deployment["metadata"]["labels"]["tier"] = "new".into();
    assert_eq!(put(&deployment), billing);
    deployment["metadata"]["namespace"] = "other".into();
    assert!(put(&deployment).is_empty());
}
