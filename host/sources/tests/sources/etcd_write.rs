use etcd_client::{Client, PutOptions};
use reeve_contract::{Code, Kind};
use reeve_core::{Guard, Operation};
use serde_json::{Value, json};

use crate::{
    keys::{Server, key, owned, under},
    view::View,
    writing::{Writing, apply, check_every_guard},
};

async fn stored_marks(client: &mut Client, key: &str) -> Option<Value> {
    let reply = client.get(format!("/reeve/marks/{key}"), None).await.unwrap();
    reply.kvs().first().map(|entry| serde_json::from_slice(entry.value()).unwrap())
}

#[tokio::test]
async fn every_write_obeys_its_guard() {
    let (_server, etcd, _) = Server::start().await;
    check_every_guard(&*etcd, &key("/a"), |n| owned(&n.to_string())).await;
}

#[tokio::test]
async fn marks_are_stored_under_the_root_and_shown_on_their_key() {
    let (_server, etcd, mut client) = Server::start().await;
    let mut view = View::synced(&etcd, under("")).await;
    let written = etcd.put(&key("/a"), owned("1")).await;
    let stored = json!({"version": 1, "labels": {"app": "a"}, "annotations": {"reeve.dev/owner": "me"}});
    assert_eq!(stored_marks(&mut client, "/a").await, Some(stored));
    assert_eq!(written.meta().annotations["reeve.dev/owner"], "me");

    view.until_shown(&written).await;
    assert_eq!(view.events.len(), 2, "the key is never shown without its marks");
    assert_eq!(etcd.live(&key("/a")).await.as_ref(), Some(&written));
    assert!(View::synced(&etcd, under("")).await.table.objects().eq([&written]));

    etcd.remove(&key("/a")).await;
    assert_eq!(stored_marks(&mut client, "/a").await, None);
}

#[tokio::test]
async fn marks_survive_an_edit_of_their_key_but_not_its_deletion() {
    let (_server, etcd, mut client) = Server::start().await;
    etcd.put(&key("/a"), owned("1")).await;
    let mut view = View::synced(&etcd, under("/")).await;
    for (is_new_key, labels) in [(false, 1), (true, 0)] {
        if is_new_key {
            client.delete("/a", None).await.unwrap();
        }
        client.put("/a", "by hand", None).await.unwrap();
        let live = etcd.live(&key("/a")).await.unwrap();
        assert_eq!(live.meta().labels.len(), labels);
        view.until_shown(&live).await;
    }
}

#[tokio::test]
async fn marks_of_a_later_version_show_as_a_strange_owner_and_survive_a_patch() {
    let (_server, etcd, mut client) = Server::start().await;
    etcd.put(&key("/a"), owned("1")).await;
    let mut view = View::synced(&etcd, under("/")).await;
    let later = r#"{"version":2}"#;
    client.put("/reeve/marks//a", later, None).await.unwrap();
    view.until(|view| view.get("", "/a").unwrap().meta().annotations["reeve.dev/owner"] == later).await;
    etcd.must(&key("/a"), Guard::Any, Operation::Patch { patch: json!({"value": "2"}) }).await;
    assert_eq!(stored_marks(&mut client, "/a").await, Some(json!({"version": 2})));
}

#[tokio::test]
async fn a_patch_can_drop_marks_and_keeps_the_value_and_the_lease() {
    let (_server, etcd, mut client) = Server::start().await;
    let mut view = View::synced(&etcd, under("/")).await;
    etcd.put(&key("/a"), owned("1")).await;
    let lease = client.lease_grant(600, None).await.unwrap().id();
    client.put("/a", "2", Some(PutOptions::new().with_lease(lease))).await.unwrap();

    let patch = json!({"metadata": {"labels": null, "annotations": {"reeve.dev/owner": null}}});
    let released = etcd.must(&key("/a"), Guard::Any, Operation::Patch { patch }).await;
    assert_eq!(released.value()["value"], "2");
    assert_eq!(stored_marks(&mut client, "/a").await, None);
    assert_eq!(client.get("/a", None).await.unwrap().kvs()[0].lease(), lease);
    view.until_shown(&released).await;
}

#[tokio::test]
async fn the_root_odd_targets_and_bad_bodies_are_refused() {
    let (_server, etcd, _) = Server::start().await;
    for target in [key("/reeve/marks//a"), key(""), Kind::KEY.at("team", "/a")] {
        for operation in [apply(owned("1")), Operation::Delete] {
            assert_eq!(etcd.code(&target, Guard::Any, operation).await, Code::Refused);
        }
    }
    for body in [json!({"data": "1"}), json!({"valueBase64": "!"}), owned(&"x".repeat(1600 << 10))] {
        assert_eq!(etcd.code(&key("/a"), Guard::Any, apply(body)).await, Code::Refused);
    }
    assert_eq!(etcd.live(&key("/a")).await, None);
}
