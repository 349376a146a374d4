use reeve_sdk::{Context, OWN_NAMESPACE_KEY, ReadError};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Settings {
    /// Where PolicyExceptions are honoured, or `*`. Whoever may write one there is beyond every policy.
    pub exception_namespaces: Vec<String>,
    /// They and their objects set off none of the cluster's `generate` rules or `targets`.
    pub ignored_trigger_namespaces: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        // As in Kyverno. A NetworkPolicy for every namespace would otherwise cut off DNS, or the webhook.
        let ignored = ["kube-system", "kube-public", "kube-node-lease", "kyverno", "reeve"];
        Self { exception_namespaces: Vec::new(), ignored_trigger_namespaces: ignored.map(String::from).into() }
    }
}

impl Settings {
    pub(crate) fn check(&self) -> Result<(), String> {
        let is_name =
            |name: &str| !name.is_empty() && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        if let Some(given) = self.ignored_trigger_namespaces.iter().find(|given| !is_name(given)) {
            return Err(format!("config.ignoredTriggerNamespaces: {given:?} is not a namespace's name"));
        }
        match self.exception_namespaces.iter().find(|given| *given != "*" && !is_name(given)) {
            Some(given) => Err(format!("config.exceptionNamespaces: {given:?} is neither a namespace's name nor *")),
            None => Ok(()),
        }
    }

    /// Reeve's own namespace is always among them, or a rule could keep Reeve from running and so from undoing that.
    pub(crate) fn ignored_triggers(&self, cx: &Context) -> Result<Vec<String>, ReadError> {
        Ok([self.ignored_trigger_namespaces.clone(), cx.lookup(OWN_NAMESPACE_KEY)?].concat())
    }

    /// Only a file can be in no namespace, and whoever writes those writes the policies too.
    pub(crate) fn honours_exceptions_in(&self, namespace: &str) -> bool {
        namespace.is_empty() || self.exception_namespaces.iter().any(|given| given == "*" || given == namespace)
    }
}
