//! Headless Chromium, driven by WebDriver.

use serde_json::{Value, json};

use crate::support::{Directory, Peer, curl, finish, program, wait_until};

pub(super) struct Browser {
    session: String,
    // It ends first, and Chromium with it, when the pipe between them closes.
    _driver: Peer,
    _profile: Directory,
}

impl Browser {
    pub(super) fn open(url: &str) -> Self {
        let profile = Directory::new().unwrap();
        let driver = Peer::start("PORT", |file, directory| {
            let mut command = program("chromedriver", "chromium-driver");
            let port = std::fs::read_to_string(file).unwrap();
            command.arg(format!("--port={port}")).env("TMPDIR", directory.path());
            command
        });
        let data = format!("--user-data-dir={}", profile.path().display());
        let mut arguments = vec![
            &*data,
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--remote-debugging-pipe",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        // Chromium's sandbox can't be had by root.
        arguments.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let binary = program("chromium", "chromium").get_program().display().to_string();
        let capabilities = json!({ "capabilities": { "alwaysMatch": {
            "goog:chromeOptions": { "binary": binary, "args": arguments },
            "goog:loggingPrefs": { "browser": "WARNING", "performance": "ALL" },
        }}});
        let sessions = format!("http://{}/session", driver.address);
        let id = post(&sessions, &capabilities)["sessionId"].as_str().unwrap().to_owned();
        let browser =
            Self { session: format!("{sessions}/{id}"), _driver: driver, _profile: profile };
        // Its own first page is none of the test's business.
        browser.ask("url", json!({ "url": "about:blank" }));
        browser.requests();
        browser.complaints();
        browser.ask("url", json!({ "url": url }));
        browser
    }

    pub(super) fn evaluate(&self, expression: &str) -> Value {
        self.ask("execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    /// What an element shows, with single spaces, or nothing if it is hidden or missing.
    pub(super) fn text(&self, selector: &str) -> String {
        let text = self.evaluate(&format!(
            "[...document.querySelectorAll({selector:?})].find(it => it.checkVisibility())?.innerText"
        ));
        text.as_str().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub(super) fn wait_for_text(&self, selector: &str, wanted: &str) {
        let mut last = String::new();
        wait_until(&format!("{wanted:?} in {selector}"), || {
            let text = self.text(selector);
            if text != last {
                eprintln!("{selector} shows {text:?}");
                last = text;
            }
            last.contains(wanted)
        });
    }

    pub(super) fn click(&self, selector: &str) {
        let found = self.ask("element", json!({ "using": "css selector", "value": selector }));
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.ask(&format!("element/{id}/click"), json!({}));
    }

    pub(super) fn set_width(&self, width: u32) {
        let screen =
            json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        let command = json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": screen });
        self.ask("goog/cdp/execute", command);
    }

    /// The console's warnings and errors since the last call.
    pub(super) fn complaints(&self) -> Vec<String> {
        self.log("browser")
    }

    /// The method and address of each request since the last call.
    pub(super) fn requests(&self) -> Vec<String> {
        let request = |entry: &String| {
            let event = serde_json::from_str::<Value>(entry).unwrap()["message"].take();
            let request = &event["params"]["request"];
            let (method, url) = (request["method"].as_str()?, request["url"].as_str()?);
            (event["method"] == "Network.requestWillBeSent").then(|| format!("{method} {url}"))
        };
        self.log("performance").iter().filter_map(request).collect()
    }

    fn log(&self, kind: &str) -> Vec<String> {
        let entries = self.ask("se/log", json!({ "type": kind }));
        let entries = entries.as_array().unwrap().iter();
        entries.map(|entry| entry["message"].as_str().unwrap().to_owned()).collect()
    }

    fn ask(&self, path: &str, body: Value) -> Value {
        post(&format!("{}/{path}", self.session), &body)
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = curl().args(["--max-time", "20", "--request", "DELETE", &self.session]).output();
    }
}

fn post(url: &str, body: &Value) -> Value {
    let answer = finish(curl().args(["--fail-with-body", "--json", &body.to_string(), url]));
    serde_json::from_str::<Value>(&answer.success()).unwrap()["value"].take()
}
