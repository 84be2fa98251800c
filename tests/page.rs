//! `pipe ui`, asked over HTTP: its guards, and what it says of runs. tests/browser/ drives it with a browser.

use crate::project::*;
use serde_json::{Value, json};
use std::io::{Read, Write};
use std::net::TcpStream;

struct Page {
    _server: Running,
    host: String,
    token: String,
}

struct Answer {
    status: u16,
    head: String,
    body: String,
}

impl Page {
    fn of(project: &Project) -> Self {
        project.write("../outside/address", "");
        let _server = project.start("ui > $OUTSIDE/address");
        eventually(|| project.read("../outside/address").ends_with('\n'));
        let address = project.read("../outside/address");
        let (host, token) = address.trim().strip_prefix("http://").unwrap().split_once("/?token=").unwrap();
        assert!(host.starts_with("127.0.0.1:") && token.len() >= 32, "{address}");
        Self { _server, host: host.to_owned(), token: token.to_owned() }
    }

    /// In HTTP/1.0, so that the body comes in one piece.
    fn open(&self, request: &str, headers: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.host).unwrap();
        stream.write_all(format!("{request} HTTP/1.0\r\n{headers}\r\n").as_bytes()).unwrap();
        stream
    }

    fn send(&self, request: &str, headers: &str) -> Answer {
        let mut bytes = Vec::new();
        self.open(request, headers).read_to_end(&mut bytes).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Answer { status: head[9..12].parse().unwrap(), head: head.to_owned(), body: body.to_owned() }
    }

    fn host_line(&self) -> String {
        format!("Host: {}\r\n", self.host)
    }

    fn get(&self, path: &str) -> Answer {
        let joint = if path.contains('?') { '&' } else { '?' };
        self.send(&format!("GET /api/{path}{joint}token={}", self.token), &self.host_line())
    }

    #[track_caller]
    fn json(&self, path: &str) -> Value {
        let answer = self.get(path);
        assert_eq!(answer.status, 200, "{path}: {}", answer.body);
        serde_json::from_str(&answer.body).unwrap()
    }

    fn key(&self, task: &str) -> String {
        text(&self.json(&format!("result?key={task}"))["key"]).to_owned()
    }

    /// The state of the latest run, then of each of its tasks.
    fn states(&self) -> String {
        let now = self.json("now");
        let tasks = now["stages"]
            .as_array()
            .into_iter()
            .flatten()
            .flat_map(|stage| stage["tasks"].as_array().unwrap());
        let states: Vec<_> =
            tasks.map(|task| format!("{} {}", text(&task["name"]), text(&task["state"]))).collect();
        format!("{}: {}", now["run"]["state"].as_str().unwrap_or_default(), states.join(", "))
    }

    /// Asks for all that any view shows of these keys, and gives it end to end.
    fn everything(&self, keys: &[String]) -> String {
        let mut paths = ["now", "stages", "results", "csv", "seals"].map(str::to_owned).to_vec();
        for view in ["curves", "differences"] {
            paths.push(format!("{view}?key={}", keys.join("&key=")));
        }
        for view in ["result", "log", "whole-log"] {
            paths.extend(keys.iter().map(|key| format!("{view}?key={key}")));
        }
        let seals = self.json("seals");
        paths.extend(seals.as_array().unwrap().iter().map(|seal| format!("report?id={}", text(&seal["id"]))));
        let body = |path: &String| {
            let answer = self.get(path);
            assert_eq!(answer.status, 200, "{path}: {}", answer.body);
            answer.body
        };
        paths.iter().map(body).collect()
    }
}

#[test]
fn every_request_needs_the_token_or_its_cookie_and_a_local_host() {
    let project = Project::sealed();
    project.ran("");
    let page = Page::of(&project);
    let (host, token) = (page.host_line(), &page.token);
    let first = page.send(&format!("GET /?token={token}"), &host);
    let cookie = first.head.lines().find_map(|line| line.strip_prefix("set-cookie: ")).unwrap();
    assert!(cookie.contains("HttpOnly") && cookie.contains("SameSite=Strict"), "{cookie}");
    let cookie = format!("Cookie: other=1; {}\r\n", cookie.split(';').next().unwrap());

    for path in ["/", "/page/main.js", "/api/results", "/api/now", "/nothing"] {
        let status = |query: &str, headers: &str| page.send(&format!("GET {path}{query}"), headers).status;
        let (admitted, with_token) = (if path == "/nothing" { 404 } else { 200 }, format!("?token={token}"));
        assert_eq!(status(&with_token, &host), admitted);
        assert_eq!(status("", &format!("{host}{cookie}")), admitted);
        assert_eq!(status(&with_token, "Host: localhost:9\r\n"), admitted);
        for query in ["", "?token=", &with_token[..with_token.len() - 1], &format!("{with_token}0")] {
            assert_eq!(status(query, &host), 403, "{path}{query}");
        }
        assert_eq!(status("", &format!("{host}{}", cookie.replace(token, "0"))), 403);
        for name in ["other.test", "localhost.other.test", "127.0.0.1.other.test:80", "other.test@localhost"]
        {
            assert_eq!(status(&with_token, &format!("Host: {name}\r\n{cookie}")), 403, "{name}");
        }
        assert_eq!(status(&with_token, ""), 403);
    }
    assert_eq!(page.send("POST /api/results", &host).status, 403);
    assert_eq!(page.send("POST /api/results", &format!("{host}{cookie}")).status, 405);
    assert_ne!(Page::of(&project).token, page.token);
    let port = page.host.rsplit(':').next().unwrap();
    project.pipe(&format!("ui --port {port}")).exits(1).says("another --port");
}

#[test]
fn it_changes_nothing_and_gc_does_not_wait_for_it() {
    let project = Project::sealed();
    let page = Page::of(&project);
    assert_eq!(page.json("now"), json!({ "run": null }));
    assert_eq!(page.json("results")["total"], 0);
    assert!(!project.has(".pipe"));

    let large = "[stage.large]\nrun = 'head -c 40000000 /dev/zero > f'\noutputs.f = 'f'\n";
    project.write("p.toml", &format!("{SEALED}{large}")).ran("");
    let listing = || {
        project.sh("find . -path ./.pipe/cache -prune -o ! -type d -printf '%p %s %T@\\n' | sort").ok().out
    };
    let before = listing();
    assert!(page.everything(&[page.key("count"), page.key("measure")]).contains("counting"));
    assert_eq!(listing(), before);

    // A download that has stalled.
    let request = format!("GET /api/file?key={}&reference=f&token={}", page.key("large"), page.token);
    let mut download = page.open(&request, &page.host_line());
    download.read_exact(&mut [0; 1000]).unwrap();
    assert!(!project.pipe("gc").ok().err.contains("waiting"));
}

#[test]
fn only_outputs_are_served_and_none_in_the_pages_origin() {
    let project = Project::new(
        "[stage.s]\nrun = 'mkdir d; for e in html svg js; do echo x > d/a.$e; done'\noutputs.d = 'd'",
    );
    project.ran("");
    let page = Page::of(&project);
    let file = |reference: &str| page.get(&format!("file?key={}&reference={reference}", page.key("s")));
    for name in ["d/a.html", "d/a.svg", "d/a.js", "d/a.js&name=a%0d%0ab.html"] {
        let Answer { head, body, .. } = file(name);
        assert!(head.contains("content-security-policy: sandbox;") && head.contains("nosniff"), "{head}");
        assert!(!head.contains("javascript") && body == "x\n", "{head}");
    }
    for reference in ["d", "d/../../p.toml", "../p.toml", "p.toml"] {
        assert_eq!(file(reference).status, 400, "{reference}");
    }
    for path in
        ["report?id=p.toml", "log?key=../format", "results?since=soon", "results?key=a", "result?key=nothing"]
    {
        assert_eq!(page.get(path).status, 400, "{path}");
    }
}

/// `slow` goes on until the file `go` is in its folder.
const STEPS: &str = r#"
params.n = 1
[stage.first]
run = "echo 1 > a"
outputs.a = "a"
[stage.slow]
run = "echo step,loss > c.csv; echo 0,{{ params.n }} >> c.csv; echo began; until [ -e go ]; do sleep 0.02; done; [ ! -s go ]"
inputs.a = "first.a"
outputs.c = "c.csv"
[stage.last]
run = "cp {{ inputs.c }} d"
inputs.c = "slow.c"
outputs.d = "d"
"#;

#[test]
fn now_follows_a_run_through_failure_a_second_attempt_and_a_kill() {
    let project = Project::new(STEPS);
    let page = Page::of(&project);
    let finish = |with: &str| {
        project.sh(&format!("printf '{with}' > go; mv go .pipe/work/{}/", page.key("slow"))).ok()
    };
    let run = project.start("run p.toml");
    eventually(|| page.states() == "running: first ran, slow running, last waiting");
    eventually(|| page.json(&format!("log?key={}", page.key("slow")))["text"] == "began\n");
    let curves = page.json(&format!("curves?key={}", page.key("slow")));
    assert_eq!(curves["charts"][0]["series"][0]["points"], json!([[0.0, 1.0]]));
    finish("fail");
    run.wait().exits(1);
    assert_eq!(page.states(), "failed: first ran, slow failed, last blocked");

    let run = project.start("run p.toml");
    eventually(|| page.states() == "running: first reused, slow running, last waiting");
    assert_eq!(page.json("result?key=slow")["status"], "running");
    finish("");
    run.wait().ok();
    assert_eq!(page.states(), "done: first reused, slow ran, last ran");
    assert_eq!(files_under(&project.root.join(".pipe/cache/boards")).len(), 0);

    let run = project.start("run p.toml --set n=2");
    eventually(|| page.states() == "running: first reused, slow running, last waiting");
    run.kill();
    eventually(|| page.states() == "unfinished: first reused, slow blocked, last blocked");
}

#[test]
fn an_allowed_failure_and_an_accepted_result_are_not_shown_as_run() {
    let stages = "[stage.bad]\nmay_fail = true\nrun = 'exit 1'\noutputs.o = 'o'\n\
                  [stage.good]\nrun = 'bash s.sh'\nfiles = ['s.sh']\noutputs.o = 'o'\n";
    let project = Project::new(stages);
    project.write("s.sh", "echo 1 > o").pipe("run p.toml").ok();
    let page = Page::of(&project);
    assert_eq!(page.states(), "done: bad failed, good ran");
    project.write("s.sh", "echo 1 > o # a comment").pipe("accept p.toml good --reason cosmetic").ok();
    assert!(page.states().contains("good accepted"), "{}", page.states());
    let result = page.json("result?key=good");
    assert!(result["status"] == "accepted" && text(&result["warnings"][0]).contains("cosmetic"), "{result}");
}

#[test]
fn no_view_shows_a_holdout_while_it_is_made_or_after() {
    let project = Project::new(
        r#"
        source.test = { stage = "split.all", holdout = ["test*"] }
        [stage.split]
        run = """
        mkdir all; printf 'step,y\\n1,%d\\n' $((7000 + 654)) | tee $PIPE_RESUME/copy.csv > all/test.csv
        echo open > all/train.txt; echo began; until [ -e go ]; do sleep 0.02; done"""
        outputs.all = "all"
        [stage.fit]
        run = "echo 1 > model"
        inputs.data = "test"
        outputs.model = "model"
        "#,
    );
    let (page, run) = (Page::of(&project), project.start("run p.toml"));
    eventually(|| page.states().contains("split running"));
    let keys = [page.key("split")];
    eventually(|| page.json(&format!("log?key={}", keys[0]))["text"] == "began\n");
    let curves = page.json(&format!("curves?key={}", keys[0]));
    assert_eq!(curves["charts"], json!([]));
    assert!(text(&curves["notes"][0]).contains("held-out data"), "{curves}");
    project.write(&format!(".pipe/work/{}/go", keys[0]), "");
    run.wait().ok();
    let shown = page.everything(&keys);
    assert!(shown.contains("all/train.txt") && !shown.contains("test.csv\""), "{shown}");
    assert_eq!(page.get(&format!("file?key={}&reference=all/test.csv", keys[0])).status, 403);
}

#[test]
fn a_trial_brings_the_charts_of_its_search() {
    let project = Project::new(crate::search::HALVING);
    let tasks = project.pipe("run p.toml --json").ok().json()["tasks"].take();
    let page = Page::of(&project);
    let charts = |name: &str| {
        let task = tasks.as_array().unwrap().iter().find(|task| task["name"] == name).unwrap();
        page.json(&format!("searches?key={}", text(&task["key"])))["charts"].take()
    };
    let of_trial = charts("fit[trial=0,epochs=1]");
    assert_eq!(of_trial[0]["series"][4]["points"], json!([[3.0, 6.0], [4.0, 5.0]]));
    assert_eq!(of_trial[1]["title"], "max(curve.acc) by x");
    assert_eq!(charts("test"), json!([]));
}
