//! What a client gets that is not the page in its user's browser.

use std::{fs, path::Path};

use anyhow::Result;
use reeve_harness::Ui;
use tokio::net::TcpStream;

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
