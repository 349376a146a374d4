//! How far this replica has got with a plugin's newest files, in more detail than `/status` has.

use std::sync::Arc;

use reeve_contract::Description;
use reeve_core::{Match, Rights};

use crate::{Loaded, Mode, ObjectVersion, OnError, PluginStatus, Refusal};

pub struct LoadStatus {
    pub plugin: PluginStatus,
    /// The object that the newest files are from. None if they are the directory's.
    pub object: Option<ObjectVersion>,
    /// They have yet to serve, or to be refused. Until then, `refusal` may be of older files.
    pub is_loading: bool,
    /// What their load is waiting for.
    pub waiting: Option<String>,
    pub refusal: Option<Refusal>,
    /// Of the config that is in force.
    pub mode: Mode,
    pub on_error: OnError,
    /// Of the version that is loading, or else of the one that serves.
    pub needs: Option<Needs>,
    /// Of the version that serves, if it decides, with what its policies have added.
    pub live_rights: Option<Arc<Rights>>,
    /// Why a new replica would not find the serving version among the last good ones.
    pub unsaved: Option<String>,
}

/// What a version asks for and is granted. Reeve's own rights and its webhooks must provide for that.
#[derive(Clone)]
pub struct Needs {
    pub mode: Mode,
    pub scope: Match,
    pub description: Arc<Description>,
    pub rights: Rights,
}

impl Needs {
    pub fn of(Loaded { spec, description, rights, .. }: &Loaded) -> Self {
        Self {
            mode: spec.config.mode,
            scope: spec.config.scope.clone(),
            description: description.clone().into(),
            rights: rights.clone(),
        }
    }
}
