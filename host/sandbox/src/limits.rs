//! The `limits` of a plugin's config, and how bytes are counted against them.

use std::{fmt, ops::RangeInclusive, time::Duration};

use humantime::format_duration;
use serde::{Deserialize, Deserializer, Serialize, de::Error as _};

use crate::{CallError, Size, engine::MAX_MEMORY};

/// What one call may use. Passing any of these fails the call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Limits {
    /// The sum of an instance's memories and tables.
    #[serde(deserialize_with = "memory")]
    pub memory: Size,
    /// For the hooks that hold up a request.
    #[serde(deserialize_with = "time", serialize_with = "humantime_serde::serialize")]
    pub decision_time: Duration,
    /// For the other hooks.
    #[serde(deserialize_with = "time", serialize_with = "humantime_serde::serialize")]
    pub reconcile_time: Duration,
    /// The size of what a hook returns.
    #[serde(deserialize_with = "transfer")]
    pub output: Size,
    #[serde(deserialize_with = "actions")]
    pub actions: usize,
    /// The size of log messages, stdout and stderr together.
    #[serde(deserialize_with = "transfer")]
    pub log: Size,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: Size(128 << 20),
            decision_time: Duration::from_millis(100),
            reconcile_time: Duration::from_secs(5),
            output: Size(32 << 20),
            actions: 20_000,
            log: Size(64 << 10),
        }
    }
}

/// Limits hold for an input under this size, and grow with each further step of it. Whatever the API server
/// accepts must be judged, or an object could be stored that nobody can change.
pub(crate) const INPUT_STEP: usize = 256 << 10;
/// Parsed, JSON that is all small objects takes about forty times its size.
const MEMORY_PER_STEP: usize = 12 << 20;
const MAX_EXTRA_MEMORY: usize = 512 << 20;
/// No API server waits longer for a webhook by default.
const MAX_GROWN_TIME: Duration = Duration::from_secs(10);
const POLICY_TIME_FACTOR: u32 = 10;
/// Twice this is still within the API server's timeout.
const MAX_POLICY_TIME: Duration = Duration::from_secs(4);

impl Limits {
    pub(crate) fn memory_for(&self, input_bytes: usize) -> Size {
        let extra = (input_bytes / INPUT_STEP).saturating_mul(MEMORY_PER_STEP).min(MAX_EXTRA_MEMORY);
        Size(self.memory.0.saturating_add(extra))
    }

    pub(crate) fn decision_time_for(&self, input_bytes: usize) -> Duration {
        let steps = u32::try_from(input_bytes / INPUT_STEP + 1).unwrap_or(u32::MAX);
        self.decision_time.saturating_mul(steps).min(MAX_GROWN_TIME).max(self.decision_time)
    }
}

/// How long a call may go on beginning policies, each of which has `limit` to itself.
pub(crate) fn time_for_policies(limit: Duration) -> Duration {
    (limit * POLICY_TIME_FACTOR).min(MAX_POLICY_TIME).max(limit)
}

// The lower bounds catch a forgotten unit, as in `memory: 128`.

fn memory<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Size, D::Error> {
    within(Size::deserialize(deserializer)?, Size(1 << 20)..=Size(MAX_MEMORY), |size| size)
}

fn transfer<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Size, D::Error> {
    within(Size::deserialize(deserializer)?, Size(1 << 10)..=Size(1 << 30), |size| size)
}

fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let time = humantime_serde::deserialize(deserializer);
    let time = time.map_err(|_| D::Error::custom("expected a time such as 100ms or 5s"))?;
    within(time, Duration::from_millis(1)..=Duration::from_secs(600), format_duration)
}

fn actions<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    within(usize::deserialize(deserializer)?, 1..=1_000_000, |count| count)
}

fn within<T, S, E>(value: T, range: RangeInclusive<T>, show: fn(T) -> S) -> Result<T, E>
where
    T: PartialOrd,
    S: fmt::Display,
    E: serde::de::Error,
{
    if range.contains(&value) {
        return Ok(value);
    }
    let (least, most) = range.into_inner();
    Err(E::custom(format_args!("this limit must be from {} to {}, not {}", show(least), show(most), show(value))))
}

/// What is left of a limit in bytes.
pub(crate) struct ByteBudget {
    left: usize,
    limit: Size,
    exceeded: fn(Size) -> CallError,
}

impl ByteBudget {
    pub(crate) fn new(limit: Size, exceeded: fn(Size) -> CallError) -> Self {
        Self { left: limit.0, limit, exceeded }
    }

    pub(crate) fn spend(&mut self, bytes: usize) -> Result<(), CallError> {
        self.left = self.left.checked_sub(bytes).ok_or_else(|| (self.exceeded)(self.limit))?;
        Ok(())
    }
}
