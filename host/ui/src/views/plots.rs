//! A plugin's calls, as the points of its plots and as figures for the last minute.

use std::ops::Range;

use reeve_engine::{CallHistory, Calls};
use serde_json::{Value, json};

use super::of_unix_ms;

const STEP_SECONDS: f64 = CallHistory::STEP_MS as f64 / 1000.0;
const MINUTE_MS: u64 = 60_000;

/// The steps that have ended. One that is under way would look like a drop in the rate.
fn steps(history: &CallHistory) -> Range<u64> {
    let end = history.until_ms / CallHistory::STEP_MS;
    (history.from_ms / CallHistory::STEP_MS).clamp(end.saturating_sub(CallHistory::STEPS), end)..end
}

pub(super) fn axis(history: &CallHistory) -> Value {
    json!({"start": of_unix_ms(steps(history).start * CallHistory::STEP_MS), "stepSeconds": CallHistory::STEP_MS / 1000})
}

pub(super) fn series(history: &CallHistory, plugin: &str) -> Value {
    let (own, none) = (history.plugins.get(plugin), Calls::default());
    let each = || steps(history).map(|step| own.and_then(|own| own.get(&step)).unwrap_or(&none));
    json!({
        "rate": Vec::from_iter(each().map(|calls| calls.count() as f64 / STEP_SECONDS)),
        "failures": Vec::from_iter(each().map(|calls| calls.failures as f64 / STEP_SECONDS)),
        "p50Ms": Vec::from_iter(each().map(|calls| milliseconds(calls, 0.5))),
        "p99Ms": Vec::from_iter(each().map(|calls| milliseconds(calls, 0.99))),
    })
}

/// From the start of the step that began at most a minute ago, up to now.
pub(super) fn last_minute(history: &CallHistory, plugin: &str) -> Calls {
    let mut sum = Calls::default();
    let steps = history.plugins.get(plugin).into_iter().flat_map(|steps| steps.range(first_recent_step(history)..));
    steps.for_each(|(_, calls)| sum.add(calls));
    sum
}

pub(super) fn figures(history: &CallHistory, plugin: &str) -> Value {
    let calls = last_minute(history, plugin);
    let from_ms = history.from_ms.max(first_recent_step(history) * CallHistory::STEP_MS);
    let seconds = (history.until_ms.saturating_sub(from_ms) as f64 / 1000.0).max(1.0);
    json!({
        "calls": calls.count(), "failures": calls.failures, "rate": rounded(calls.count() as f64 / seconds),
        "p50Ms": milliseconds(&calls, 0.5), "p99Ms": milliseconds(&calls, 0.99),
    })
}

fn first_recent_step(history: &CallHistory) -> u64 {
    history.until_ms.saturating_sub(MINUTE_MS).div_ceil(CallHistory::STEP_MS)
}

fn milliseconds(calls: &Calls, share: f64) -> Option<f64> {
    calls.quantile(share).map(|time| rounded(time.as_secs_f64() * 1000.0))
}

fn rounded(number: f64) -> f64 {
    (number * 1000.0).round() / 1000.0
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The plugin `p` has 10 calls of about a millisecond in each of these steps, and one of them fails.
    fn history(from_ms: u64, until_ms: u64, steps: &[u64]) -> CallHistory {
        let calls = || serde_json::from_value(json!({"failures": 1, "buckets": [[39, 10]]})).unwrap();
        CallHistory {
            from_ms,
            until_ms,
            plugins: [("p".into(), steps.iter().map(|step| (*step, calls())).collect())].into(),
        }
    }

    #[test]
    fn a_plot_has_a_point_for_each_step_that_has_ended() {
        let history = history(51_000, 66_000, &[10, 12, 13]);
        assert_eq!(axis(&history), json!({"start": "1970-01-01T00:00:50.000Z", "stepSeconds": 5}));
        let latency = json!([0.939, null, 0.939]);
        let expected =
            json!({"rate": [2.0, 0.0, 2.0], "failures": [0.2, 0.0, 0.2], "p50Ms": latency, "p99Ms": latency});
        assert_eq!(series(&history, "p"), expected);
        assert_eq!(series(&history, "other")["rate"], json!([0.0, 0.0, 0.0]));
    }

    #[test]
    fn a_replica_with_another_clock_makes_no_plot_longer() {
        let points =
            |from_ms, until_ms| series(&history(from_ms, until_ms, &[]), "p")["rate"].as_array().unwrap().len();
        assert_eq!([points(0, 1 << 40), points(1 << 40, 0)], [180, 0]);
    }

    #[test]
    fn the_rate_is_over_the_last_minute_or_the_time_since_the_start() {
        let rate = |from_ms, until_ms| figures(&history(from_ms, until_ms, &[10, 12, 13]), "p")["rate"].clone();
        assert_eq!([rate(51_000, 66_000), rate(0, 120_000), rate(0, 200_000)], [2.0, 0.333, 0.0]);
    }
}
