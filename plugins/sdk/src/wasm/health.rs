use std::time::Duration;

use exports::reeve::plugin::health::{Assessment, Guest, State};

use super::{Exports, call, types};
use crate::{Health, HealthState, Probe};

wit_bindgen::generate!({
    path: "../../wit",
    inline: "package reeve:sdk-health; world health-hook { export reeve:plugin/health@1.0.0; }",
    with: { "reeve:plugin/types@1.0.0": crate::wasm::types },
    generate_all,
    pub_export_macro: true,
});

impl<P: Health> Guest for Exports<P> {
    fn health(object: types::Object, waited_ms: u64, extra: String) -> Result<Option<Assessment>, String> {
        let assessment = call(|plugin: &P, cx| {
            let (waited, traits) = (Duration::from_millis(waited_ms), serde_json::from_str(&extra)?);
            plugin.health(cx, &Probe { object: object.into(), waited, traits })
        })?;
        Ok(assessment.map(|crate::Assessment { state, reason, revisit_after, generic }| Assessment {
            state: match state {
                HealthState::Ready => State::Ready,
                HealthState::Progressing => State::Progressing,
                HealthState::Failed => State::Failed,
            },
            reason,
            revisit_after_ms: revisit_after.map(|delay| delay.as_millis().try_into().unwrap_or(u64::MAX)),
            generic,
        }))
    }
}
