//! Promotes a plugin in a cluster, with one guarded update of its `Plugin` object or its ConfigMap. A [`Rollback`]
//! promotes an earlier revision, there or in a directory.

mod config_map;
mod error;
mod manager;
mod object;
mod rollback;
mod text;
mod trial;
mod update;

use reeve_console::installation::{Installation, Replicas};
use reeve_contract::{Code, Kind, ObjectRef};
use reeve_core::Failure;
use reeve_engine::{CANDIDATE, Loader, PluginStatus};
use reeve_sources::own_kinds::PLUGIN;

use self::update::Update;
pub use self::{
    error::Error,
    manager::Manager,
    rollback::{Rollback, RolledBack, config_text, local_history, roll_back_in_cluster, roll_back_in_directory},
    text::{check_mode_is_chosen, promoted_text},
};

const VERSION: &str = "v1";
/// The leader writes an object's status at any time, which changes its resourceVersion too.
const MAX_ATTEMPTS: usize = 5;

pub struct Promoted {
    /// The version that was on trial, as the replicas reported it.
    pub tried: PluginStatus,
    /// The object that was updated.
    pub target: ObjectRef,
    /// Where the replaced version is, and whatever else the user should know. Each is a sentence.
    pub notes: Vec<String>,
    pub manager: Option<Manager>,
}

/// It uses the user's own right to update the object. Reeve's account changes nothing.
pub async fn promote(installation: &Installation, name: &str, loader: &Loader) -> Result<Promoted, Error> {
    let replicas = installation.replicas().await?;
    let mut attempts = 1;
    loop {
        let Update { tried, target, body, notes } = plan(installation, &replicas, name, loader).await?;
        match installation.cluster().update(&target, VERSION, &body).await {
            Ok(()) => return Ok(Promoted { tried, target, notes, manager: Manager::of(&body["metadata"]) }),
            Err(Failure { code: Code::Stale, .. }) if attempts < MAX_ATTEMPTS => attempts += 1,
            Err(cause) => return Err(Error::Update(target.into(), cause)),
        }
    }
}

/// Reads the objects anew, and checks them against what the replicas have tried.
async fn plan(installation: &Installation, replicas: &Replicas, name: &str, loader: &Loader) -> Result<Update, Error> {
    trial::check_all_answer(replicas)?;
    let (cluster, labels) = (installation.cluster(), [name.to_owned(), format!("{name}{CANDIDATE}")]);
    let statuses = replicas.answering();
    let known =
        Vec::from_iter(statuses.iter().flat_map(|(_, status)| labels.iter().filter_map(|it| status.plugin(it))));
    if known.is_empty() {
        return Err(Error::Unknown(name.to_owned()));
    }
    if known.iter().any(|plugin| plugin.generation.is_some()) {
        let body = cluster.get_for_update(&PLUGIN.named(name), VERSION).await?;
        return object::plan(body.ok_or_else(|| Error::Unknown(name.to_owned()))?, replicas);
    }
    plugin_files(installation, name).await?.plan(replicas, |files| loader.config(files))
}

async fn plugin_files<'a>(installation: &'a Installation, name: &'a str) -> Result<config_map::Files<'a>, Error> {
    let (cluster, accounts, mut maps) = (installation.cluster(), installation.accounts(), Vec::new());
    for map in installation.plugin_config_maps() {
        maps.extend(
            cluster.get_for_update(&Kind::kubernetes("", "ConfigMap").at(&accounts.namespace, &map), VERSION).await?,
        );
    }
    Ok(config_map::Files { plugin: name, installation: &accounts.installation, maps })
}
