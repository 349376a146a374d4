//! The tool that applies an object from somewhere else, and so will undo a promotion or a rollback.

use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Manager {
    ArgoCd,
    Flux,
    Helm,
    Kubectl,
}

impl Manager {
    /// Argo CD and Flux may use Helm or kubectl's annotation, so they are looked for first.
    pub(super) fn of(metadata: &Value) -> Option<Self> {
        let has_key = |key: &str| !metadata["labels"][key].is_null() || !metadata["annotations"][key].is_null();
        let entries = || metadata["managedFields"].as_array().into_iter().flatten();
        let has_manager = |name: &str| entries().any(|entry| entry["manager"] == name);
        if has_key("argocd.argoproj.io/tracking-id") || has_manager("argocd-controller") {
            Some(Self::ArgoCd)
        } else if has_key("kustomize.toolkit.fluxcd.io/name") || has_key("helm.toolkit.fluxcd.io/name") {
            Some(Self::Flux)
        } else if has_key("meta.helm.sh/release-name") {
            Some(Self::Helm)
        } else if has_key("kubectl.kubernetes.io/last-applied-configuration") || has_manager("kubectl") {
            Some(Self::Kubectl)
        } else {
            None
        }
    }

    /// What the user must do for the change to last.
    pub fn warning(self) -> &'static str {
        match self {
            Self::ArgoCd => "Argo CD manages it, and will undo this at its next sync. Make the same change in Git.",
            Self::Flux => "Flux manages it, and will undo this when it next reconciles. Make the same change in Git.",
            Self::Helm => "Helm manages it, and will undo this at the next upgrade. Make the same change in its chart.",
            Self::Kubectl => "Applying its old manifest would undo this. Make the same change there.",
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_gitops_tool_is_named_even_where_it_uses_helm_or_kubectls_annotation() {
        let helm = json!({"meta.helm.sh/release-name": "a"});
        let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": "{}"});
        for (metadata, expected) in [
            (json!({"annotations": {"argocd.argoproj.io/tracking-id": "a"}}), Some(Manager::ArgoCd)),
            (
                json!({"annotations": applied, "managedFields": [{"manager": "argocd-controller"}]}),
                Some(Manager::ArgoCd),
            ),
            (json!({"labels": {"kustomize.toolkit.fluxcd.io/name": "a"}}), Some(Manager::Flux)),
            (json!({"annotations": helm, "labels": {"helm.toolkit.fluxcd.io/name": "a"}}), Some(Manager::Flux)),
            (json!({"annotations": helm}), Some(Manager::Helm)),
            (json!({"annotations": applied}), Some(Manager::Kubectl)),
            (json!({"managedFields": [{"manager": "kubectl-create"}]}), None),
        ] {
            assert_eq!(Manager::of(&metadata), expected, "{metadata}");
        }
    }
}
