//! Bad input and requests out of bounds, beside an experiment that is fine.

use std::process::Command;

use anyhow::Result;
use reeve_harness::{
    Kind,
    chaos::{self, EXPERIMENT, HOME, POD, RECORD, RUN},
};
use serde_json::{Value, json};

use super::fixture::Fixture;

/// A template in the style of the first releases.
const SHELL_POD: &str = r#"
metadata: {name: chaostoolkit}
spec:
  containers:
    - name: chaostoolkit
      image: none
      command: [/bin/sh]
      args: [-c, "chaos run ${EXPERIMENT_PATH} && exit $?"]
"#;

#[tokio::test]
async fn bad_input_creates_nothing_and_says_what_to_change_while_others_go_on() -> Result<()> {
    let fixture = Fixture::start().await?;
    let config_maps = fixture.cluster.objects(Kind::CONFIG_MAP).within(HOME);
    let templates = |pod: &str, verb: &str| {
        let role = format!(
            "metadata: {{name: chaostoolkit}}\nrules: [{{apiGroups: [''], resources: [pods], verbs: [{verb}]}}]"
        );
        let named = "metadata: {name: chaostoolkit}";
        let keys = [("ns", named), ("sa", named), ("role", &role), ("role-binding", named), ("pod", pod)];
        json!({"data": Value::from_iter(keys.map(|(key, text)| (format!("chaostoolkit-{key}.yaml"), text)))})
    };
    config_maps.create("shell", templates(SHELL_POD, "get")).await?;
    config_maps.create("broken", templates("spec:\n  a: 1\n b: 2", "get")).await?;
    config_maps.create("greedy", templates(SHELL_POD, "'*'")).await?;

    let whole = |spec: Value| json!({"pod": {"template": {"metadata": {"name": "chaostoolkit"}, "spec": spec}}});
    let capable = json!({"name": "c", "securityContext": {"capabilities": {"add": ["SYS_ADMIN"]}}});
    let cases = [
        (json!({"pod": {"env": {"enabled": "no"}}}), "Invalid", "spec.pod.env.enabled: must be true or false"),
        (json!({"schedule": {"value": "* * * * 7"}}), "Invalid", "spec.schedule.value: `7` is no day of the week"),
        (json!({"template": {"name": "absent"}}), "Invalid", "spec.template.name: there is no ConfigMap"),
        (
            json!({"template": {"name": "broken"}}),
            "BadTemplate",
            "chaostoolkit-pod.yaml in the ConfigMap broken: line 3",
        ),
        (json!({"template": {"name": "greedy"}}), "OutOfBounds", "`maxRules`"),
        (json!({"namespace": "elsewhere"}), "OutOfBounds", "`runNamespaces`"),
        (json!({"role": {"binds_to_namespaces": ["kube-system"]}}), "OutOfBounds", "`bindNamespaces`"),
        (whole(json!({"containers": [capable]})), "OutOfBounds", r#"capabilities.add` must not include "SYS_ADMIN""#),
        (json!({"schedules": {"value": "0 3 * * 0"}}), "Invalid", "spec.schedules: is not a known field"),
    ];
    let before = fixture.cluster.settle().await?;
    let unwatched = fixture.cluster.objects(EXPERIMENT).within("default");
    unwatched.create("astray", json!({})).await?;
    for (index, (spec, reason, words)) in cases.iter().enumerate() {
        let name = format!("bad-{index}");
        fixture.create(&name, spec.clone()).await?;
        assert_eq!(fixture.verdict(&name, reason, words).await?["phase"], "Rejected");
    }
    assert_eq!(fixture.launches().await?, 0);
    assert!(unwatched.get("astray").await?["status"]["message"].to_string().contains("`watchNamespaces`"));
    let writes = fixture.cluster.writes_since(&before).await?;
    assert_eq!((writes.total(), writes.to("events")), (writes.to("chaosexperiments") + 9, 9), "{writes:?}");
    assert_eq!(fixture.cluster.objects(RECORD).list().await?, [] as [Value; 0]);

    too_deep_is_not_empty(&fixture).await?;
    arguments_stay_words(&fixture).await?;
    fixture.engine.edit_config(
        chaos::PLUGIN,
        "runNamespaces: [chaostoolkit-run]",
        "runNamespaces: [chaostoolkit-run, elsewhere]",
    )?;
    fixture.launched("bad-5").await?;

    // Only the API server refuses this, and a refusal does not use the launch up.
    let greedy = json!({"name": "c", "image": "none", "resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}});
    let others = chaos::children(&fixture.cluster, RUN).await?;
    let mut misspelt = whole(json!({"containers": [{"name": "c", "imag": "none"}]}));
    misspelt["schedule"] = json!({"value": "0 0 29 2 *"});
    fixture.create("misspelt", misspelt).await?;
    fixture.create("slip", whole(json!({"nodeSelecter": {}, "containers": [{"name": "c", "image": "none"}]}))).await?;
    fixture.verdict("slip", "PodRefused", "spec.nodeSelecter").await?;
    fixture.delete("slip").await?;
    fixture.create("refused", whole(json!({"containers": [greedy]}))).await?;
    fixture.verdict("misspelt", "WriteFailed", ".imag: field not declared").await?;
    fixture.verdict("refused", "PodRefused", "must be less than or equal to cpu limit").await?;
    fixture
        .engine
        .until("nothing to be left", async || Ok(chaos::children(&fixture.cluster, RUN).await? == others))
        .await?;
    let spec = whole(json!({"containers": [{"name": "c", "image": "none"}]}));
    fixture.experiments().patch("refused", json!({"spec": spec})).await?;
    fixture.launched("refused").await.map(drop)
}

async fn too_deep_is_not_empty(fixture: &Fixture) -> Result<()> {
    let file = fixture.engine.directory().join("deep.json");
    let deep = json!({
        "apiVersion": "chaostoolkit.org/v1",
        "kind": "ChaosToolkitExperiment",
        "metadata": {"namespace": HOME, "name": "deep"},
        "spec": {"nest": (0..200).fold(json!(1), |inner, _| json!([inner]))},
    });
    std::fs::write(&file, deep.to_string())?;
    fixture.kubectl(&["create", "-f"], Some(&file)).await?;
    let says = "--for=jsonpath={.status.message}=the experiment: is nested too deeply to be read";
    fixture.kubectl(&["wait", "-n", HOME, "ctk/deep", says], None).await?;
    assert_eq!(fixture.launches().await?, 0);
    Ok(())
}

async fn arguments_stay_words(fixture: &Fixture) -> Result<()> {
    let words = ["%s\\n", "two words", "it's \"quoted\"", "a; echo b", "$(echo c)", "`echo d`", "${UNSET-$WHO}"];
    let pod = json!({"chaosCommandPath": "printf", "chaosArgs": words});
    fixture.create("plain", json!({"pod": pod})).await?;
    fixture.create("shell", json!({"pod": pod, "template": {"name": "shell"}})).await?;
    for (name, last) in [("plain", words[6]), ("shell", "me; echo e")] {
        let pod = fixture.running(POD).get(&fixture.launched(name).await?).await?;
        let container = &pod["spec"]["containers"][0];
        let line = ["command", "args"].into_iter().filter_map(|key| container[key].as_array()).flatten();
        // The first two start the supervisor, which runs the rest.
        let line: Vec<_> = line.filter_map(Value::as_str).skip(2).collect();
        let printed = Command::new(line[0]).args(&line[1..]).env("WHO", "me; echo e").output()?.stdout;
        assert_eq!(String::from_utf8(printed)?.lines().collect::<Vec<_>>(), [&words[1..6], &[last]].concat());
    }
    assert_eq!(chaos::children(&fixture.cluster, RUN).await?.len(), 9);
    Ok(())
}
