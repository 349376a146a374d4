//! Why a version of a plugin does not serve.

use std::fmt;

use crate::ConfigError;

/// Displays as `FILE: CAUSE`. The cause says what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Refusal {
    pub phase: LoadPhase,
    /// With the line, if that is known. None if the cause names it, or no one file is at fault.
    pub file: Option<String>,
    pub cause: String,
    /// The same files may load another time, as after a timeout or while a source is out of reach.
    pub is_transient: bool,
}

/// The phases of a load, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadPhase {
    /// Reading the module and the config, and checking the name and the pinned digest.
    Read,
    /// Pulling the module from a registry, and checking its signature.
    Fetch,
    Compile,
    Describe,
    /// Checking that the grant covers the description.
    Grant,
    /// Starting its threads, and building its index.
    Index,
    /// Trying it on requests that the serving version answers.
    Trial,
    /// Answering requests, once it has been swapped in.
    Serve,
}

impl Refusal {
    pub(crate) fn new(phase: LoadPhase, cause: impl fmt::Display) -> Self {
        Self { phase, file: None, cause: cause.to_string(), is_transient: false }
    }

    pub(crate) fn in_file(self, file: &str) -> Self {
        Self { file: Some(file.to_owned()), ..self }
    }

    pub(crate) fn transient_if(self, is_transient: bool) -> Self {
        Self { is_transient, ..self }
    }
}

impl From<ConfigError> for Refusal {
    fn from(error: ConfigError) -> Self {
        Self::new(LoadPhase::Read, error)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) => write!(f, "{file}: {}", self.cause),
            None => f.write_str(&self.cause),
        }
    }
}
