//! `reeve backtest`. The tests of `reeve-audit-log` have each form of a log, and `laptop` has an installation.

mod api_server;
mod offline;

use serde_json::Value;

/// Each group of a report, with its examples' ids.
pub(crate) fn groups(report: &Value) -> Vec<String> {
    let line = |group: &Value| {
        let [policy, namespace, user, before, after] =
            ["policy", "namespace", "user", "before", "after"].map(|key| group[key].as_str().unwrap());
        let ids = group["examples"].as_array().unwrap().iter().map(|example| example["id"].as_str().unwrap());
        format!("{policy} {namespace} {user} {before}>{after}: {}", Vec::from_iter(ids).join(" "))
    };
    report["groups"].as_array().unwrap().iter().map(line).collect()
}

fn unjudged(report: &Value) -> String {
    let line = |it: &Value| format!("{} {}", it["count"], it["reason"].as_str().unwrap());
    Vec::from_iter(report["unjudged"].as_array().unwrap().iter().map(line)).join(", ")
}
