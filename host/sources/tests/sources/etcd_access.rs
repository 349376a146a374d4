use etcd_client::{Client, ConnectOptions, Permission};
use reeve_contract::Code;
use reeve_core::{Guard, Operation};
use reeve_local::{Etcd as EtcdProcess, EtcdOptions};
use reeve_sources::EtcdConfig;
use serde_json::json;

use crate::{
    keys::{Server, config, key, owned, source, under},
    view::View,
    writing::{Writing, apply},
};

/// Makes the users `root`, who may do anything, and `app`, who has only `/app/`.
async fn require_passwords(client: &mut Client) {
    for name in ["root", "app"] {
        client.user_add(name, "hunter2", None).await.unwrap();
        client.role_add(name).await.unwrap();
        client.user_grant_role(name, name).await.unwrap();
    }
    client.role_grant_permission("app", Permission::read_write("/app/").with_prefix()).await.unwrap();
    client.auth_enable().await.unwrap();
}

fn login(server: &Server, user: &str, password: &str) -> EtcdConfig {
    EtcdConfig { user: Some(user.into()), password: Some(password.into()), ..config(server.process.url()) }
}

#[tokio::test]
async fn tls_needs_the_right_authority_and_a_client_certificate() {
    let mut server = Server::start_with(EtcdOptions { https: true, flags: Vec::new() }).await;
    let authority = server.process.certificates().unwrap().authority.clone();
    server.process.stop().await;
    drop(server.process);
    let flags = vec!["--client-cert-auth".into(), format!("--trusted-ca-file={}", authority.display())];
    let process = EtcdProcess::start_with(server.directory.path(), EtcdOptions { https: true, flags }).await.unwrap();

    let files = process.certificates().unwrap();
    let (cert, key_file) = (Some(files.certificate.clone()), Some(files.key.clone()));
    let full = EtcdConfig { ca: Some(authority), cert, key: key_file, ..config(process.url()) };
    let etcd = source(full.clone());
    let mut view = View::synced(&etcd, under("/")).await;
    view.until_shown(&etcd.put(&key("/a"), owned("1")).await).await;

    View::open(&source(EtcdConfig { ca: None, ..full.clone() }), under("/")).until_lost("certificate").await;
    View::open(&source(EtcdConfig { cert: None, key: None, ..full }), under("/")).until_lost("cannot reach").await;
}

#[tokio::test]
async fn a_login_is_renewed_when_its_token_is_revoked_and_when_etcd_restarts() {
    let (mut server, anonymous, mut client) = Server::start().await;
    require_passwords(&mut client).await;
    View::open(&anonymous, under("/")).until_lost("user name is empty").await;
    View::open(&source(login(&server, "root", "wrong")), under("/")).until_lost("authentication failed").await;

    let etcd = source(login(&server, "root", "hunter2"));
    let mut view = View::synced(&etcd, under("/")).await;
    // Setting a password, even to what it was, ends the user's tokens as their expiry does.
    let as_root = ConnectOptions::new().with_user("root", "hunter2");
    let mut root = Client::connect([server.process.url()], Some(as_root)).await.unwrap();
    root.user_change_password("root", "hunter2").await.unwrap();
    view.until_shown(&etcd.put(&key("/a"), owned("1")).await).await;

    server.process.restart().await.unwrap();
    view.until_lost("").await;
    view.until(|_| true).await;
    view.until_shown(&etcd.put(&key("/a"), owned("2")).await).await;
}

#[tokio::test]
async fn a_user_without_the_root_works_with_keys_and_sees_no_marks() {
    let (server, open, mut client) = Server::start().await;
    open.put(&key("/app/a"), owned("1")).await;
    require_passwords(&mut client).await;

    let etcd = source(login(&server, "app", "hunter2"));
    let mut view = View::synced(&etcd, under("/app/")).await;
    let live = etcd.live(&key("/app/a")).await.unwrap();
    assert!(live.meta().labels.is_empty() && view.table.objects().eq([&live]));

    let created = etcd.must(&key("/app/b"), Guard::Any, Operation::Create { body: json!({"value": "2"}) }).await;
    etcd.remove(&key("/app/a")).await;
    view.until(|view| view.table.objects().eq([&created])).await;
    assert_eq!(etcd.code(&key("/app/c"), Guard::Any, apply(owned("3"))).await, Code::Refused);
    View::open(&etcd, under("/other/")).until_lost("denies").await;
}
