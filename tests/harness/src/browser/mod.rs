//! Headless chromium, used as a person would: with its mouse and keyboard, and by reading what it shows.
//!
//! It is a child of the test with no driver between them, so it ends with the test however that ends.

mod devtools;

use std::env;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use reeve_local::Process;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::Mutex;

use self::devtools::DevTools;
use crate::{eventually, find_tool};

const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-port=0",
    "--no-startup-window",
    "--no-first-run",
    "--password-store=basic",
    // Its sandbox refuses to run as root, and a container has no GPU and little shared memory.
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    // Nothing may leave loopback. The first rule also covers addresses that are given as numbers.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-extensions",
    "--disable-breakpad",
    "--disable-features=MediaRouter,DnsOverHttps,OptimizationHints,AutofillServerCommunication",
];

/// One tab. The browser is killed, and its files are removed, when this is dropped.
pub struct Browser {
    tools: Mutex<DevTools>,
    _process: Process,
    // Last, so that it is removed only when the browser is gone.
    _home: TempDir,
}

impl Browser {
    pub async fn start() -> Result<Self> {
        let home = TempDir::with_prefix("reeve-browser-")?;
        let profile = home.path().join("profile");
        let mut command = Command::new(find_tool("chromium")?);
        command.args(FLAGS).arg(format!("--user-data-dir={}", profile.display()));
        command.env_clear().env("PATH", env::var_os("PATH").unwrap_or_default());
        command.env("HOME", home.path()).env("TMPDIR", home.path());
        // It has no business with the machine's services.
        command.env("DBUS_SYSTEM_BUS_ADDRESS", "disabled:").env("DBUS_SESSION_BUS_ADDRESS", "disabled:");
        let process = Process::spawn(command, &home.path().join("chromium.log"))?;
        process.wait_until(|| async { DevTools::endpoint(&profile).is_some() }).await?;

        let browser = Self { tools: Mutex::new(DevTools::open_tab(&profile).await?), _process: process, _home: home };
        for domain in ["Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({})).await?;
        }
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true})).await?;
        browser.resize(1280, 900).await?;
        browser.prefer("light").await?;
        Ok(browser)
    }

    pub async fn open(&self, url: &str) -> Result<()> {
        let outcome = self.call("Page.navigate", json!({"url": url})).await?;
        ensure!(outcome["errorText"].is_null(), "cannot open {url}: {}", outcome["errorText"]);
        Ok(())
    }

    /// Loads the present address in a new document.
    pub async fn reload(&self) -> Result<()> {
        let address = self.evaluate("location.href").await?;
        self.open("about:blank").await?;
        self.until("location.href === 'about:blank'").await?;
        self.open(address.as_str().context("the page has no address")?).await
    }

    pub async fn resize(&self, width: u32, height: u32) -> Result<()> {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics).await.map(drop)
    }

    /// Makes `light` or `dark` the system's setting.
    pub async fn prefer(&self, scheme: &str) -> Result<()> {
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        self.call("Emulation.setEmulatedMedia", json!({"features": features})).await.map(drop)
    }

    /// The value of a JavaScript expression in the page.
    pub async fn evaluate(&self, expression: &str) -> Result<Value> {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut outcome = self.call("Runtime.evaluate", params).await?;
        ensure!(outcome["exceptionDetails"].is_null(), "{expression} threw {}", outcome["result"]["description"]);
        Ok(outcome["result"]["value"].take())
    }

    /// Waits until a JavaScript expression is `true`.
    pub async fn until(&self, expression: &str) -> Result<()> {
        eventually(expression, async || {
            let is_so = self.evaluate(expression).await? == true;
            ensure!(is_so, "the page shows:\n{}", self.texts("body").await?.concat());
            Ok(())
        })
        .await
    }

    /// What each element of a CSS selector shows.
    pub async fn texts(&self, selector: &str) -> Result<Vec<String>> {
        Ok(serde_json::from_value(self.evaluate(&format!("{}.map((it) => it.innerText)", all(selector))).await?)?)
    }

    /// Waits until one element of a CSS selector shows all of these.
    pub async fn until_shown(&self, selector: &str, parts: &[&str]) -> Result<()> {
        self.until(&format!("{} !== undefined", showing(selector, parts))).await
    }

    /// Waits for an element that shows this text, and clicks its middle.
    pub async fn click(&self, selector: &str, text: &str) -> Result<()> {
        let aim = format!(
            "((element) => {{
                element.scrollIntoView({{block: 'center'}});
                const box = element.getClientRects()[0], x = box.x + box.width / 2, y = box.y + box.height / 2;
                return element.contains(document.elementFromPoint(x, y)) ? [x, y] : null;
            }})({})",
            showing(selector, &[text])
        );
        let find = async || Ok(serde_json::from_value::<Option<(f64, f64)>>(self.evaluate(&aim).await?)?);
        let (x, y) = eventually(&format!("a {selector} with {text:?} that nothing covers"), find).await?;
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event).await?;
        }
        Ok(())
    }

    /// Presses each key in turn. A key is a character, or `Tab`, `Enter`, `Escape`, `ArrowUp` or `ArrowDown`.
    pub async fn press(&self, keys: &[&str]) -> Result<()> {
        for &key in keys {
            let (code, text) = match key {
                "Tab" => (9, ""),
                "Enter" => (13, "\r"),
                "Escape" => (27, ""),
                "ArrowUp" => (38, ""),
                "ArrowDown" => (40, ""),
                character => (0, character),
            };
            for kind in ["keyDown", "keyUp"] {
                let event = json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text});
                self.call("Input.dispatchKeyEvent", event).await?;
            }
        }
        Ok(())
    }

    pub async fn type_text(&self, text: &str) -> Result<()> {
        self.press(&Vec::from_iter(text.split_inclusive(|_| true))).await
    }

    pub async fn clipboard(&self) -> Result<String> {
        let permissions = json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]});
        self.call("Browser.grantPermissions", permissions).await?;
        Ok(serde_json::from_value(self.evaluate("navigator.clipboard.readText()").await?)?)
    }

    /// The links, buttons, fields and pictures for which a screen reader has no name, by their roles.
    pub async fn unnamed(&self) -> Result<Vec<Value>> {
        let tree = self.call("Accessibility.getFullAXTree", json!({})).await?;
        let needs_name = ["link", "button", "searchbox", "textbox", "combobox", "image"];
        let nodes = tree["nodes"].as_array().context("there is no accessibility tree")?.iter();
        let unnamed = nodes.filter(|node| node["ignored"] == false && node["name"]["value"] == "");
        let roles = unnamed.map(|node| node["role"]["value"].clone());
        Ok(roles.filter(|role| needs_name.iter().any(|it| role == it)).collect())
    }

    /// All that the console has shown: uncaught errors, violations of the content security policy, failed requests.
    pub async fn console(&self) -> Result<Vec<String>> {
        let methods = ["Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled"];
        Ok(self.events(&methods).await?.iter().map(Value::to_string).collect())
    }

    /// The URL of each request that the tab has made.
    pub async fn requests(&self) -> Result<Vec<String>> {
        let sent = self.events(&["Network.requestWillBeSent"]).await?;
        Ok(sent.iter().filter_map(|event| event["request"]["url"].as_str().map(str::to_owned)).collect())
    }

    async fn events(&self, methods: &[&str]) -> Result<Vec<Value>> {
        // Events are read only while an answer is awaited.
        self.evaluate("0").await?;
        let events = &self.tools.lock().await.events;
        let wanted = events.iter().filter(|event| methods.iter().any(|method| event["method"] == *method));
        Ok(wanted.map(|event| event["params"].clone()).collect())
    }

    async fn call(&self, method: &str, params: Value) -> Result<Value> {
        self.tools.lock().await.call(method, params).await
    }
}

/// An expression for the elements of a CSS selector.
fn all(selector: &str) -> String {
    format!("[...document.querySelectorAll({})]", json!(selector))
}

/// An expression for the first of them that shows all of these.
fn showing(selector: &str, parts: &[&str]) -> String {
    format!("{}.find((it) => {}.every((part) => it.innerText.includes(part)))", all(selector), json!(parts))
}
