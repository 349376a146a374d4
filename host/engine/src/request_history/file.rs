//! The sample in the state directory, so that it outlives the process.

use std::{
    fs,
    io::{self, ErrorKind},
    path::Path,
    time::SystemTime,
};

use serde::{Deserialize, Serialize};
use tracing::warn;

use super::{PastRequest, sample::Sample};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct File<Request> {
    version: u32,
    #[serde(with = "humantime_serde")]
    since: SystemTime,
    dropped: u64,
    requests: Vec<Request>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The parser's own message may quote an object.
    #[error("it is damaged at column {0}")]
    Damaged(usize),
    #[error("it has version {0}, and this release reads version {VERSION}")]
    Version(u32),
}

/// None if there is no file.
pub(super) fn read(path: &Path, max_bytes: usize) -> Result<Option<Sample>, ReadError> {
    #[derive(Deserialize)]
    struct Head {
        version: u32,
    }
    let json = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read?,
    };
    let damaged = |error: serde_json::Error| ReadError::Damaged(error.column());
    let Head { version } = serde_json::from_slice(&json).map_err(damaged)?;
    if version != VERSION {
        return Err(ReadError::Version(version));
    }
    let File::<PastRequest> { since, dropped, requests, .. } = serde_json::from_slice(&json).map_err(damaged)?;
    let mut sample = Sample::new(max_bytes, since);
    sample.count_dropped(dropped);
    requests.into_iter().for_each(|past| sample.add(past));
    sample.is_unsaved = false;
    Ok(Some(sample))
}

pub(super) fn write(path: &Path, sample: &Sample) -> io::Result<()> {
    let (since, dropped, requests) = (sample.since, sample.dropped, sample.requests().collect());
    reeve_formats::write_atomically(
        path,
        &serde_json::to_vec(&File { version: VERSION, since, dropped, requests })?,
        0o600,
    )
}

/// Whoever turns the history off does not want its objects left behind.
pub(super) fn remove(path: &Path) {
    if let Some(error) = fs::remove_file(path).err().filter(|error| error.kind() != ErrorKind::NotFound) {
        warn!("can't remove the history of requests in {}: {error}", path.display());
    }
}
