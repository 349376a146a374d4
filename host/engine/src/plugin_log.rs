//! One plugin's share of the log. The sandbox bounds each call; this bounds many calls.

use std::time::{Duration, Instant};

use reeve_contract::Level;
use tracing::{debug, error, info, warn};

const WINDOW: Duration = Duration::from_secs(10);
const BYTES_PER_WINDOW: usize = 128 << 10;
/// About what a line's time, level and plugin name take.
const BYTES_PER_LINE: usize = 64;

pub(crate) struct PluginLog {
    plugin: String,
    window_start: Instant,
    bytes: usize,
}

impl PluginLog {
    pub(crate) fn new(plugin: String) -> Self {
        Self { plugin, window_start: Instant::now(), bytes: 0 }
    }

    /// The message is made only if it will be written, since redacting it takes work.
    pub(crate) fn write(&mut self, level: Level, message: impl FnOnce() -> String) {
        if self.window_start.elapsed() >= WINDOW {
            (self.window_start, self.bytes) = (Instant::now(), 0);
        }
        if self.bytes >= BYTES_PER_WINDOW || (level == Level::Debug && !tracing::enabled!(tracing::Level::DEBUG)) {
            return;
        }
        let (plugin, message) = (&self.plugin, message());
        match level {
            Level::Debug => debug!(%plugin, "{message}"),
            Level::Info => info!(%plugin, "{message}"),
            Level::Warn => warn!(%plugin, "{message}"),
            Level::Error => error!(%plugin, "{message}"),
        }
        self.bytes += message.len() + BYTES_PER_LINE;
        if self.bytes >= BYTES_PER_WINDOW {
            warn!(%plugin, "it logs too much, so its messages are dropped for up to {WINDOW:?}");
        }
    }
}
