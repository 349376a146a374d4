use futures::{StreamExt, stream};
use reeve_contract::{Code, Detail, Kind};
use reeve_core::{Collection, Event, Guard, Object, Operation};
use reeve_local::Server;
use serde_json::json;

use crate::{
    cluster::{self, Shared, connect, connect_by_relay, connect_with, define_widgets},
    view::{View, all},
    writing::Writing,
};

#[tokio::test]
async fn a_body_is_the_same_by_write_get_watch_and_paged_list() {
    let (_server, cluster) = Shared::get().await;
    let kind = Kind::kubernetes("", "ServiceAccount");
    let mut watched = View::synced(&cluster, all(kind.clone())).await;
    let put = async |n| cluster.put(&kind.at("default", format!("a{n}")), json!({})).await;
    let written: Vec<_> = stream::iter(0..520).map(put).buffered(32).collect().await;
    watched.until(|view| view.table.objects().count() == written.len()).await;

    let listed = View::synced(&cluster, all(kind.clone())).await;
    assert!(listed.table.objects().eq(watched.table.objects()));
    assert_eq!(listed.get("default", "a0"), Some(&written[0]));
    assert_eq!(cluster.live(&kind.at("default", "a0")).await.as_ref(), Some(&written[0]));
    assert!(written[0].body().starts_with(r#"{"apiVersion":"v1","kind":"ServiceAccount","#));

    let Some(Event::Reset { objects: stubs, .. }) =
        cluster.clone().watch_changes(kind.clone(), "v1".into()).next().await
    else {
        panic!("the watch does not begin with a list")
    };
    let identity = |object: &Object| (object.name().clone(), object.revision());
    assert!(stubs.iter().map(identity).eq(listed.table.objects().map(identity)));
    assert!(!stubs[0].body().contains("uid"));

    let scan = async |namespace, name| {
        let (mut scan, mut objects) = (cluster.scan(&kind, "v1", namespace, name).await.unwrap(), Vec::new());
        while let Some(object) = scan.next().await.unwrap() {
            objects.push(object.parse().unwrap());
        }
        objects
    };
    assert!(scan("", None).await.iter().eq(listed.table.objects()));
    assert_eq!(scan("default", Some("a0")).await, [written[0].clone()]);
    assert_eq!(scan("kube-public", None).await, []);
}

#[tokio::test]
async fn a_metadata_watch_holds_no_copy_of_the_data() {
    let (_server, cluster) = Shared::get().await;
    let heads = || Collection { detail: Detail::Metadata, ..all(Kind::SECRET) };
    let mut watched = View::synced(&cluster, heads()).await;
    let annotations = json!({
        "kubectl.kubernetes.io/last-applied-configuration": "aHVudGVy",
        "kopf.zalando.org/last-handled-configuration": "aHVudGVy",
        "kapp.k14s.io/original": "aHVudGVy",
        "fits": "\"".repeat(8192),
        "long": "x".repeat(8193),
    });
    let target = Kind::SECRET.at("default", "annotated");
    cluster.put(&target, json!({"metadata": {"annotations": annotations}, "data": {"a": "aHVudGVy"}})).await;
    watched.until(|view| view.get("default", "annotated").is_some()).await;

    let head = watched.get("default", "annotated").unwrap();
    assert_eq!(View::synced(&cluster, heads()).await.get("default", "annotated"), Some(head));
    assert_eq!(head.meta().annotations.keys().collect::<Vec<_>>(), ["fits"]);
    assert!(head.value()["kind"] == "Secret" && !head.body().contains("aHVudGVy"));
    cluster.remove(&target).await;
    watched.until(|view| view.get("default", "annotated").is_none()).await;
}

#[tokio::test]
async fn a_kind_is_absent_until_its_crd_comes_and_again_once_it_goes() {
    let (_server, cluster) = Shared::get().await;
    let mut view = View::open(&cluster, all(Kind::kubernetes("late.test", "Widget")));
    view.until_absent().await;
    let (widget, crd) = define_widgets(&cluster, "late.test").await;
    view.until_shown(&cluster.put(&widget.at("default", "a"), json!({"spec": 1})).await).await;
    View::open(&cluster, Collection { version: Some("v2".into()), ..all(widget) }).until_absent().await;
    cluster.remove(&crd).await;
    view.until_absent().await;
}

#[tokio::test]
async fn an_object_too_deep_to_parse_stops_nothing_and_seems_neither_deleted_nor_empty() {
    let (_server, cluster) = Shared::get().await;
    let (widget, _) = define_widgets(&cluster, "deep.test").await;
    let mut watched = View::synced(&cluster, all(widget.clone())).await;
    let (texts, nest) =
        (json!(["]}\"]", "\\", "{["]), |levels, core| (0..levels).fold(core, |inner, _| json!([inner])));
    let body = json!({"spec": {"before": texts, "nest": nest(200, texts.clone()), "then": texts}});
    assert_eq!(cluster.code(&widget.at("default", "deep"), Guard::Any, Operation::Create { body }).await, Code::Done);
    watched.until_shown(&cluster.put(&widget.at("default", "plain"), json!({})).await).await;
    assert_eq!(watched.names(), ["deep", "plain"]);
    let [deep, plain] = ["deep", "plain"].map(|name| watched.get("default", name).unwrap().value());
    assert_eq!((&deep["unreadable"], &plain["unreadable"]), (&json!(true), &json!(null)));
    assert_eq!(deep["spec"], json!({"before": texts, "nest": nest(62, json!(null)), "then": texts}));
    assert_eq!(View::synced(&cluster, all(widget)).await.names(), ["deep", "plain"]);
}

#[tokio::test]
async fn a_kind_that_may_be_listed_but_not_watched_is_lost_until_it_may() {
    let (server, cluster) = Shared::get().await;
    let rbac = |kind| Kind::kubernetes("rbac.authorization.k8s.io", kind).named("lister");
    let allow = |verbs: &[&str]| json!({"rules": [{"apiGroups": [""], "resources": ["namespaces"], "verbs": verbs}]});
    cluster.put(&rbac("ClusterRole"), allow(&["list"])).await;
    let binding =
        json!({"roleRef": {"kind": "ClusterRole", "name": "lister"}, "subjects": [{"kind": "User", "name": "lister"}]});
    cluster.put(&rbac("ClusterRoleBinding"), binding).await;

    let limited = connect_with(&server.kubeconfig, |config| config["users"][0]["user"]["as"] = json!("lister")).await;
    let mut view = View::open(&limited, all(Kind::NAMESPACE));
    view.until_lost("cannot watch").await;
    assert!(view.events.iter().all(|event| matches!(event, Event::Lost(_))));
    cluster.put(&rbac("ClusterRole"), allow(&["list", "watch"])).await;
    view.until(|view| view.names().contains(&"default")).await;
}

#[tokio::test]
async fn a_delete_during_a_disconnect_is_reported() {
    let (server, cluster) = Shared::get().await;
    let (relayed, relay) = connect_by_relay(&server.kubeconfig).await;
    let target = Kind::CONFIG_MAP.at("default", "dropped");
    let mut view = View::synced(&relayed, all(Kind::CONFIG_MAP)).await;
    // A watch runs only while it is polled, so the first outage is over before it tries again.
    for is_long in [false, true] {
        view.until_shown(&cluster.put(&target, json!({})).await).await;
        view.events.clear();
        relay.cut();
        view.until_lost("cannot reach the API server").await;
        cluster.remove(&target).await;
        if is_long {
            tokio::select! {
                () = relay.has_refused_a_connection() => {}
                () = view.until(|_| true) => panic!("the watch got through a cut relay"),
            }
        }
        relay.restore();
        view.until(|view| view.get("default", "dropped").is_none()).await;
        assert_eq!(view.events.contains(&Event::Resumed), !is_long, "{:?}", view.events);
    }
}

#[tokio::test]
async fn restarts_and_compaction_hide_no_delete_and_never_make_a_kind_look_absent() {
    let directory = tempfile::tempdir().unwrap();
    let mut plane = cluster::start(directory.path()).await;
    let cluster = connect(plane.kubeconfig()).await;
    let (widget, _) = define_widgets(&cluster, "restart.test").await;
    for name in ["dropped", "kept"] {
        cluster.put(&widget.at("default", name), json!({})).await;
    }
    let mut view = View::synced(&cluster, all(widget.clone())).await;

    plane.stop_server(Server::ApiServer).await;
    view.until_lost("").await;
    assert_eq!(cluster.code(&widget.at("default", "kept"), Guard::Any, Operation::Delete).await, Code::Unavailable);
    let mut etcd = etcd_client::Client::connect([plane.etcd_url()], None).await.unwrap();
    let deletion = etcd.delete("/registry/restart.test/widgets/default/dropped", None).await.unwrap();
    etcd.compact(deletion.header().unwrap().revision(), None).await.unwrap();
    let (started, ()) =
        tokio::join!(plane.start_server(Server::ApiServer), view.until(|view| view.names() == ["kept"]));
    started.unwrap();

    plane.start_server(Server::Etcd).await.unwrap();
    view.until_shown(&cluster.put(&widget.at("default", "new"), json!({})).await).await;
    assert!(!view.events.contains(&Event::Absent));
}
