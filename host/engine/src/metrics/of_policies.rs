//! The metrics of verdicts and exemptions.

use std::time::SystemTime;

use prometheus_client::{
    metrics::{counter::Counter, gauge::Gauge},
    registry::Registry,
};

use super::{Series, of_status::gauge};
use crate::{ExemptionState, ExemptionStatus, VerdictCounts};

pub(super) fn register_verdicts(registry: &mut Registry, all: &[VerdictCounts]) {
    let (verdicts, refusals): (Series<Counter>, Series<Counter>) = Default::default();
    for VerdictCounts { plugin, policy, mode, hook, pass, deny, warn, exempt, error, refused } in all {
        let [plugin, policy, hook] = [("plugin", &**plugin), ("policy", policy), ("hook", hook)];
        for (verdict, count) in [("pass", pass), ("deny", deny), ("warn", warn), ("exempt", exempt), ("error", error)] {
            verdicts.at(&[plugin, policy, ("mode", &mode.to_string()), hook, ("verdict", verdict)]).inc_by(*count);
        }
        refusals.at(&[plugin, policy, hook]).inc_by(*refused);
    }
    registry.register("verdicts", "Requests, by what each policy said of them", verdicts);
    registry.register("refusals", "Requests that a policy refused", refusals);
}

pub(super) fn register_exemptions(registry: &mut Registry, all: &[ExemptionStatus]) {
    let (states, expiries, objects): (Series<Gauge>, Series<Gauge>, Series<Gauge>) = Default::default();
    for state in [ExemptionState::Active, ExemptionState::Expired, ExemptionState::Invalid] {
        states.at(&[("state", &state.to_string())]).set(gauge(all.iter().filter(|it| it.state == state).count()));
    }
    for exemption in all.iter().filter(|exemption| exemption.state == ExemptionState::Active) {
        let labels = [("exemption", &*exemption.name), ("source", &exemption.source)];
        if let Some(seconds) = exemption.not_after.as_deref().and_then(unix_seconds) {
            expiries.at(&labels).set(seconds);
        }
        if let Some(count) = exemption.objects {
            objects.at(&labels).set(gauge(count));
        }
    }
    registry.register("exemptions", "Exemptions, by state", states);
    registry.register("exemption_expiry_timestamp_seconds", "When an active exemption expires", expiries);
    registry.register("exemption_objects", "Objects that rely on an active exemption", objects);
}

fn unix_seconds(time: &str) -> Option<i64> {
    humantime::parse_rfc3339(time).ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs().try_into().ok()
}
