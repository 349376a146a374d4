//! Where an engine on this machine reads from, so that a command beside it needs none of its flags.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Its paths are absolute.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Setup {
    pub plugins: PathBuf,
    pub base_plugins: Vec<PathBuf>,
    /// None if it has no source `files`.
    pub policies: Option<PathBuf>,
    pub admin_listen: String,
    /// None for the usual one. With `--local`, it is that of the private control plane.
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// With `kube-system`, unless that is not exempt.
    pub exempt_namespaces: Vec<String>,
}
