use super::*;

#[test]
fn a_controller_is_judged_by_its_pod_template() {
    for expression in [
        "object.spec.containers[0].image == 'nginx'",
        "object.metadata.labels.app == 'web'",
        "object.?spec.?containers.orValue([]).size() == 1 && object['metadata'].labels.app == 'web'",
        "object.metadata.name == 'web' && object.metadata.namespace == 'shop'",
        "object.kind == request.kind.kind && !has(object.spec.template) && oldObject == null",
        "'object.spec'.size() == 11",
    ] {
        for review in [pod(), deployment(), cron_job()] {
            assert_eq!(judge(requiring(expression), &review), "pass", "{expression} on {}", review.target);
            assert_eq!(judge(requiring(&format!("!({expression})")), &review), "fail: no");
        }
    }
}

#[test]
fn the_old_object_is_shown_alike() {
    let mut deletion = deployment();
    deletion.operation = "DELETE".into();
    deletion.old_object = deletion.object.take();
    assert_eq!(judge(requiring("object != null || oldObject.spec.containers.size() == 0"), &deletion), "fail: no");
}

#[test]
fn only_a_policy_for_all_pods_and_nothing_else_covers_controllers() {
    let constrained = |fields| json!({"matchConstraints": over(rules("", "pods"), fields)});
    let with_rule =
        |fields| constrained(json!({"resourceRules": [over(rules("", "pods")["resourceRules"][0].take(), fields)]}));
    let naming = |controllers| json!({"autogen": {"podControllers": {"controllers": controllers}}});
    for (spec, expected) in [
        (json!({}), [true, true]),
        (constrained(json!({"objectSelector": {"matchLabels": {}}})), [true, true]),
        (naming(json!(["cronjobs", "other"])), [false, true]),
        (naming(json!([])), [false, false]),
        (constrained(json!({"objectSelector": {"matchLabels": {"app": "web"}}})), [false, false]),
        (constrained(json!({"namespaceSelector": {"matchLabels": {"tier": "gold"}}})), [false, false]),
        (constrained(json!({"excludeResourceRules": rules("", "nodes")["resourceRules"]})), [false, false]),
        (with_rule(json!({"resources": ["pods", "services"]})), [false, false]),
        (with_rule(json!({"resourceNames": ["web"]})), [false, false]),
        (with_rule(json!({"operations": ["UPDATE"]})), [false, false]),
    ] {
        let is_covered = |review| judge(over(requiring("false"), spec.clone()), &review) == "fail: no";
        assert_eq!([deployment(), cron_job()].map(is_covered), expected, "{spec}");
    }
}

#[test]
fn status_names_the_controllers() {
    let status =
        policy("ValidatingPolicy", json!({"autogen": {"podControllers": {"controllers": ["jobs"]}}})).autogen();
    let target = json!({"group": "batch", "version": "v1", "resource": "jobs", "kind": "Job"});
    let config = json!({"targets": [target], "spec": {"matchConstraints": rules("batch", "jobs")}});
    assert_eq!(status, json!({"configs": {"defaults": config}}));
    assert_eq!(policy("GeneratingPolicy", json!({})).autogen(), Value::Null);
}

#[test]
fn an_apply_configuration_changes_the_pod_template() {
    let configuration = "Object{metadata: Object.metadata{labels: {'image': object.spec.containers[0].image}}, \
                         spec: Object.spec{hostname: variables.name}}";
    let name = "object.kind == 'Deployment' ? object.spec.template.spec.containers[0].name : 'main'";
    let spec = json!({"variables": [{"name": "name", "expression": name}], "mutations": [applying(configuration)]});
    let spec = over(spec, only_if("object.metadata.labels.app == 'web'"));
    for (review, path) in [(deployment(), "spec.template"), (cron_job(), "spec.jobTemplate.spec.template")] {
        let mutated = mutate(spec.clone(), &review).unwrap();
        assert_eq!(mutated.at(path).at("metadata.labels"), &json!({"app": "web", "image": "nginx"}));
        assert_eq!(mutated.at(path).at("spec.hostname"), "main");
        assert_eq!(mutated["metadata"], review.parse::<Value>().unwrap().unwrap()["metadata"]);
    }
}

#[test]
fn a_json_patch_sees_and_changes_the_controller_as_it_is() {
    let patch = "[JSONPatch{op: 'add', path: '/metadata/labels/was', value: object.metadata.labels.app}]";
    let mutated = mutate(json!({"mutations": [patching(patch)]}), &deployment()).unwrap();
    assert_eq!(mutated.at("metadata.labels.was"), "outer");
    assert_eq!(mutated.at("spec.template"), &template());
}

#[test]
fn a_template_that_must_not_change_is_left_alone() {
    let spec = json!({"mutations": [applying("Object{spec: Object.spec{hostname: object.metadata.name}}")]});
    for (api_version, kind, owner, operation, is_mutated) in [
        ("apps/v1", "ReplicaSet", "Rollout", "UPDATE", true),
        ("apps/v1", "ReplicaSet", "Deployment", "CREATE", false),
        ("batch/v1", "Job", "CronJob", "CREATE", true),
        ("batch/v1", "Job", "CronJob", "UPDATE", false),
    ] {
        let metadata = json!({"ownerReferences": [{"kind": owner, "controller": true}]});
        let object =
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": {"template": template()}});
        let mut review = creation(object);
        review.operation = operation.into();
        assert_eq!(mutate(spec.clone(), &review).err(), (!is_mutated).then(|| "no match".into()), "{kind} {operation}");
    }
}
