//! The two files that make an API server ask Reeve to authorize.

use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::STANDARD};
use reeve_contract::Question;
use serde_json::json;

use crate::{bootstrap, exempt};

/// The control plane must run while Reeve is down, or nothing would bring Reeve up.
const EXEMPT_USERS: [&str; 5] = [
    "system:apiserver",
    "system:kube-controller-manager",
    "system:kube-scheduler",
    "system:kube-proxy",
    "kube-apiserver-kubelet-client",
];
const EXEMPT_GROUPS: [&str; 3] = ["system:masters", "system:nodes", "system:serviceaccounts:kube-system"];
/// The kubelet probes these without credentials, and restarts an API server that refuses.
const EXEMPT_PATHS: [&str; 3] = ["/healthz", "/livez", "/readyz"];

/// Whether Reeve has no say on a question under this configuration, whichever users it exempts besides.
pub fn is_exempt(question: &Question, serves_plugin_objects: bool) -> bool {
    EXEMPT_USERS.contains(&&*question.subject.user)
        || question.subject.groups.iter().any(|group| EXEMPT_GROUPS.contains(&&**group))
        || EXEMPT_PATHS.contains(&&*question.path)
        || (serves_plugin_objects && exempt::is_discovery(question))
}

/// For `--authorization-config`. `exempt_users` must hold Reeve's own identity.
pub fn configuration(kubeconfig_path: &str, exempt_users: &[String], network_namespaces: &BTreeSet<String>) -> String {
    // A JSON list of strings is a CEL list, and a JSON string is a YAML scalar, so names stay text in both.
    let users = json!(EXEMPT_USERS.into_iter().chain(exempt_users.iter().map(String::as_str)).collect::<Vec<_>>());
    let (groups, paths) = (json!(EXEMPT_GROUPS), json!(EXEMPT_PATHS));
    let not_exempt = [
        format!("!(request.user in {users})"),
        format!("!request.groups.exists(group, group in {groups})"),
        format!("!(has(request.nonResourceAttributes) && request.nonResourceAttributes.path in {paths})"),
        format!("!({})", exempt::authorization_condition()),
    ];
    let bootstrap =
        format!("{} || ({})", bootstrap::authorization_condition(network_namespaces), exempt::discovery_condition());
    let conditions = |own: String| [&not_exempt[..], &[own]].concat();
    let main = webhook("reeve", kubeconfig_path, "Deny", &conditions(format!("!({bootstrap})")));
    let bootstrap = webhook("reeve-bootstrap", kubeconfig_path, "NoOpinion", &conditions(bootstrap));
    format!(
        "\
apiVersion: apiserver.config.k8s.io/v1
kind: AuthorizationConfiguration
authorizers:
  - type: Node
    name: node
  # Before RBAC, so that a deny overrules it.
{main}  # Reeve's own pods need nodes and a network. So while Reeve is down, RBAC alone decides for
  # nodes that are joining, for the network plugin, and for the discovery that kubectl starts with.
{bootstrap}  - type: RBAC
    name: rbac
"
    )
}

/// One entry of `authorizers`.
fn webhook(name: &str, kubeconfig_path: &str, failure_policy: &str, conditions: &[String]) -> String {
    let item = |condition: &String| format!("        - expression: '{}'\n", condition.replace('\'', "''"));
    let conditions: String = conditions.iter().map(item).collect();
    let kubeconfig_path = json!(kubeconfig_path);
    format!(
        "  - type: Webhook
    name: {name}
    webhook:
      connectionInfo:
        type: KubeConfigFile
        kubeConfigFile: {kubeconfig_path}
      subjectAccessReviewVersion: v1
      matchConditionSubjectAccessReviewVersion: v1
      timeout: 3s
      # With NoOpinion, RBAC alone decides while Reeve is down, and Reeve's denies lapse.
      failurePolicy: {failure_policy}
      # So that a change takes effect at once. 0 would mean the defaults, 5m and 30s.
      authorizedTTL: 1ms
      unauthorizedTTL: 1ms
      # Reeve itself, the control plane and its health checks never wait for Reeve.
      # RBAC alone decides who may read and write Plugin objects.
      matchConditions:
{conditions}"
    )
}

/// What the configuration's `kubeConfigFile` must hold. `client` is the paths, on the API server's
/// machine, of the certificate and key that it should show.
pub fn kubeconfig(url: &str, authority: &str, token: Option<&str>, client: Option<(&str, &str)>) -> String {
    let (server, authority) = (json!(format!("{url}/authorize")), STANDARD.encode(authority));
    let mut user =
        client.map_or(json!({}), |(certificate, key)| json!({"client-certificate": certificate, "client-key": key}));
    if let Some(token) = token {
        user["token"] = token.into();
    }
    format!(
        "\
apiVersion: v1
kind: Config
current-context: reeve
contexts:
  - name: reeve
    context: {{cluster: reeve, user: api-server}}
clusters:
  - name: reeve
    cluster:
      server: {server}
      certificate-authority-data: {authority}
users:
  - name: api-server
    user: {user}
"
    )
}
