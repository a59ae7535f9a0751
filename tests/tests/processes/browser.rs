//! The explorer in headless Chromium. `PLIMSOLL_CHROMEDRIVER` names the `chromedriver` program, and
//! `PLIMSOLL_SCREENSHOTS` a folder for pictures of the pages.

use base64::prelude::{BASE64_STANDARD, Engine};
use plimsoll_model::Mutant;
use serde_json::json;

use super::*;

struct Browser {
    session: String,
    http: ureq::Agent,
    _driver: Running,
}

impl Browser {
    fn open(shell: &Shell) -> Self {
        let mut driver = shell.start(env!("FOUND_PLIMSOLL_CHROMEDRIVER"), "--port=0");
        let ready = driver.until(|line| line.contains("started successfully"));
        let port = ready.trim_end_matches('.').rsplit(' ').next().unwrap();
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --window-size=1280,900";
        let mut flags: Vec<_> = flags.split(' ').map(String::from).collect();
        flags.push(format!("--user-data-dir={}", shell.path("profile").display()));
        // Chromium does not start as root with its sandbox.
        flags.extend(nix::unistd::geteuid().is_root().then(|| "--no-sandbox".to_owned()));

        let http = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
        let mut this = Self { session: format!("http://127.0.0.1:{port}/session"), http, _driver: driver };
        let options = json!({"goog:chromeOptions": {"args": flags}, "timeouts": {"implicit": 20_000}});
        let started = this.post("", json!({"capabilities": {"alwaysMatch": options}}));
        this.session += &format!("/{}", started["sessionId"].as_str().unwrap());
        this
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let mut response = self.http.post(format!("{}{path}", self.session)).send_json(&body).unwrap();
        let answer: Value = response.body_mut().read_json().unwrap();
        assert!(response.status().is_success(), "{body}: {}", answer["value"]["message"]);
        answer["value"].clone()
    }

    /// Waits for an element, and fails if none comes.
    #[track_caller]
    fn find(&self, xpath: &str) -> String {
        let element = self.post("/element", json!({"using": "xpath", "value": xpath}));
        element.as_object().unwrap().values().next().unwrap().as_str().unwrap().to_owned()
    }

    #[track_caller]
    fn click(&self, link: &str) {
        self.post(
            &format!("/element/{}/click", self.find(&format!("//a[normalize-space() = '{link}']"))),
            json!({}),
        );
    }

    #[track_caller]
    fn shows(&self, text: &str) {
        self.find(&format!("//*[text()[contains(., \"{text}\")]]"));
    }

    fn photograph(&self, name: &str) {
        let Some(folder) = std::env::var_os("PLIMSOLL_SCREENSHOTS") else { return };
        let mut response = self.http.get(format!("{}/screenshot", self.session)).call().unwrap();
        let picture = BASE64_STANDARD
            .decode(response.body_mut().read_json::<Value>().unwrap()["value"].as_str().unwrap());
        std::fs::write(std::path::Path::new(&folder).join(name), picture.unwrap()).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = self.http.delete(&self.session).call();
    }
}

#[test]
#[cfg_attr(not(has_browser), ignore = "set PLIMSOLL_CHROMEDRIVER to the chromedriver program")]
fn a_visitor_can_take_steps_and_open_every_counterexample() {
    let shell = Shell::new(PLIMSOLL);
    let (browser, mut site) = (Browser::open(&shell), shell.start(PLIMSOLL, "explore --listen 127.0.0.1:0"));
    browser.post("/url", json!({"url": site.until(|_| true)}));
    browser.shows("A mutant breaks one rule");
    browser.photograph("index.png");

    browser.click("real protocol: out-of-order commits");
    let steps = [
        "request a",
        "assign a",
        "request b",
        "assign b",
        "receive b 3",
        "land b 3",
        "ack b 3",
        "announce b r",
    ];
    for (number, step) in (1..).zip(steps) {
        browser.click(step);
        browser.shows(&format!("{number}. {step}"));
    }
    for text in [
        "on its way to a",
        "max 1, held by its floor 1",
        "the sequence hands out the ID",
        "committed by b",
        "r: upto 1",
        "seen 3, max 3, upto 1, finished 3",
        "ID 2 is on its way to the writer",
    ] {
        browser.shows(text);
    }
    browser.photograph("real.png");

    browser.click("All worlds");
    browser.click("real protocol: room-deletion");
    browser.click("bury p");
    browser.shows("a tombstone, at table 0");

    for mutant in Mutant::all() {
        browser.click("All worlds");
        browser.shows("A mutant breaks one rule");
        let link = browser.find(&format!("//td/a[. = 'mutant {mutant}']"));
        browser.post(&format!("/element/{link}/click"), json!({}));
        browser.find(&format!("//p[@class = 'violation' and starts-with(., '{}: ')]", mutant.breaks()));
        browser.photograph(&format!("{mutant}.png"));
    }

    let mut one = shell.start(PLIMSOLL, "explore --mutant no-floor --listen 127.0.0.1:0");
    browser.post("/url", json!({"url": one.until(|_| true)}));
    browser.shows("but a can still commit ID 2");
    browser.shows("the writer notes seen as its floor");
    let boxes = "return [...document.querySelectorAll('nav input')].map(box => box.checkVisibility())";
    assert_eq!(browser.post("/execute/sync", json!({"script": boxes, "args": []})), json!([false, false]));
    browser.photograph("explorer.png");
}
