//! Who may call the API server: their tokens, their kubeconfigs, and a client that uses one.

use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{KubeConfigOptions, Kubeconfig};

use crate::directory::Directory;
use crate::{Certificates, Error};

/// All are administrators. Each has its own name so that audit logs and policies can tell them apart.
const USERS: [&str; 3] = [ADMIN, REEVE, CONTROLLER_MANAGER];
pub(crate) const ADMIN: &str = "admin";
pub(crate) const REEVE: &str = "reeve";
pub(crate) const CONTROLLER_MANAGER: &str = "controller-manager";

/// A client for a kubeconfig of a [`ControlPlane`](crate::ControlPlane). It ignores proxy variables, and reports each
/// refusal rather than retrying.
pub async fn connect(kubeconfig: &Path) -> Result<kube::Client, Error> {
    let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    config.proxy_url = None;
    config.default_retry = false;
    kube::Client::try_from(config).map_err(|error| Error::Client(Box::new(error)))
}

pub(crate) fn kubeconfig_path(directory: &Directory, user: &str) -> PathBuf {
    directory.path(&kubeconfig_name(user))
}

/// Writes each user's kubeconfig, and returns the file that tells the API server about them.
pub(crate) fn write_credentials(
    directory: &Directory,
    port: u16,
    certificates: &Certificates,
) -> Result<PathBuf, Error> {
    let authority = fs::read(&certificates.authority).map_err(Error::file(&certificates.authority))?;
    let mut table = String::new();
    for user in USERS {
        let token = directory.read_or_create(&format!("{user}.token"), random_token)?;
        directory.write(&kubeconfig_name(user), &kubeconfig(port, &authority, user, &token))?;
        // The controllers have the name that they have in any cluster, since exemptions and policies go by it.
        let name = if user == CONTROLLER_MANAGER { "system:kube-controller-manager" } else { user };
        table += &format!("{token},{name},{user},system:masters\n");
    }
    directory.write("tokens.csv", &table)
}

fn random_token() -> Result<String, Error> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)?;
    Ok(hex::encode(bytes))
}

fn kubeconfig_name(user: &str) -> String {
    format!("{user}.kubeconfig")
}

fn kubeconfig(port: u16, authority: &[u8], user: &str, token: &str) -> String {
    let authority = BASE64_STANDARD.encode(authority);
    format!(
        r#"apiVersion: v1
kind: Config
current-context: reeve-local
contexts:
- name: reeve-local
  context:
    cluster: reeve-local
    user: {user}
clusters:
- name: reeve-local
  cluster:
    server: https://127.0.0.1:{port}
    certificate-authority-data: {authority}
users:
- name: {user}
  user:
    token: "{token}"
"#
    )
}
