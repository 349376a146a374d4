//! Requires labels of pods. Each key of the ConfigMap `checklist` is a label, and a policy of that name. Its value is
//! an action, a space and a message.

use reeve_sdk::{Policy, PolicyAction, PolicyResult, prelude::*};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Checklist {
    /// Where the ConfigMap is. By default, beside the pod.
    namespace: Option<String>,
    self_contained: bool,
}

impl Plugin for Checklist {
    fn describe(&self) -> Result<Description> {
        Ok(Description::new("1").uses(Access::read(&Kind::CONFIG_MAP)).admits(Admits::writes("", ["pods"])))
    }
}

impl Admit for Checklist {
    fn admit(&self, cx: &Context, review: &Review) -> Result<Ruling> {
        let pod: Value = review.parse()?.unwrap_or_default();
        let namespace = self.namespace.as_ref().unwrap_or(&review.target.namespace);
        let list: Value = cx.get(&Kind::CONFIG_MAP.at(namespace, "checklist"))?.unwrap_or_default();
        for (label, entry) in list["data"].as_object().into_iter().flatten() {
            let (action, message) = entry.as_str().and_then(|entry| entry.split_once(' ')).ok_or("no message")?;
            let (policy, action) =
                (Policy::new(label), if action == "warn" { PolicyAction::Warn } else { PolicyAction::Deny });
            let result =
                if pod["metadata"]["labels"][label].is_null() { policy.fail(action, message) } else { policy.pass() };
            cx.report(PolicyResult { severity: "low".into(), self_contained: self.self_contained, ..result });
        }
        Ok(Ruling::allow())
    }
}

reeve_sdk::export!(Checklist: admit);
