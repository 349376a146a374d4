//! The suites and the mutators of gatekeeper-library.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use base64::{Engine as _, prelude::BASE64_STANDARD};
use reeve_harness::{Webhook, upstream_data};
use serde_json::{Value, json};

use crate::{binary, printed::Printed};

pub(super) fn documents(path: &Path) -> Result<Vec<Value>> {
    Ok(reeve_formats::documents(&path.to_string_lossy(), &fs::read(path)?)?)
}

/// Each suite's folder, and its tests.
pub(super) fn suites(data: &Path) -> Result<Vec<(PathBuf, Vec<Value>)>> {
    let mut suites = Vec::new();
    for category in fs::read_dir(data.join("library"))? {
        for folder in fs::read_dir(category?.path())? {
            let folder = folder?.path();
            let tests = documents(&folder.join("suite.yaml"))?[0]["tests"].as_array().cloned().unwrap_or_default();
            suites.push((folder, tests));
        }
    }
    suites.sort_by(|one, other| one.0.cmp(&other.0));
    Ok(suites)
}

#[tokio::test]
async fn every_case_of_the_suites_passes() -> Result<()> {
    let Some(data) = upstream_data("gatekeeper") else { return Ok(()) };
    let tests = suites(&data)?.into_iter().flat_map(|(_, tests)| tests);
    let cases: usize = tests.map(|test| test["cases"].as_array().map_or(0, Vec::len)).sum();
    let output = binary::shell()?.reeve("test").arg(&data).output().await?;
    Printed::of(output, 0, "test").says(&[&format!("{cases} passed")]);
    Ok(())
}

#[tokio::test]
async fn the_mutators_give_the_expected_pods() -> Result<()> {
    let Some(data) = upstream_data("gatekeeper/mutation/pod-security-policy") else { return Ok(()) };
    let mut engine = binary::engine()?;
    engine.install("gatekeeper").await?;
    for folder in fs::read_dir(&data)? {
        let folder = folder?;
        for file in fs::read_dir(folder.path().join("samples"))? {
            let file = file?;
            if file.file_name().to_string_lossy().starts_with("mutation") {
                let copy = Path::new("policies").join(folder.file_name()).join(file.file_name());
                engine.write(copy, fs::read(file.path())?)?;
            }
        }
    }
    let address = Webhook::enable(&mut engine)?;
    engine.start().await?;
    engine.until_active("gatekeeper").await?;
    let webhook = Webhook::of(&engine, &address)?;

    let own = json!({"runAsUser": 7, "runAsNonRoot": false, "allowPrivilegeEscalation": true});
    let mut pod = documents(&data.join("selinux/samples/default-selinux/example.yaml"))?.remove(0);
    pod["spec"]["initContainers"] = json!([{"name": "init", "image": "init", "securityContext": own}]);
    let mut expected = pod.clone();
    expected["spec"]["securityContext"] =
        json!({"fsGroup": 3000, "supplementalGroups": [3000], "seccompProfile": {"type": "RuntimeDefault"}});
    expected["spec"]["initContainers"][0]["securityContext"]["runAsGroup"] = 2000.into();
    expected["spec"]["containers"][0]["securityContext"] = json!({
        "allowPrivilegeEscalation": false, "capabilities": {"add": ["NEW_CAPABILITY"]}, "readOnlyRootFilesystem": true,
        "runAsGroup": 2000, "runAsNonRoot": true, "runAsUser": 1000,
        "seLinuxOptions": {"level": "s1:c234,c567", "user": "sysadm_u", "role": "sysadm_r", "type": "svirt_lxc_net_t"},
    });
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "1", "operation": "CREATE", "namespace": "shop", "userInfo": {"username": "ada"}, "object": pod,
        "kind": {"group": "", "version": "v1", "kind": "Pod"}, "resource": {"group": "", "version": "v1",
            "resource": "pods"},
    }});
    let reply = webhook.post("/mutate", &review).await?;
    let patch = BASE64_STANDARD.decode(reply["response"]["patch"].as_str().with_context(|| reply.to_string())?)?;
    json_patch::patch(&mut pod, &serde_json::from_slice::<json_patch::Patch>(&patch)?)?;
    ensure!(pod == expected, "it is {pod}");
    Ok(())
}
