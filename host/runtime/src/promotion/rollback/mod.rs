//! Goes back to an earlier revision, by writing its module and config where the plugin's are.

mod cluster;
mod config_map;
mod directory;
mod grant;
mod object;
mod target;

use reeve_contract::ObjectRef;
use reeve_engine::StoredRevision;

#[cfg(test)]
pub(super) use self::target::tests as fixture;
use self::target::{Given, Target};
pub use self::{
    cluster::roll_back_in_cluster,
    directory::{local_history, roll_back_in_directory},
    target::config_text,
};
use super::Manager;

pub struct Rollback<'a> {
    pub plugin: &'a str,
    /// None is the last good revision that differs from the present files.
    pub to: Option<u64>,
    /// The revision may have rights that the plugin has since lost.
    pub restores_grant: bool,
}

pub struct RolledBack {
    pub revision: StoredRevision,
    /// False if the files already were that revision's.
    pub has_changed: bool,
    /// In words.
    pub restored_rights: Vec<String>,
    /// What was updated. None for a directory.
    pub object: Option<ObjectRef>,
    pub manager: Option<Manager>,
    /// Whatever else the user should know. Each is a sentence.
    pub notes: Vec<String>,
}
