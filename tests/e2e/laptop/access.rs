//! What a process gets that can reach the remote port itself, as a container in the same pod can.

use std::time::Duration;

use anyhow::Result;
use http::Request;
use reeve_http::client::Client;
use serde_json::{Value, json};

use super::fixture::{API_AUDIENCE, Fixture, NAMESPACE};

const AUDIENCE: &str = "reeve.dev/remote";

pub(super) async fn check(fixture: &Fixture) -> Result<()> {
    let token = async |account: &str, audience: &str, seconds| {
        fixture.admin.request_token(NAMESPACE, account, audience, Duration::from_secs(seconds)).await
    };
    let send = async |token: &str, path: &str, body: &Value| {
        let request = Request::builder()
            .method(if body.is_null() { "GET" } else { "POST" })
            .uri(format!("http://127.0.0.1:{}{path}", fixture.leader.port))
            .header("content-type", "application/json")
            .header("authorization", format!("Bearer {token}"));
        let reply =
            Client::plain().send(request.body(body.to_string().into())?, 1 << 20, Duration::from_secs(60)).await?;
        anyhow::Ok(reply.status().as_u16())
    };
    let wanted = json!({"about": "", "count": 1});
    let of_operators = [
        ("/", json!({"do": "release", "plugin": "copier", "id": "a"})),
        ("/", json!({"do": "differences"})),
        ("/", json!({"do": "revisions", "plugin": "judge"})),
        ("/", json!({"do": "module", "plugin": "judge", "digest": ""})),
        ("/", json!({"do": "requests", "after": ""})),
        ("/", json!({"do": "record", "plugin": "judge", "wanted": wanted, "wait": {"secs": 0, "nanos": 0}})),
        ("/recordings/saved", json!({"plugin": "judge", "wanted": wanted})),
        ("/recordings", json!({"plugin": "judge", "wanted": wanted})),
    ];

    let viewer = token("reeve-viewer", AUDIENCE, 600).await?;
    assert_eq!(send(&viewer, "/status", &Value::Null).await?, 200);
    for (path, body) in &of_operators {
        assert_eq!((send(&viewer, path, body).await?, send("", path, body).await?), (403, 401), "{body}");
    }
    let operator = token("reeve-operator", AUDIENCE, 600).await?;
    let wrongly_signed = format!("{}.{}", operator.rsplit_once('.').unwrap().0, viewer.rsplit_once('.').unwrap().1);
    for (what, token) in [
        ("no token", String::new()),
        ("another's signature", wrongly_signed),
        ("another account", token("default", AUDIENCE, 600).await?),
        ("another audience", token("reeve-operator", API_AUDIENCE, 600).await?),
        ("a long lifetime", token("reeve-operator", AUDIENCE, 3600).await?),
    ] {
        assert_eq!(send(&token, "/status", &Value::Null).await?, 401, "{what}");
    }
    // What the pod is shown is of no use at the API server.
    assert!(fixture.admin.review_token(&operator, API_AUDIENCE).await?.is_none());
    Ok(())
}
