//! The policies in CEL, on a real API server.

use anyhow::{Result, ensure};
use reeve_harness::{Cluster, Kind, Webhook};

use crate::binary;

const KINDS: [Kind; 4] = [
    Kind::new("policies.kyverno.io/v1", "ValidatingPolicy", "validatingpolicies"),
    Kind::new("policies.kyverno.io/v1", "NamespacedValidatingPolicy", "namespacedvalidatingpolicies"),
    Kind::new("policies.kyverno.io/v1", "MutatingPolicy", "mutatingpolicies"),
    Kind::new("policies.kyverno.io/v1", "GeneratingPolicy", "generatingpolicies"),
];
const SECRETS: &str =
    "  objects:\n    - {kinds: [Secret], verbs: [read, reveal, create, apply, adopt, patch, delete]}\n";

#[tokio::test]
async fn policies_in_cel_validate_mutate_and_generate() -> Result<()> {
    let (cluster, mut engine, mut shell) = (Cluster::start_bare().await?, binary::engine()?, binary::shell()?);
    shell.connect_to(&cluster);
    engine.connect_to(&cluster);
    engine.install("kyverno").await?;
    let config = std::fs::read_to_string(engine.plugin_path("kyverno").with_extension("yaml"))?;
    engine.write("plugins/kyverno.yaml", config.replace("  objects:\n", SECRETS))?;
    Webhook::enable(&mut engine)?;
    engine.flags.push("--manage-webhooks".into());
    engine.start().await?;
    engine.until_active("kyverno").await?;
    for namespace in ["shop", "lab", "ops"] {
        cluster.create_namespace(namespace).await?;
    }
    for kind in KINDS {
        cluster.wait_for_kind(kind).await?;
    }
    shell.write("policies.yaml", include_str!("cel.yaml"))?;

    for (arguments, says) in [
        ("apply -f policies.yaml", "generatingpolicy.policies.kyverno.io/registry"),
        (
            "-n shop create deployment web --image=web --dry-run=server",
            "Policy registry failed: images must come from registry.example",
        ),
        (
            "-n shop create deployment web --image=registry.example/web --dry-run=server -o jsonpath={.spec.template}",
            r#""labels":{"app":"web","in":"shop"}"#,
        ),
        ("get vpol registry -o jsonpath={.status.autogen.configs.cronjobs.targets[0].kind}", "CronJob"),
        ("-n lab create configmap a --dry-run=server", "a policy in the namespace lab may not read configmaps outside"),
        ("-n shop create configmap a --dry-run=server", "created"),
        ("get vpol signed -o jsonpath={.status}", "`image.GetMetadata` is unsupported"),
        ("-n shop create serviceaccount checked --dry-run=server", "`image.GetMetadata` is unsupported"),
        ("-n shop create serviceaccount other --dry-run=server", "created"),
        ("-n shop get secret pull -o jsonpath={.data.token}", "aHVudGVyMg=="),
        (r#"-n ops patch secret pull -p {"data":{"token":"bmV3"}}"#, "patched"),
        ("-n shop get secret pull -o jsonpath={.data.token}", "bmV3"),
    ] {
        let says_it = async || {
            let output = shell.kubectl(arguments)?.output().await?;
            let said = String::from_utf8([output.stdout, output.stderr].concat())?;
            ensure!(said.contains(says), "it said: {said}");
            Ok(())
        };
        engine.until(&format!("`kubectl {arguments}` to say {says:?}"), says_it).await?;
    }
    Ok(())
}
