//! What a plugin may see and do: the operator's grant, cut down to the plugin's description.

mod decisions;
mod extension;
mod grant;
mod narrowing;
mod rights;
mod scope;
mod secret_fields;
mod serves;

pub use decisions::{DecisionRights, Resource};
pub(crate) use grant::REVIEW;
pub use grant::{Grant, GrantError, Rule};
pub(crate) use rights::TableId;
pub use rights::{Rights, RightsError};
pub use secret_fields::SecretFields;
pub(crate) use secret_fields::{MASK, visit};
