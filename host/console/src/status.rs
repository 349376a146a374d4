//! The status, and what of it a client on another machine may see. It needs no login, so in a cluster any pod can ask.

use std::net::IpAddr;

use reeve_engine::{Engine, PluginStatus};
use reeve_webhooks::registration::{Statuses, WebhookStatus};
use serde::{Deserialize, Serialize};

/// The reply of `/status`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Status {
    #[serde(flatten)]
    pub engine: reeve_engine::Status,
    /// With `--manage-webhooks`.
    #[serde(default)]
    pub webhooks: Vec<WebhookStatus>,
}

impl Status {
    pub(crate) fn of(engine: &Engine, webhooks: &Statuses) -> Self {
        Self { engine: engine.status(), webhooks: webhooks.all() }
    }

    /// The plugins, then the candidates.
    pub fn versions(&self) -> impl Iterator<Item = &PluginStatus> {
        self.engine.plugins.iter().chain(&self.engine.candidates)
    }

    /// By `NAME` or `NAME.candidate`.
    pub fn plugin(&self, name: &str) -> Option<&PluginStatus> {
        self.versions().find(|plugin| plugin.name == name)
    }
}

const WITHHELD: &str = "run `reeve status` beside this replica, or with --kubeconfig, to see why";

/// When a local client connects to one of this machine's addresses, its source address is that same address.
pub(super) fn is_local(client: IpAddr, listener: Option<IpAddr>) -> bool {
    client.to_canonical().is_loopback() || Some(client) == listener
}

/// Replaces each message, since messages name tenants' objects, files and servers. States and counts stay.
pub(super) fn withhold(status: &mut Status) {
    let Status { engine, webhooks } = status;
    let mut messages: Vec<&mut String> = engine.problems.iter_mut().collect();
    messages.extend(engine.election.iter_mut().flat_map(|election| &mut election.error));
    for plugin in engine.plugins.iter_mut().chain(&mut engine.candidates) {
        messages.extend(plugin.error.iter_mut().chain(&mut plugin.waiting).chain(&mut plugin.problems));
        if let Some(held) = &mut plugin.held {
            held.policy = None;
            held.parts.iter_mut().for_each(|part| part.policy = None);
        }
    }
    for source in &mut engine.sources {
        messages.extend(source.watches.iter_mut().flat_map(|watch| &mut watch.error).chain(&mut source.problems));
    }
    messages.extend(engine.exemptions.iter_mut().flat_map(|exemption| &mut exemption.error));
    messages.extend(engine.reports.iter_mut().flat_map(|reports| &mut reports.problems));
    for webhook in webhooks {
        messages.extend(webhook.error.iter_mut().chain(&mut webhook.warnings));
    }
    messages.into_iter().for_each(|message| WITHHELD.clone_into(message));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_this_machine_is_local() {
        let listener = Some("192.0.2.1".parse().unwrap());
        for (client, expected) in
            [("127.0.0.1", true), ("::ffff:127.0.0.1", true), ("192.0.2.1", true), ("192.0.2.2", false)]
        {
            assert_eq!(is_local(client.parse().unwrap(), listener), expected, "{client}");
        }
    }

    #[test]
    fn every_message_goes_and_the_rest_stays() {
        let status = |text: &str| {
            let plugin = json!({
                "name": "a", "state": "idle", "error": text, "waiting": text, "problems": [text],
                "ready": true, "hooks": [], "units": 1, "pending": 0, "failing": 1,
            });
            let watch =
                json!({"kind": "Key", "prefix": "", "synced": false, "objects": 0, "error": text, "staleSeconds": 1.0});
            let status = json!({
                "version": "1", "leader": true, "ready": false, "problems": [text],
                "election": {"lease": "reeve", "identity": "one", "error": text},
                "plugins": [plugin], "candidates": [plugin],
                "sources": [{"name": "etcd", "events": 0, "watches": [watch], "problems": [text]}],
                "exemptions": [{"name": "x", "source": "files", "state": "invalid", "plugins": [], "error": text}],
                "reports": {"current": false, "objects": 1, "pending": 0, "reports": 1, "problems": [text]},
                "webhooks": [{"kind": "K", "name": "reeve", "state": "failed", "error": text, "warnings": [text]}],
            });
            serde_json::from_value::<Status>(status).unwrap()
        };
        let mut shown = status("Secret team-a/db");
        let hold = |policy: serde_json::Value| {
            let part = json!({"id": "a", "policy": policy, "deletions": 3, "undecided": 0, "owned": 3});
            let mut sum = part.clone();
            sum["parts"] = json!([part]);
            serde_json::from_value(sum).ok()
        };
        shown.engine.plugins[0].held = hold(json!({"source": "kubernetes", "kind": "Policy", "name": "payroll"}));
        withhold(&mut shown);
        let mut expected = status(WITHHELD);
        expected.engine.plugins[0].held = hold(json!(null));
        assert_eq!(json!(shown), json!(expected));
    }
}
