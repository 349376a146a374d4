//! What `helm template` makes of each choice of values, and of each way to write one.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{shell, stdout};

struct Rendered(Vec<Value>);

/// It has no standard plugin unless the values name one.
async fn render_as(release: &str, values: &str, flags: &str) -> Result<Rendered> {
    let shell = shell()?;
    shell.write("base.yaml", "plugins: {standard: []}")?;
    shell.write("values.yaml", values)?;
    let arguments = format!("template {release} chart/ -n ops -f base.yaml -f values.yaml {flags}");
    let text = stdout(shell.helm(&arguments)?.output().await?)?;
    Ok(Rendered(reeve_formats::manifests("stdout", text.as_bytes())?.into_iter().map(|it| it.value).collect()))
}

async fn render(values: &str, flags: &str) -> Result<Rendered> {
    render_as("reeve", values, flags).await
}

fn item_with<'a>(list: &'a Value, field: &str, value: &Value) -> &'a Value {
    list.as_array().unwrap().iter().find(|item| item[field] == *value).unwrap()
}

impl Rendered {
    fn find(&self, kind: &str, namespace: &str, name: &str) -> &Value {
        let is_it = |it: &&Value| {
            let metadata = &it["metadata"];
            it["kind"] == kind && metadata["name"] == name && metadata["namespace"].as_str().unwrap_or("") == namespace
        };
        self.0.iter().find(is_it).unwrap_or(&Value::Null)
    }

    fn pod(&self) -> &Value {
        &self.find("Deployment", "ops", "reeve")["spec"]["template"]["spec"]
    }

    fn variable(&self, name: &str) -> &str {
        item_with(&self.pod()["containers"][0]["env"], "name", &json!(name))["value"].as_str().unwrap()
    }

    fn volume_at(&self, folder: &str) -> &Value {
        let mount = item_with(&self.pod()["containers"][0]["volumeMounts"], "mountPath", &json!(folder));
        item_with(&self.pod()["volumes"], "name", &mount["name"])
    }

    fn file(&self, config_map: &str, name: &str) -> Result<Value> {
        let text = self.find("ConfigMap", "ops", config_map)["data"][name].as_str().context("no such file")?;
        Ok(reeve_formats::settings(name, text.as_bytes())?)
    }

    /// Its certificate is new each time.
    fn without_secrets(mut self) -> Vec<Value> {
        self.0.retain(|it| it["kind"] != "Secret");
        self.0
    }
}

#[tokio::test]
async fn each_choice_of_values_renders_what_it_says() -> Result<()> {
    stdout(shell()?.helm("lint --strict chart/ --set plugins.standard={chaos}")?.output().await?)?;
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["delete"]}]);
    let values = json!({
        "plugins": {"standard": ["kube-rbac"], "image": "example.com/plugins:1", "sidecars": {"kube-rbac": {"required": false}}},
        "webhooks": {"issuerRef": {"name": "internal"}, "extraNames": ["127.0.0.9", "reeve.example.com", "::1"]},
        "monitoring": {"serviceMonitor": true, "alerts": true, "dashboard": true, "labels": {"team": "ops"}},
        "rbac": {"plugins": {"own": {"namespaces": [{"name": "shop", "rules": rules}]}}},
    });
    let chart = render(&values.to_string(), "").await?;
    assert!(!chart.find("ClusterRole", "", "reeve").to_string().contains("secrets"));
    assert!(chart.find("Secret", "ops", "reeve-tls").is_null());
    assert_eq!(chart.find("Role", "shop", "reeve")["rules"], rules);
    let certificate = &chart.find("Certificate", "ops", "reeve")["spec"];
    assert_eq!(certificate["dnsNames"], json!(["reeve.ops.svc", "reeve.example.com"]));
    assert_eq!(certificate["ipAddresses"], json!(["127.0.0.9", "::1"]));
    assert_eq!(chart.find("PrometheusRule", "ops", "reeve")["spec"]["groups"][0]["name"], "reeve");
    assert_eq!(chart.find("ServiceMonitor", "ops", "reeve")["metadata"]["labels"]["team"], "ops");
    let dashboard = chart.find("ConfigMap", "ops", "reeve-dashboard")["data"]["reeve.json"].as_str().unwrap();
    assert_eq!(serde_json::from_str::<Value>(dashboard)?["title"], "Reeve");
    let config = chart.file("reeve-sidecars", "kube-rbac.yaml")?;
    assert_eq!((&config["required"], &config["grant"]["crds"][0]), (&json!(false), &json!("accessrules.reeve.dev")));
    let pod = chart.pod().to_string();
    assert!(
        pod.contains(r#"{"reference":"example.com/plugins:1"}"#) && pod.contains("/reeve/plugin-image,/reeve/standard")
    );
    Ok(())
}

#[tokio::test]
async fn a_bare_off_is_the_word_and_what_is_off_is_not_required() -> Result<()> {
    let chart = render("plugins: {sidecars: {kube-rbac: {mode: off}, own: {mode: off}}}", "").await?;
    let standard = chart.file("reeve-sidecars", "kube-rbac.yaml")?;
    assert_eq!((&standard["mode"], standard.get("required")), (&json!("off"), None));
    assert_eq!(chart.file("reeve-sidecars", "own.yaml")?, json!({"mode": "off"}));
    Ok(())
}

#[tokio::test]
async fn a_tool_that_only_renders_must_be_told_the_standard_plugins() -> Result<()> {
    for flags in ["", "--is-upgrade", "--set plugins.standard=null"] {
        let error = stdout(shell()?.helm(&format!("template reeve chart/ {flags}"))?.output().await?).err();
        assert!(error.context(flags)?.to_string().contains("plugins.standard: list the standard plugins"), "{flags}");
    }
    // Such a tool would apply a hook like any other object.
    let chart = render("rbac: {create: false}", "").await?;
    assert!(chart.0.iter().all(|it| it["metadata"]["annotations"].get("helm.sh/hook").is_none()));
    Ok(())
}

#[tokio::test]
async fn a_setting_may_be_spelt_as_its_flag_and_a_namespace_may_be_a_number() -> Result<()> {
    let file = render("settings: {exempt-namespaces: [shop, 7]}", "").await?.file("reeve-settings", "reeve.yaml")?;
    assert_eq!((&file["exemptNamespaces"], file.get("exempt-namespaces")), (&json!(["shop", "7"]), None));
    Ok(())
}

#[tokio::test]
async fn a_system_priority_class_comes_with_its_quota() -> Result<()> {
    let critical = json!("system-cluster-critical");
    // The empty name was the default of release 0.1.
    for (name, class, quota) in
        [("''", &critical, &critical), ("own", &json!("own"), &Value::Null), ("none", &Value::Null, &Value::Null)]
    {
        let chart = render(&format!("priorityClassName: {name}"), "").await?;
        let scope = &chart.find("ResourceQuota", "ops", "reeve-priority")["spec"]["scopeSelector"];
        assert_eq!((&chart.pod()["priorityClassName"], &scope["matchExpressions"][0]["values"][0]), (class, quota));
    }
    Ok(())
}

#[tokio::test]
async fn a_pod_starts_without_a_plugins_config_map_or_a_pull_secret() -> Result<()> {
    let ca = "-----BEGIN CERTIFICATE-----";
    let values = json!({"plugins": {"configMaps": ["a", "b"]}, "registries": {"pullSecrets": ["c"], "ca": ca}});
    let chart = render(&values.to_string(), "").await?;
    let mounted = |variable, source| -> Vec<_> {
        chart.variable(variable).split(',').map(|folder| chart.volume_at(folder)[source].clone()).collect()
    };
    // The last ConfigMap wins, as does the first folder.
    let config_maps = ["b", "a"].map(|name| json!({"name": name, "optional": true}));
    assert_eq!(mounted("REEVE_BASE_PLUGINS", "configMap"), config_maps);
    assert_eq!(mounted("REEVE_REGISTRY_CREDENTIALS", "secret"), [json!({"secretName": "c", "optional": true})]);
    let (folder, file) = chart.variable("REEVE_REGISTRY_CA").rsplit_once('/').unwrap();
    let config_map = chart.volume_at(folder)["configMap"]["name"].as_str().unwrap();
    assert_eq!(chart.find("ConfigMap", "ops", config_map)["data"][file], ca);
    Ok(())
}

#[tokio::test]
async fn with_plugin_objects_off_reeve_has_no_right_to_them() -> Result<()> {
    for (value, is_on) in [("null", true), ("false", false)] {
        let chart = render(&format!("plugins: {{objects: {value}}}"), "").await?;
        assert_eq!(chart.pod().to_string().contains("--plugin-objects"), is_on);
        assert_eq!(chart.find("ClusterRole", "", "reeve").to_string().contains("plugins"), is_on);
    }
    Ok(())
}

#[tokio::test]
async fn in_kube_system_nobody_is_let_forward_ports() -> Result<()> {
    assert!(!json!(render("", "-n kube-system").await?.0).to_string().contains("portforward"));
    let refusal = render("access: {viewers: [{kind: User, name: a}]}", "-n kube-system").await.err();
    assert!(refusal.context("it rendered")?.to_string().contains("access.viewers: in kube-system"));
    Ok(())
}

#[tokio::test]
async fn a_token_secret_is_mounted_where_the_flag_looks() -> Result<()> {
    let pod = render("webhooks: {tokenSecret: own}", "").await?.pod().to_string();
    let volume = r#"{"secretName":"own"}"#;
    for part in ["--webhook-token-file=/reeve/token/token", r#""mountPath":"/reeve/token""#, volume] {
        assert!(pod.contains(part), "{part} is not in {pod}");
    }
    Ok(())
}

#[tokio::test]
async fn only_a_search_for_the_network_plugin_needs_its_role_to_list_pods() -> Result<()> {
    for (settings, searches) in [("{}", true), ("{networkNamespaces: []}", false), ("{network-namespaces: [a]}", false)]
    {
        let role = render(&format!("settings: {settings}"), "").await?.find("ClusterRole", "", "reeve").to_string();
        assert_eq!(role.contains(r#""pods""#), searches, "{settings}");
    }
    Ok(())
}

#[tokio::test]
async fn only_plugins_that_apply_objects_need_the_ownership_key() -> Result<()> {
    for (values, namespace, key) in [
        ("plugins: {standard: [secret-replication]}", "kube-system", json!(["reeve-ownership-key"])),
        ("{plugins: {standard: [chaos]}, settings: {keyNamespace: keys}}", "keys", json!(["reeve-ownership-key"])),
        ("plugins: {standard: [kube-rbac]}", "kube-system", Value::Null),
    ] {
        assert_eq!(render(values, "").await?.find("Role", namespace, "reeve")["rules"][0]["resourceNames"], key);
    }
    Ok(())
}

#[tokio::test]
async fn a_tag_may_be_a_whole_number() -> Result<()> {
    for (values, flags, tag) in [("image: {tag: 20261225}", "", "20261225"), ("", "--set image.tag=0", "0")] {
        assert_eq!(render(values, flags).await?.pod()["containers"][0]["image"], format!("reeve:{tag}"));
    }
    Ok(())
}

#[tokio::test]
async fn every_way_to_write_nothing_means_the_same() -> Result<()> {
    let outer = "image.pullSecrets registries.pullSecrets access.viewers plugins.configMaps plugins.sidecars rbac.plugins rbac.extraRules \
        webhooks.extraNames webhooks.issuerRef monitoring.labels podLabels nodeSelector tolerations env extraVolumes";
    let inner = "plugins.sidecars.own plugins.sidecars.chaos rbac.plugins.own rbac.plugins.other.cluster \
        rbac.plugins.other.namespaces";
    let expected = render("", "").await?.without_secrets();
    for paths in [outer, inner] {
        for (flag, nothing) in [("--set", "{}"), ("--set", "null"), ("--set-json", "{}"), ("--set-json", "[]")] {
            let flags = Vec::from_iter(paths.split(' ').map(|path| format!("{flag} {path}={nothing}"))).join(" ");
            assert!(render("", &flags).await?.without_secrets() == expected, "{flags}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_bad_value_or_name_is_refused_with_its_cause() -> Result<()> {
    for (release, values, words) in [
        ("reeve", "plugins: {standard: [caos]}", "plugins.standard: \"caos\" is none of"),
        ("reeve", "plugins: {configMaps: policies}", "plugins.configMaps: expected a list"),
        ("reeve", "plugins: {sidecars: {own: 'off'}}", "plugins.sidecars.own: expected a map"),
        ("reeve", "rbac: {plugins: {own: {namespaces: {shop: []}}}}", "rbac.plugins.own.namespaces: expected a list"),
        ("reeve", "api: {enabled: true}", "api.enabled needs settings.etcd"),
        ("reeve", "image: {tag: 1.10}", "image.tag: put it in quotes"),
        ("reeve", "replicaCount: 3", "'replicaCount' not allowed"),
        ("reeve", "webhooks: {manage: 'no'}", "/webhooks/manage"),
        ("reeve", "rbac: {plugins: {own: {clustre: []}}}", "'clustre' not allowed"),
        ("reeve", "settings: {exemptNamespace: [shop]}", "settings.exemptNamespace: unknown key"),
        ("reeve", "plugins: {sidecars: {chaos: {mod: shadow}}}", "plugins.sidecars.chaos.mod: unknown key"),
        ("reeve", "plugins: {sidecars: {chaos: {mode: shadow}}}", "plugins.sidecars.chaos: no such plugin"),
        ("reeve", "settings: {trust: [{registry: a.example/, publicKeys: [cosign.pub]}]}", "use --set-file"),
        ("reeve", "registries: {ca: ca.crt}", "registries.ca: expected certificates as PEM text"),
        ("reeve", "{rbac: {create: false}, access: {viewers: [{kind: User, name: a}]}}", "needs rbac.create"),
        ("reeve", "webhooks: {extraNames: ['example.com:443']}", "is neither a DNS name nor an IP address"),
        ("reeve", "webhooks: {extraNames: [example.com], existingSecret: own}", "can't add to the certificate"),
        ("reeve.east", "", "must begin with a letter and have only"),
        ("1reeve", "", "must begin with a letter and have only"),
    ] {
        let error = render_as(release, values, "").await.err().context(words)?;
        assert!(error.to_string().contains(words), "{error}");
    }
    Ok(())
}
