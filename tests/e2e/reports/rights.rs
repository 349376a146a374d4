//! The chart turns reports on, with the rights that `reeve rbac --reports` prints.

use std::{collections::BTreeSet, path::Path};

use anyhow::Result;
use serde_json::Value;

use super::fixture::text;
use crate::{
    binary::{self, CHECKOUT, bare_engine},
    printed::Printed,
};

/// Each verb on each resource, in the ClusterRoles of this name.
fn rights(manifests: &str, role: &str) -> Result<BTreeSet<String>> {
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let mut rights = BTreeSet::new();
    let manifests = reeve_formats::manifests("the output", manifests.as_bytes())?;
    let roles = manifests.iter().filter(|it| it.kind() == "ClusterRole" && it.name() == role);
    for rule in roles.flat_map(|role| items(&role.value["rules"])) {
        let names = rule.get("resourceNames").map_or(vec![Value::Null], items);
        for (resource, verb) in items(&rule["resources"])
            .iter()
            .flat_map(|it| items(&rule["verbs"]).into_iter().map(move |verb| (it, verb)))
        {
            let group = text(&rule["apiGroups"][0]);
            rights
                .extend(names.iter().map(|name| format!("{} {}.{group} {}", text(&verb), text(resource), text(name))));
        }
    }
    Ok(rights)
}

#[tokio::test]
async fn the_chart_keeps_reports_unless_told_not_to() -> Result<()> {
    let shell = binary::shell()?;
    shell.link("chart", &Path::new(CHECKOUT).join("deploy/helm/reeve").canonicalize()?)?;
    let render = async |values: &str| {
        let arguments = format!("template reeve chart/ --set plugins.standard={{}} {values}");
        anyhow::Ok(Printed::of(shell.helm(&arguments)?.output().await?, 0, &arguments).stdout)
    };
    let engine = bare_engine();
    // The webhooks need the rights for exemptions too, so the chart has those in its main role.
    engine.write("reeve.yaml", "webhookListen: 127.0.0.1:9443")?;
    let without = Printed::by(&engine, &["rbac"], 0).await.stdout;
    engine.write("reeve.yaml", "{webhookListen: '127.0.0.1:9443', reports: true, reportsOwner: reeve-reports}")?;
    let with = Printed::by(&engine, &["rbac"], 0).await.stdout;
    let all = rights(&with, "reeve")?;
    let needed = &all - &rights(&without, "reeve")?;
    assert!(needed.contains("watch pods. ") && !all.iter().any(|right| right.contains("secrets")), "{needed:#?}");

    // Null is what an upgrade with `--reuse-values` has.
    for values in ["", "--set reports=null"] {
        let chart = render(values).await?;
        assert!(chart.contains("- --reports\n") && chart.contains("- --reports-owner=reeve-reports\n"), "{values}");
        let given = rights(&chart, "reeve-reports")?;
        assert_eq!((&needed - &given, &given - &all), (BTreeSet::new(), BTreeSet::new()), "missing, and too many");
        assert_eq!(rights(&chart, "reeve-view-reports")?, rights(&with, "reeve-view-reports")?);
    }
    let off = render("--set reports=false").await?;
    assert!(!off.contains("--reports") && !off.contains("openreports"));
    Ok(())
}

#[tokio::test]
async fn reports_need_a_cluster() {
    let arguments = ["run", "--reports", "--admin-listen=127.0.0.1:0"];
    Printed::by(&bare_engine(), &arguments, 2).await.says(&["--reports needs a cluster; give --kubeconfig"]);
}
