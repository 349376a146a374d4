//! A browser on the page of an engine.

use anyhow::{Result, ensure};
use reeve_harness::{Browser, Engine, Ui};

pub(super) const VIEWS: [&str; 5] = ["overview", "violations", "decisions", "changes", "why"];

pub(super) struct Page {
    pub browser: Browser,
    pub ui: Ui,
}

impl Page {
    /// The tab is still blank.
    pub(super) async fn of(engine: &Engine) -> Result<Self> {
        // The kernel gives no connection such a port while the server is down.
        let port = reeve_local::free_port()?.to_string();
        let flags = ["--port", &port];
        let (browser, ui) = tokio::try_join!(Browser::start(), Ui::start(engine, &flags))?;
        Ok(Self { browser, ui })
    }

    pub(super) fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}/{path}", self.ui.port)
    }

    /// Enters an address such as `violations?q=web`, and waits until its view has its answers.
    pub(super) async fn go(&self, address: &str) -> Result<()> {
        self.browser.open(&self.url(&format!("#/{address}"))).await?;
        self.until_view(address.split('?').next().unwrap_or_default()).await
    }

    pub(super) async fn until_view(&self, view: &str) -> Result<()> {
        let is_loaded = "document.querySelector('.view[aria-busy=false]') !== null";
        self.browser.until(&format!("document.title.toLowerCase().startsWith('{view}') && {is_loaded}")).await
    }

    pub(super) async fn until_address(&self, address: &str) -> Result<()> {
        self.browser.until(&format!("location.hash === '#/{address}'")).await
    }

    pub(super) async fn until_focus(&self, selector: &str) -> Result<()> {
        self.browser.until(&format!("document.activeElement.matches('{selector}')")).await
    }

    /// Fails if the page has asked anyone else for anything, or the console has a line without one of these texts.
    pub(super) async fn ensure_quiet(&self, expected: &[&str]) -> Result<()> {
        let mut console = self.browser.console().await?;
        console.retain(|line| !expected.iter().any(|text| line.contains(text)));
        ensure!(console.is_empty(), "the console says: {console:#?}");

        let own = self.url("");
        let (own, foreign): (Vec<_>, Vec<_>) =
            self.browser.requests().await?.into_iter().partition(|url| url.starts_with(&own));
        ensure!(!own.is_empty() && foreign.is_empty(), "the page asked for {foreign:?}");
        Ok(())
    }
}

/// The CSS selector of the card with this title.
pub(super) fn card(title: &str) -> String {
    format!("section[aria-label='{title}']")
}
