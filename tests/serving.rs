//! `pipe serve`, asked over HTTP on loopback.

use crate::project::*;
use serde_json::{Value, json};
use std::io::{Read, Write};
use std::net::TcpStream;

const FUSED: &str = r#"
params.least = 0.5
source.data.path = "data"

[stage.join]
uses = "score.table"
inputs = { a = "data/a.csv", b = "data/b.csv" }
with.negate = ["b"]

[stage.fit]
matrix.method = ["rank", "logistic"]
uses = "fuse.fit"
inputs = { table = "join.table", "model.a" = "data/model" }
with.method = "{{ matrix.method }}"

[stage.apply]
matrix.method = ["rank", "logistic"]
uses = "fuse.apply"
inputs = { table = "join.table", constants = "fit[method={{ matrix.method }}].constants", "model.a" = "data/model" }

[stage.metrics]
matrix.method = ["rank", "logistic"]
uses = "score.metrics"
inputs.table = "apply[method={{ matrix.method }}].table"

[stage.unjudged]
uses = "fuse.fit"
inputs.table = "join.table"

[stage.decision]
uses = "seal"
inputs.runs = "metrics.report"
gates.good.check = "min(runs.detectors.fused.auroc) >= params.least"
"#;
const LOGISTIC: &str = "'fit[method=logistic].constants'";

/// Gives the id of its seal too.
fn sealed() -> (Project, String) {
    let project = Project::new(FUSED);
    project.write("data/a.csv", "id,label,score\nu,1,3.1\nv,1,0.3\nw,1,2\nx,0,2.5\ny,0,0.1\nz,0,-1\n");
    project
        .write("data/b.csv", "id,score\nu,0.7\nv,-2\nw,1\nx,-1.5\ny,3\nz,0.2\n")
        .write("data/model", "weights");
    let id = text(&project.seal("")["id"]).to_owned();
    (project, id)
}

struct Service {
    server: Running,
    host: String,
}

impl Service {
    fn start(project: &Project, arguments: &str) -> Self {
        project.write("../outside/address", "");
        let server = project.start(&format!("serve {arguments} --json > $OUTSIDE/address"));
        eventually(|| project.read("../outside/address").ends_with("\n}\n"));
        let said = project.json("../outside/address");
        let host = said["url"].as_str().and_then(|url| url.strip_prefix("http://"));
        Self { server, host: host.unwrap_or_else(|| panic!("{said}")).to_owned() }
    }

    fn send(&self, request: &str, host: &str, body: &str) -> (u16, Value) {
        let mut stream = TcpStream::connect(&self.host).unwrap();
        let head = format!("{request} HTTP/1.0\r\nHost: {host}\r\nContent-Length: {}\r\n\r\n", body.len());
        stream.write_all((head + body).as_bytes()).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        (
            answer[9..12].parse().unwrap(),
            serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap(),
        )
    }

    fn score(&self, body: &str) -> (u16, Value) {
        self.send("POST /score", &self.host, body)
    }

    /// Asks for every row of a table that `fuse.apply` wrote, and for its first row alone. Gives how many there were.
    fn assert_gives(&self, table: &str) -> usize {
        let mut lines = table.lines().map(|line| line.split(',').collect::<Vec<_>>());
        let (names, rows): (_, Vec<_>) = (lines.next().unwrap(), lines.collect());
        let is_detector = |at: &usize| !["id", "label", "group", "split"].contains(&names[*at]);
        let fused = names.iter().position(|name| *name == "fused").unwrap();
        let request = |row: &Vec<&str>| {
            let scores: Vec<_> =
                (0..fused).filter(is_detector).map(|at| format!("\"{}\": {}", names[at], row[at])).collect();
            format!("{{\"scores\": {{{}}}}}", scores.join(", "))
        };
        let assert_same = |answer: &Value, row: &Vec<&str>| {
            for (name, cell) in names.iter().zip(row).skip(fused) {
                match answer[name].as_bool() {
                    Some(flag) => assert_eq!(flag, *cell == "1"),
                    None => assert_eq!(
                        answer[name].as_f64().map(f64::to_bits),
                        cell.parse().ok().map(f64::to_bits)
                    ),
                }
            }
        };
        assert_same(&self.score(&request(&rows[0])).1, &rows[0]);
        for batch in rows.chunks(5_000) {
            let (status, answers) =
                self.score(&format!("[{}]", batch.iter().map(request).collect::<Vec<_>>().join(",")));
            assert_eq!((status, answers.as_array().map(Vec::len)), (200, Some(batch.len())));
            answers.as_array().unwrap().iter().zip(batch).for_each(|(answer, row)| assert_same(answer, row));
        }
        rows.len()
    }
}

#[test]
fn it_gives_the_bits_of_fuse_apply_and_says_what_it_serves() {
    let (project, id) = sealed();
    for method in ["rank", "logistic"] {
        let service = Service::start(&project, &format!("{id} 'fit[method={method}].constants'"));
        assert!(service.host.starts_with("127.0.0.1:"));
        project.pipe(&format!("get {id} 'apply[method={method}].table' {method}.csv")).ok();
        assert_eq!(service.assert_gives(&project.read(&format!("{method}.csv"))), 6);
        let (status, health) = service.send("GET /health", "localhost:1", "");
        assert_eq!((status, text(&health["seal"]), text(&health["method"])), (200, &*id, method));
        assert_eq!(health["models"], json!({ "a": format!("blake3:{}", blake3::hash(b"weights")) }));
        assert_eq!(health["negated"], json!(["b"]));
    }
}

#[test]
fn a_bad_request_gets_its_cause_and_the_next_is_answered() {
    let (project, id) = sealed();
    let service = Service::start(&project, &format!("{id} {LOGISTIC}"));
    let good = r#"{"scores": {"a": 1, "b": null}}"#;
    for (body, status, cause) in [
        ("", 400, "EOF"),
        (r#"{"scores": {"a": 1}}"#, 400, "lacks `b`"),
        (r#"{"scores": {"a": 1, "b": "2"}}"#, 400, "scores.b"),
        (r#"{"scores": {"a": 1, "b": 1e999}}"#, 400, "out of range"),
        (r#"{"scores": {"a": 1, "b": 2, "a": 3}}"#, 400, "names `a` twice"),
        (r#"{"score": {"a": 1, "b": 2}}"#, 400, "unknown field `score`"),
        (&format!(r#"[{good}, {{"scores": {{}}}}]"#), 400, "in item 1"),
        (&format!("{good} {good}"), 400, "trailing"),
        (&"[".repeat(100_000), 400, "the body is not"),
        (&" ".repeat(20 << 20), 413, "over 4 MiB"),
    ] {
        let (found, answer) = service.score(body);
        assert!(found == status && text(&answer["error"]["message"]).contains(cause), "{body:.80}: {answer}");
    }
    assert_eq!(service.send("GET /score", &service.host, "").0, 405);
    assert_eq!(service.send("GET /", &service.host, "").0, 404);
    for host in ["example.org", "127.0.0.1.example.org", "example.org@localhost"] {
        assert_eq!(
            [service.send("POST /score", host, good).0, service.send("GET /health", host, "").0],
            [403; 2]
        );
    }
    assert_eq!(service.score(good).1["missing"], json!(["b"]));
    assert_eq!(service.score("[]"), (200, json!([])));
}

#[test]
fn only_constants_that_the_seal_rests_on_are_served() {
    let (project, id) = sealed();
    project.pipe(&format!("get {id} {LOGISTIC} data/unread.json")).ok();
    let id = text(&project.seal("")["id"]).to_owned();
    for (reference, cause) in [
        ("unjudged.constants", "no such task"),
        ("fit.constants", "several cells"),
        ("join.report", "not as `fuse.fit` writes them"),
        ("data", "is a folder"),
        ("data/unread.json", "unread.json"),
    ] {
        project.pipe(&format!("serve {id} {reference}")).exits(2).says(cause);
    }
    project.pipe(&format!("export {id} --thin -o thin.tar")).ok();
    project.pipe(&format!("serve thin.tar {LOGISTIC}")).exits(2).says("thin");
}

#[test]
fn a_seal_that_fails_or_is_damaged_is_not_served() {
    let (project, id) = sealed();
    let failed = project.pipe("run p.toml --set least=2 --json").exits(3).json();
    let serve =
        project.pipe(&format!("serve {} {LOGISTIC} --json", text(&failed["seals"][0]["id"]))).exits(3);
    assert!(text(&serve.json()["error"]["message"]).contains("does not pass"));

    project.pipe(&format!("get {id} {LOGISTIC} c.json")).ok();
    for bytes in [project.read("c.json"), project.read("data/a.csv")] {
        corrupt(&project.object(&bytes));
        project.pipe(&format!("serve {id} {LOGISTIC}")).exits(5);
        corrupt(&project.object(&bytes));
    }
}

#[test]
fn a_retraction_stops_the_service_and_holds_for_a_bundle_that_is_older() {
    let (project, id) = sealed();
    crate::damage::write_key(&project);
    project.pipe(&format!("export {id} -o old.tar")).ok();
    project.pipe(&format!("serve old.tar {LOGISTIC} --signers signers")).exits(4).says("has signed");
    let services = [&*id, "old.tar"].map(|seal| Service::start(&project, &format!("{seal} {LOGISTIC}")));
    project.pipe(&format!("retract {id} --reason 'labels leaked'")).ok();
    for (service, seal) in services.into_iter().zip([&*id, "old.tar"]) {
        service.server.wait().exits(3).says("stopped serving: this seal was retracted: labels leaked");
        project.pipe(&format!("serve {seal} {LOGISTIC}")).exits(3).says("labels leaked");
    }
}

#[test]
fn a_seal_with_a_shortcut_is_served_only_on_request() {
    let (project, _) = sealed();
    let stage = "[stage.note]\nrun = 'echo 1 > n.json'\nfiles = ['n.txt']\noutputs.n = 'n.json'\n";
    project.write("n.txt", "").write("p.toml", &format!("{FUSED}inputs.n = 'note.n'\n{stage}")).ran("");
    project.write("n.txt", "changed").pipe("accept p.toml note --reason harmless").ok();
    let arguments = format!("{} {LOGISTIC}", text(&project.seal("")["id"]));
    project.pipe(&format!("serve {arguments}")).exits(6).says("--allow-accepted");
    assert_eq!(Service::start(&project, &format!("{arguments} --allow-accepted")).score("[]").0, 200);
}

#[test]
#[ignore = "needs the ASVspoof scores under PIPE_TEST_DATA"]
fn it_gives_the_bits_of_fuse_apply_on_every_real_row() {
    let scores = std::env::var("PIPE_TEST_DATA").expect("PIPE_TEST_DATA") + "/data/scores";
    let project = Project::copied("pipelines");
    let suppressed = "{ name = 's', weights = { rawgat_mul = 0.6, ocsoftmax = 0.2, amsoftmax = 0.2 }, \
                      suppress = { detector = 'rawgat_add', below = -3.0, base_above = 0.5, factor = 0.99 } }";
    for candidate in ["{ name = 'l', method = 'logistic' }", suppressed] {
        let arguments =
            format!("--profile asvspoof --source scores='{scores}' --set \"candidates=[{candidate}]\"");
        let run = project.pipe(&format!("run fusion.toml {arguments} --json")).ok().json();
        assert_ne!(project.json("outputs/fusion/sweep/report.json")["winner"], "rawgat_mul");
        let service = Service::start(&project, &format!("{} sweep.constants", text(&run["seals"][0]["id"])));
        assert_eq!(service.assert_gives(&project.read("outputs/fusion/apply/table.csv")), 71_237);
    }
}
