//! A rollback in a cluster, with one guarded update of the plugin's object or ConfigMap.

use base64::prelude::{BASE64_STANDARD, Engine};
use reeve_console::{AdminRequest, installation::Installation};
use reeve_contract::{Code, ObjectRef};
use reeve_core::Failure;
use reeve_engine::{History, Loader};
use reeve_sources::own_kinds::PLUGIN;
use serde_json::Value;

use super::{Rollback, RolledBack, Target, object};
use crate::promotion::{Error, MAX_ATTEMPTS, Manager, VERSION, config_map, object::PREVIOUS, plugin_files, trial};

/// It uses the user's own right to update the object, and needs only one replica to answer.
pub async fn roll_back_in_cluster(
    installation: &Installation,
    rollback: &Rollback<'_>,
    loader: &Loader,
) -> Result<RolledBack, Error> {
    let history: History = installation.ask_any(&AdminRequest::Revisions { plugin: rollback.plugin.into() }).await?;
    let replicas = installation.replicas().await?;
    let is_object = trial::serving(&replicas, rollback.plugin).is_some_and(|plugin| plugin.generation.is_some());
    let mut attempts = 1;
    loop {
        let Plan { target, update, notes } = match is_object {
            true => of_object(installation, rollback, &history, loader).await?,
            false => of_config_map(installation, rollback, &history, loader).await?,
        };
        let Some((object, body, manager)) = update else { return Ok(target.outcome(notes)) };
        match installation.cluster().update(&object, VERSION, &body).await {
            Ok(()) => return Ok(RolledBack { object: Some(object), manager, ..target.outcome(notes) }),
            Err(Failure { code: Code::Stale, .. }) if attempts < MAX_ATTEMPTS => attempts += 1,
            Err(cause) => return Err(Error::Update(object.into(), cause)),
        }
    }
}

struct Plan {
    target: Target,
    /// None if the revision is in place. The body has the resourceVersion that was read.
    update: Option<(ObjectRef, Value, Option<Manager>)>,
    notes: Vec<String>,
}

async fn of_object(
    installation: &Installation,
    rollback: &Rollback<'_>,
    history: &History,
    loader: &Loader,
) -> Result<Plan, Error> {
    let object = PLUGIN.named(rollback.plugin);
    let body = installation.cluster().get_for_update(&object, VERSION).await?;
    let mut body = body.ok_or_else(|| Error::Unknown(rollback.plugin.into()))?;
    let manager = Manager::of(&body["metadata"]);
    let target = object::plan(&mut body, rollback, history, |files| loader.config(files))?;
    let notes = vec![format!("The spec that it replaced is in the annotation {PREVIOUS}.")];
    Ok(Plan { update: (!target.is_in_place).then_some((object, body, manager)), target, notes })
}

async fn of_config_map(
    installation: &Installation,
    rollback: &Rollback<'_>,
    history: &History,
    loader: &Loader,
) -> Result<Plan, Error> {
    let files = plugin_files(installation, rollback.plugin).await?;
    let target = files.choose(rollback, history, |files| loader.config(files))?;
    if target.is_in_place {
        return Ok(Plan { target, update: None, notes: Vec::new() });
    }
    let mut module = None;
    if target.needs_module {
        let request = AdminRequest::Module { plugin: rollback.plugin.into(), digest: target.revision.digest.clone() };
        let sent = BASE64_STANDARD.decode(installation.ask_any::<String>(&request).await?).unwrap_or_default();
        let is_whole = reeve_sandbox::digest(&sent) == target.revision.digest;
        module = Some(is_whole.then_some(sent).ok_or(Error::ModuleGone(target.revision.revision))?);
    }
    let (body, notes) = files.roll_back(&target, history, module.as_deref())?;
    let manager = Manager::of(&body["metadata"]);
    Ok(Plan { target, update: Some((config_map::reference(&body), body, manager)), notes })
}
