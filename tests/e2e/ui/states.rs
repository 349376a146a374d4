//! What the page says when it has nothing to show, or can't get it.

use anyhow::{Result, ensure};
use reeve_harness::{Engine, Ui};

use super::fixture::Page;
use crate::binary;

const ALERT: &str = "[role=alert]";

#[tokio::test]
async fn the_page_says_why_it_is_empty_and_comes_back_by_itself() -> Result<()> {
    let mut engine = binary::bare_engine();
    engine.write("policies/none.yaml", "# None yet.")?;
    let page = Page::of(&engine).await?;
    let Page { browser, ui } = &page;

    page.go("overview").await?;
    browser.until_shown(ALERT, &["This page needs its token", "URL that reeve ui printed"]).await?;
    browser.open(&ui.url).await?;
    browser.until_shown(ALERT, &["Reeve does not answer", "reeve run"]).await?;
    page.until_address("overview").await?;

    engine.start().await?;
    each_view_says_why_it_is_empty(&page).await?;
    a_view_says_that_it_is_loading(&page).await?;
    an_old_answer_does_not_pass_for_health(&page, &mut engine).await?;
    page.ensure_quiet(&[]).await?;
    a_new_server_needs_its_new_token(page, &engine).await
}

async fn each_view_says_why_it_is_empty(page: &Page) -> Result<()> {
    page.browser.until_shown("main", &["Live", "All is well", "No plugins yet"]).await?;
    ensure!(page.browser.texts(ALERT).await? == [""]);
    for (address, says) in [
        ("violations", ["This is turned off", "--reports"]),
        ("decisions", ["Nothing has been refused", "as it happens"]),
        ("changes", ["No plugins yet", "candidate"]),
        ("why", ["Name an object", "kubectl"]),
    ] {
        page.go(address).await?;
        page.browser.until_shown(".empty", &says).await?;
    }
    page.browser.open(&page.url("#/nowhere")).await?;
    page.browser.until_shown(".empty", &["There is no such view"]).await
}

async fn a_view_says_that_it_is_loading(Page { browser, ui }: &Page) -> Result<()> {
    ui.process.freeze();
    browser.press(&["3"]).await?;
    browser.until_shown("[aria-busy=true] [role=status]", &["Loading"]).await?;
    ui.process.thaw();
    browser.until_shown("[aria-busy=false]", &["Nothing has been refused"]).await
}

async fn an_old_answer_does_not_pass_for_health(page: &Page, engine: &mut Engine) -> Result<()> {
    page.go("overview").await?;
    engine.kill();
    let says = ["Disconnected", "Reeve does not answer", "What you see below is from", "health is not known"];
    page.browser.until_shown("main", &says).await?;
    engine.start().await?;
    page.browser.until_shown("main", &["Live", "All is well"]).await
}

async fn a_new_server_needs_its_new_token(Page { browser, ui }: Page, engine: &Engine) -> Result<()> {
    let port = ui.port.to_string();
    drop(ui);
    browser.until_shown(ALERT, &["reeve ui has stopped", "Start it again"]).await?;

    let page = Page { browser, ui: Ui::start(engine, &["--port", &port]).await? };
    page.browser.until_shown(ALERT, &["This page needs its token"]).await?;
    page.browser.open(&page.ui.url).await?;
    page.browser.until_shown("main", &["Live", "All is well"]).await?;
    page.ensure_quiet(&["net::ERR_", "401"]).await
}
