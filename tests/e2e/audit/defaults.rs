//! A manifest is judged in the form that a real API server gives it.

use reeve_harness::Cluster;
use reeve_sources::Resources;
use serde_json::Value;

use super::differential::dry_run;

/// What the server sets once the mutating webhooks have run, or allocates.
const LATER: [&str; 9] = [
    "/status",
    "/spec/clusterIP",
    "/spec/clusterIPs",
    "/spec/ipFamilies",
    "/spec/ipFamilyPolicy",
    "/spec/finalizers",
    "/spec/volumeClaimTemplates/0/status",
    "/spec/volumeClaimTemplates/0/apiVersion",
    "/spec/volumeClaimTemplates/0/kind",
];

fn comparable(mut object: Value) -> Value {
    for pointer in LATER {
        let (parent, field) = pointer.rsplit_once('/').unwrap();
        object.pointer_mut(parent).and_then(Value::as_object_mut).map(|fields| fields.remove(field));
    }
    object["metadata"].as_object_mut().unwrap().retain(|field, _| field == "name" || field == "labels");
    object
}

pub(super) async fn assert_they_are_the_servers(cluster: &Cluster) {
    for manifest in reeve_formats::manifests("defaults.yaml", include_bytes!("defaults.yaml")).unwrap() {
        let mut manifest = manifest.value;
        let reply = dry_run(cluster, &manifest, &[]).await.unwrap();
        assert!(reply.is_accepted, "{}", reply.body);
        reeve_core::defaults::apply(&mut manifest);
        assert_eq!(comparable(manifest), comparable(reply.body));
    }
}

/// Otherwise a kind would be called misspelt.
pub(super) async fn assert_every_served_kind_is_known(cluster: &Cluster) {
    let config = reeve_sources::KubernetesConfig { kubeconfig: Some(cluster.plane.kubeconfig().into()), context: None };
    let server = reeve_sources::Kubernetes::connect(config).await.unwrap().unwrap();
    let known = Resources::built_in();
    for served in server.resource_types().await.unwrap().into_iter().flat_map(|(_, types)| types.unwrap()) {
        let found = known.find(&served.to_kind()).map(|found| (&found.plural, found.namespaced));
        assert_eq!(found, Some((&served.plural, served.namespaced)), "{}", served.to_kind());
    }
}
