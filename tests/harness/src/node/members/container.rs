//! What a kubelet makes of a pod's one container: its command, its environment and its probe.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::network::{Network, host_of};
use crate::node::{items, text};
use crate::{Kind, Objects};

const CLAIM: Kind = Kind::new("v1", "PersistentVolumeClaim", "persistentvolumeclaims");

pub(super) async fn command(client: &kube::Client, pod: &Value, network: &Network, volumes: &Path) -> Result<Command> {
    let container = &pod["spec"]["containers"][0];
    let objects = |kind| Objects::new(client.clone(), kind).within(text(&pod["metadata"]["namespace"]));
    let variables = environment(pod, container, &objects(Kind::CONFIG_MAP)).await?;

    let mut mounts = Vec::new();
    for mount in items(&container["volumeMounts"]) {
        let volume = items(&pod["spec"]["volumes"]).find(|it| it["name"] == mount["name"]).context("no such volume")?;
        let claim = objects(CLAIM).get(text(&volume["persistentVolumeClaim"]["claimName"])).await?;
        ensure!(claim["metadata"]["deletionTimestamp"].is_null(), "its claim is being deleted");
        let folder = self::volume(volumes, &claim);
        std::fs::create_dir_all(&folder)?;
        mounts.push((text(&mount["mountPath"]), folder.display().to_string()));
    }
    let own = format!("://{}:", network.address_of(&host_of(pod))?);
    let localize = |value: &str| {
        let value =
            mounts.iter().fold(value.replace("://0.0.0.0:", &own), |it, (path, folder)| it.replace(path, folder));
        network.localize(&value)
    };

    let mut words =
        items(&container["command"]).chain(items(&container["args"])).map(|it| expand(text(it), &variables));
    let program = words.next().context("it has no command")?;
    ensure!(program.rsplit('/').next() == Some("etcd"), "the image has no {program}");
    let mut command = Command::new(reeve_local::find_program("etcd")?);
    command.env_clear().current_dir(volumes).args(words.map(|word| localize(&word)).collect::<Result<Vec<_>>>()?);
    for (name, value) in &variables {
        command.env(name, localize(value)?);
    }
    Ok(command)
}

pub(super) fn volume(volumes: &Path, claim: &Value) -> PathBuf {
    volumes.join(text(&claim["metadata"]["uid"]))
}

/// In order, so a later variable replaces an earlier one.
async fn environment(pod: &Value, container: &Value, config_maps: &Objects) -> Result<Vec<(String, String)>> {
    let mut variables = Vec::new();
    for source in items(&container["envFrom"]) {
        let config_map = config_maps.get(text(&source["configMapRef"]["name"])).await?;
        let data = config_map["data"].as_object().into_iter().flatten();
        variables.extend(data.map(|(name, value)| (name.clone(), text(value).to_owned())));
    }
    for variable in items(&container["env"]) {
        let value = match variable["valueFrom"]["fieldRef"]["fieldPath"].as_str() {
            Some(path) => text(path.split('.').fold(pod, |value, field| &value[field])).to_owned(),
            None => expand(variable["value"].as_str().context("a variable is of an unknown sort")?, &variables),
        };
        variables.push((text(&variable["name"]).to_owned(), value));
    }
    Ok(variables)
}

fn expand(text: &str, variables: &[(String, String)]) -> String {
    variables.iter().rfold(text.to_owned(), |text, (name, value)| text.replace(&format!("$({name})"), value))
}

/// The address and the path to get.
pub(super) fn readiness_probe(pod: &Value, network: &Network) -> Result<(String, String)> {
    let container = &pod["spec"]["containers"][0];
    let probe = &container["readinessProbe"]["httpGet"];
    let named = items(&container["ports"]).find(|port| port["name"] == probe["port"]).map(|it| &it["containerPort"]);
    let port = named.unwrap_or(&probe["port"]).as_u64().context("it has no HTTP readiness probe")?;
    Ok((format!("{}:{port}", network.address_of(&host_of(pod))?), text(&probe["path"]).to_owned()))
}
