//! The requests that the API server never sends to Reeve, whatever its plugins want.

use std::collections::BTreeSet;

use reeve_console::{installation::Installation, remote::Accounts};
use reeve_contract::{Kind, Question, Review};
use reeve_core::Failure;
use reeve_runtime::settings::Settings;
use reeve_webhooks::authorizer;

/// The API server sends no webhook the writes that configure admission.
const ADMISSION_GROUP: &str = "admissionregistration.k8s.io";

pub(crate) struct Exempt {
    namespaces: BTreeSet<String>,
    /// Reeve's own account, in a cluster.
    pub own_user: Option<String>,
    serves_plugin_objects: bool,
}

impl Exempt {
    pub(crate) async fn find(
        settings: &Settings,
        installation: Option<&Installation>,
        problems: &mut Vec<String>,
    ) -> Self {
        let Some(installation) = installation else {
            let serves_plugin_objects = settings.serves_plugin_objects();
            return Self { namespaces: settings.exempt_namespaces(), own_user: None, serves_plugin_objects };
        };
        let Accounts { namespace, installation: name } = installation.accounts();
        let by_default = || settings.exempt_namespaces().into_iter().chain([namespace.clone()]).collect();
        let registered = registered_namespaces(installation).await.unwrap_or_else(|failure| {
            problems
                .push(format!("can't find out the exempt namespaces, so only the usual ones are left out: {failure}"));
            None
        });
        Self {
            namespaces: registered.unwrap_or_else(by_default),
            own_user: Some(format!("system:serviceaccount:{namespace}:{name}")),
            serves_plugin_objects: true,
        }
    }

    pub(crate) fn has_question(&self, question: &Question) -> bool {
        authorizer::is_exempt(question, self.serves_plugin_objects)
            || self.own_user.as_ref() == Some(&question.subject.user)
    }

    pub(crate) fn has_review(&self, Review { target, .. }: &Review) -> bool {
        let namespace = if target.kind == Kind::NAMESPACE { &target.name } else { &target.namespace };
        target.kind.group == ADMISSION_GROUP || self.namespaces.contains(namespace)
    }
}

/// Each webhook's selector starts by leaving them out. None if there is no webhook yet.
async fn registered_namespaces(installation: &Installation) -> Result<Option<BTreeSet<String>>, Failure> {
    let kind = Kind::kubernetes(ADMISSION_GROUP, "ValidatingWebhookConfiguration");
    let target = kind.named(&installation.accounts().installation);
    let configuration = installation.cluster().get_for_update(&target, "v1").await?.unwrap_or_default();
    let first = &configuration["webhooks"][0]["namespaceSelector"]["matchExpressions"][0];
    Ok(serde_json::from_value(first["values"].clone()).ok().filter(|_| first["operator"] == "NotIn"))
}
