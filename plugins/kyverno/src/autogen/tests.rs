use super::*;

const PODS: &str = "match: {any: [{resources: {kinds: [Pod]}}]}";

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

fn generated(annotation: Option<&str>, written: &str) -> Vec<Value> {
    let policy = json!({"metadata": {"annotations": {ANNOTATION: annotation}}, "spec": {"rules": yaml(written)}});
    rules(&policy).into_iter().map(|generated| generated.rule).collect()
}

#[test]
fn the_annotation_picks_the_controllers() {
    let all = "autogen-r: DaemonSet Deployment Job ReplicaSet ReplicationController StatefulSet";
    for (annotation, expected) in [
        (None, &[all, "autogen-cronjob-r: CronJob"][..]),
        (Some("all"), &[all, "autogen-cronjob-r: CronJob"]),
        (Some("none"), &[]),
        (Some("Rollout, Deployment"), &["autogen-r: Deployment Rollout"]),
        (Some("CronJob"), &["autogen-cronjob-r: CronJob"]),
    ] {
        let spell = |rule: &Value| {
            let kinds = Vec::from_iter(rule["match"]["any"][0]["resources"]["kinds"].items().map(Value::text));
            format!("{}: {}", rule["name"].text(), kinds.join(" "))
        };
        let rules = generated(annotation, &format!("[{{name: r, {PODS}}}]"));
        assert_eq!(Vec::from_iter(rules.iter().map(spell)), expected);
    }
}

#[test]
fn one_rule_that_fits_only_pods_turns_generation_off_for_the_policy() {
    for other in [
        "match: {resources: {kinds: [Pod], names: [a]}}",
        "match: {all: [{resources: {kinds: [Pod], selector: {}}}]}",
        "match: {any: [{resources: {kinds: [Pod, Service]}}]}",
        "exclude: {any: [{resources: {annotations: {a: b}}}]}",
        "mutate: {patchesJson6902: '[]'}",
        "mutate: {foreach: [{patchesJson6902: '[]'}]}",
        "generate: {kind: Secret}",
    ] {
        assert_eq!(generated(None, &format!("[{{name: r, {PODS}}}, {{name: other, {other}}}]")), [] as [Value; 0]);
    }
}

#[test]
fn a_rule_that_is_not_about_the_pods_themselves_gets_none() {
    for rule in [
        "name: r, match: {resources: {kinds: [Pod/exec]}}".to_owned(),
        "name: r, match: {resources: {kinds: [Deployment]}}".to_owned(),
        "name: r, match: 7".to_owned(),
        format!("name: r, {PODS}, exclude: {{resources: {{kinds: [Job]}}}}"),
        format!("name: r, {PODS}, mutate: {{targets: [{{kind: Secret}}]}}"),
        format!("name: autogen-r, {PODS}"),
    ] {
        assert_eq!(generated(None, &format!("[{{{rule}}}]")), [] as [Value; 0], "{rule}");
    }
}

#[test]
fn patterns_patches_variables_and_references_move_into_the_template() {
    for (written, expected) in [
        (
            "validate: {message: 'is $(./../pattern/spec/a) ($(x))', pattern: {spec: {a: 1}}}",
            "validate: {message: 'is $(./../pattern/spec/template/spec/a) ($(x))', \
             pattern: {spec: {template: {spec: {a: 1}}}}}",
        ),
        (
            "validate: {message: '$(./../anyPattern/0/a)', anyPattern: [{a: 1}]}",
            "validate: {message: '$(./../anyPattern/0/spec/template/a)', anyPattern: [{spec: {template: {a: 1}}}]}",
        ),
        (
            "preconditions: [{key: '{{request.object.metadata.a}} {{request.oldObject.spec.b}}'}]",
            "preconditions: [{key: '{{request.object.spec.template.metadata.a}} \
             {{request.oldObject.spec.template.spec.b}}'}]",
        ),
        (
            "mutate: {foreach: [{list: request.object.spec.a, patchStrategicMerge: {'{{request.object.spec.b}}': 1}}]}",
            "mutate: {foreach: [{list: request.object.spec.template.spec.a, \
             patchStrategicMerge: {spec: {template: {'{{request.object.spec.template.spec.b}}': 1}}}}]}",
        ),
        ("validate: {cel: {a: request.object.spec}}", "validate: {cel: {a: request.object.spec}}"),
        (
            "exclude: {any: [{resources: {kinds: [Pod], namespaces: [a]}}, {roles: [b]}]}",
            "exclude: {any: [{resources: {kinds: [Job], namespaces: [a]}}, {roles: [b]}]}",
        ),
    ] {
        let expected = yaml(&format!("{{name: autogen-r, {}, {expected}}}", PODS.replace("Pod", "Job")));
        assert_eq!(generated(Some("Job"), &format!("[{{name: r, {PODS}, {written}}}]")), [expected]);
    }
}

#[test]
fn a_cron_job_has_its_template_deeper_and_a_long_name_is_cut() {
    let written = format!("[{{name: {}, {PODS}, validate: {{pattern: {{a: 1}}}}}}]", "n".repeat(63));
    let [rule] = &generated(Some("CronJob"), &written)[..] else { panic!("there should be one rule") };
    assert_eq!(rule.at("validate.pattern.spec.jobTemplate.spec.template.a"), 1);
    assert_eq!(rule["name"].text().len(), 63);
}
