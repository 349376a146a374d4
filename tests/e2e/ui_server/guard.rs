//! What a client gets that is not the page in its user's browser.

use std::{fs, path::Path};

use anyhow::Result;
use reeve_harness::{Ui, eventually};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{
    binary::{CHECKOUT, bare_engine},
    printed::{Printed, assert_says},
};

const VIEWS: [&str; 7] =
    ["overview", "violations", "decisions", "changes", "why", "backtest?plugin=a", "history?plugin=a"];

#[tokio::test]
async fn only_its_own_page_with_the_printed_token_gets_data() -> Result<()> {
    let engine = bare_engine();
    let (ui, other) = (Ui::start(&engine, &[]).await?, Ui::start(&engine, &[]).await?);
    let (own, others) = (format!("Bearer {}", ui.token), format!("Bearer {}", other.token));
    let (token, foreign_host) = (("authorization", &*own), format!("site.example:{}", ui.port));
    let neighbour = format!("http://127.0.0.1:{}", other.port);
    for view in VIEWS {
        for (method, headers, status) in [
            ("GET", &[token][..], 200),
            ("GET", &[], 401),
            ("GET", &[("authorization", &*others)], 401),
            ("GET", &[token, ("host", &foreign_host)], 403),
            ("GET", &[token, ("origin", &neighbour)], 403),
            ("GET", &[token, ("sec-fetch-site", "cross-site")], 403),
            ("POST", &[token], 405),
            ("OPTIONS", &[], 405),
        ] {
            let reply = ui.send(method, &format!("/api/{view}"), headers).await?;
            assert_eq!(reply.status(), status, "{method} {view} {headers:?}");
            assert_eq!(reply.body().starts_with(b"{"), status == 200, "{:?}", reply.body());
            let head = format!("{:?}", reply.headers());
            assert_says(&head, &["default-src 'none'", "frame-ancestors 'none'", "nosniff", "no-store", "no-referrer"]);
            for absent in ["unsafe-", "access-control-", "set-cookie"] {
                assert!(!head.contains(absent), "{head}");
            }
        }
    }
    assert_eq!(ui.send("GET", &format!("/api/overview?token={}", ui.token), &[]).await?.status(), 401);
    assert_eq!(ui.send("GET", "/", &[("host", &foreign_host)]).await?.status(), 403);

    // The files come from the binary, and never from the directory that it runs in.
    engine.write("index.html", "from the disk")?;
    engine.write("notes.js", "from the disk")?;
    let page = ui.send("GET", "/", &[]).await?;
    assert_eq!(*page.body(), fs::read(Path::new(CHECKOUT).join("host/ui/page/index.html"))?);
    assert_says(&format!("{:?}", page.headers()), &["text/html", "script-src 'self';", "trusted-types 'none'"]);
    for path in ["/notes.js", "/../notes.js", "/jsconfig.json"] {
        assert_eq!(ui.send("GET", path, &[]).await?.status(), 404, "{path}");
    }

    // All of 127.0.0.0/8 reaches a server that listens on every address.
    assert!(TcpStream::connect(("127.0.0.2", ui.port)).await.is_err());
    let taken = Printed::by(&engine, &["ui", "--port", &ui.port.to_string()], 2).await;
    taken.says(&["can't listen on 127.0.0.1:…--port"]);

    let problem = &ui.view("overview").await?["problem"];
    assert_eq!(problem["kind"], "disconnected");
    assert_says(&problem.to_string(), &["no engine answers in", "reeve run --state /"]);
    let problem = &ui.view("violations?limit=many").await?["problem"];
    assert_says(&problem.to_string(), &["invalid", "limit: invalid digit"]);
    Ok(())
}

#[tokio::test]
async fn strangers_connections_are_bounded_and_close_none_of_the_page() -> Result<()> {
    reeve_local::raise_file_limit();
    let engine = bare_engine();
    let ui = Ui::start(&engine, &[]).await?;
    let address = ("127.0.0.1", ui.port);
    let ask = async |stream: &mut TcpStream, path: &str, token: &str| {
        let head =
            format!("GET {path} HTTP/1.1\r\nhost: 127.0.0.1:{}\r\nauthorization: Bearer {token}\r\n\r\n", ui.port);
        stream.write_all(head.as_bytes()).await?;
        let mut reply = Vec::new();
        while !reply.ends_with(b"view\n") && !reply.ends_with(b"printed\n") {
            reply.push(stream.read_u8().await?);
        }
        anyhow::Ok(String::from_utf8(reply)?)
    };
    let (mut page, mut stranger) = (TcpStream::connect(address).await?, TcpStream::connect(address).await?);
    assert_says(&ask(&mut page, "/api/none", &ui.token).await?, &["404"]);
    // Having asked, it could idle for as long as the page's.
    assert_says(&ask(&mut stranger, "/api/none", "guess").await?, &["401"]);
    let mut flood = Vec::new();
    for _ in 0..4200 {
        flood.push(TcpStream::connect(address).await?);
    }
    eventually("the stranger's end", async || Ok(stranger.read_u8().await.is_err())).await?;
    assert_says(&ask(&mut page, "/api/none", &ui.token).await?, &["404"]);
    ui.view("overview").await.map(drop)
}
