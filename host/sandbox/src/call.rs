//! How a call ended.

use std::time::Duration;

use reeve_contract::{Level, PolicyResult};
use reeve_core::FailedPolicy;

use crate::CallError;

/// The most of a guest's own words that an error carries, since errors end up in status and Events.
const EXCERPT_BYTES: usize = 1024;

/// One call of a hook. The logs and the error are the guest's words, and may hold secrets.
#[derive(Clone, Debug)]
#[must_use]
pub struct Call<T> {
    pub result: Result<T, CallError>,
    /// Lines of stdout are at `Info`, and those of stderr at `Warn`.
    pub logs: Vec<(Level, String)>,
    pub elapsed: Duration,
    /// Whether it looked anything up in its index.
    pub used_index: bool,
    /// The policies that trapped or passed a limit. The call went on without them.
    pub failed_policies: Vec<FailedPolicy>,
    /// What `admit` reported, until it is moved into the ruling.
    pub(crate) results: Vec<PolicyResult>,
}

impl<T> Call<T> {
    /// Adds what it logged to `logs`.
    pub fn into_result(self, logs: &mut Vec<(Level, String)>) -> Result<T, CallError> {
        logs.extend(self.logs);
        self.result
    }

    /// Its value, or else the same failure as a call of another type.
    pub(crate) fn split<U>(self) -> Result<T, Box<Call<U>>> {
        let Self { result, logs, elapsed, used_index, failed_policies, results } = self;
        result
            .map_err(|error| Box::new(Call { result: Err(error), logs, elapsed, used_index, failed_policies, results }))
    }

    pub(crate) fn and_then<U>(self, check: impl FnOnce(T) -> Result<U, CallError>) -> Call<U> {
        Call {
            result: self.result.and_then(check),
            logs: self.logs,
            elapsed: self.elapsed,
            used_index: self.used_index,
            failed_policies: self.failed_policies,
            results: self.results,
        }
    }
}

/// Shortens text that a guest chose. It cuts between words, since half of a secret would get past
/// whoever redacts the whole.
pub(crate) fn excerpt(text: String) -> String {
    shorten(text, EXCERPT_BYTES)
}

pub(crate) fn shorten(text: String, bytes: usize) -> String {
    if text.len() <= bytes {
        return text;
    }
    let head = &text[..text.floor_char_boundary(bytes)];
    let whole_words = head.trim_end_matches(|c: char| !c.is_whitespace());
    format!("{whole_words}[{} more bytes]", text.len() - whole_words.len())
}
