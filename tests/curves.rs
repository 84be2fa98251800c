//! Reading the logs that tasks write, however they were written.

use crate::project::*;
use crate::results::rows;
use serde_json::{Value, json};

/// A project whose stage `s` has given these bytes as its output `log`.
pub fn logged(name: &str, bytes: impl AsRef<[u8]>) -> Project {
    let project = Project::new(&format!(
        "stage.s = {{ run = 'cp in {name}', files = ['in'], outputs.log = '{name}' }}"
    ));
    std::fs::write(project.root.join("in"), bytes).unwrap();
    project.ran("");
    project
}

fn column(project: &Project, expression: &str) -> Value {
    rows(project, &format!("--column '{expression}'"))[0]["columns"][expression].clone()
}

#[test]
fn a_log_gives_the_same_curve_however_it_was_saved() {
    let utf16: Vec<u8> =
        "\u{feff}step\tloss\r\n1\t0.5\r\n2\t0.25\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let logs: [(&str, &[u8]); 10] = [
        ("l.csv", b"step,loss\n1,0.5\n2,0.25"),
        ("l.CSV", b"\xef\xbb\xbfstep, loss\r\n\r\n1, 0.5\r\n,\r\n\"2\",2.5e-1\r\n"),
        ("l.csv", b"step;loss\n1;0,5\n2;0,25\n"),
        ("l.csv", b"Monday's run\nstep,loss\n1,0.5\n2,0.25\n"),
        ("l.csv", b"Monday's run,\n,\nstep,loss\n1,0.5\nstep,loss\n2,0.25\n"),
        ("l.tsv", b"step\tloss\n1\t0.5\n2\t0.25\n"),
        ("l.tsv", &utf16),
        ("l.jsonl", b"\xef\xbb\xbf{\"step\": 1, \"loss\": 0.5}\r\n\r\n{\"loss\": 0.25, \"step\": 2}"),
        ("l.json", b"{\"step\": 1, \"loss\": 0.5}\n{\"step\": 2, \"loss\": 0.25}\n"),
        ("l.log", b"{\"step\": 1, \"loss\": 0.5}\n{\"step\": 2, \"loss\": 0.25}\n"),
    ];
    for (name, bytes) in logs {
        let project = logged(name, bytes);
        assert_eq!(column(&project, "log"), json!({"step": [1, 2], "loss": [0.5, 0.25]}), "{name}");
        let curve = project.pipe("curve s log").ok();
        assert_eq!((&*curve.out, &*curve.err), ("step,loss\n1,0.5\n2,0.25\n", ""), "{name}");
    }
}

#[test]
fn bad_lines_are_counted_and_bad_values_are_errors() {
    let lines = b"{\"step\": 1, \"loss\": 2, \"acc\": 1, \"val\": {\"f1\": 0.5}}\n\xff\xfe\x00\n\
                  {\"step\": 2, \"loss\": NaN, \"acc\": \"n/a\"}\n{\"step\": 3, \"loss\": 0.";
    let project = logged("l.jsonl", lines);
    assert_eq!(column(&project, "log.loss"), json!([2.0, "NaN"]));
    assert_eq!(column(&project, "log.val.f1"), json!([0.5]));
    project
        .pipe("results --column 'min(log.loss)'")
        .ok()
        .says("holds NaN")
        .says("lines that cannot be read: 2");
    project.pipe("results --where 'max(log.acc) > 0'").ok().says("1 row left out").says("found text");
    let curve = project.pipe("curve s log --json").ok().says("2 lines cannot be read").json();
    assert_eq!(curve["rows"], json!([[1, 2.0, 1.0, 0.5], [2, "NaN", "n/a", null]]));
    logged("l.csv", "step,loss\n1,0.5\n2,0.4\n3").pipe("curve s log").ok().says("1 line cannot be read");
}

#[test]
fn a_file_that_cannot_be_read_is_named_and_stops_nothing() {
    for name in ["m.json", "l.jsonl", "l.csv"] {
        let project = logged(name, b"\x89PNG\0\0\xff\n\x01\x02\n");
        let done = project.pipe("results --json").ok();
        assert!(done.err.starts_with(&format!("{name} of s (")), "{}", done.err);
        assert_eq!(done.json()["rows"][0]["values"], json!({}));
        project.pipe("curve s log").exits(1).says("gives no curves");
    }
}

#[test]
fn ten_thousand_columns_are_read() {
    let line = |cell: &dyn Fn(u32) -> String| (0..10_000).map(cell).collect::<Vec<_>>().join(",") + "\n";
    let project = logged("l.csv", line(&|n| format!("c{n}")) + &line(&|n| n.to_string()).repeat(3));
    assert_eq!(column(&project, "sum(log.c9999)"), 3 * 9999);
    assert_eq!(project.pipe("results").ok().err, "");

    let values: Value = (0..10_000).map(|n| (format!("c{n}"), json!(n))).collect();
    let csv = logged("m.json", values.to_string()).pipe("results --format csv").ok().says(",9998,9999\n").out;
    assert!(csv.lines().all(|line| line.split(',').count() == 10_006));
}

#[test]
#[ignore = "needs tensorboardX, in the Python that PIPE_TEST_PYTHON names"]
fn event_files_of_tensorboardx_give_curves() {
    let project =
        Project::new("stage.s = { run = 'cp -r written logs', files = ['written/**'], outputs.tb = 'logs' }");
    let script = "
import numpy
from tensorboardX import SummaryWriter
with SummaryWriter('written') as writer:
    writer.add_text('note', 'no scalar')
    writer.add_histogram('weights', numpy.arange(9), 0)
    for step, loss in enumerate([2.5, 0.1, float('nan')]):
        writer.add_scalar('train/loss', loss, step * 1000)
        writer.add_scalar('lr', 1e-5, step * 1000)
with SummaryWriter('written/val') as writer:
    writer.add_scalar('acc', 0.75, 2000)
";
    project.write("write.py", script).sh(&format!("'{}' write.py", python())).ok();
    project.ran("");
    assert_eq!(column(&project, r#"tb["train/loss"]"#), json!([2.5, 0.1, "NaN"]));
    assert_eq!(column(&project, r#"[tb.lr[0], tb["val/acc"][0], max(tb.step)]"#), json!([1e-5, 0.75, 2000]));

    // A writer that was killed leaves half a record.
    project.sh("truncate -s -3 written/events*").ok();
    project.ran("");
    project
        .pipe("results --column 'len(tb.lr)' --limit 1 --format csv")
        .ok()
        .says(",2\n")
        .says("cannot be read: 1");
}

#[test]
fn a_number_whose_mark_may_set_off_thousands_is_not_guessed() {
    for text in
        ["step;loss\n1.000;0,125\n", "step\tloss\n1.000\t0,5\n", "step;loss\n1,000;0.5\n", "a;b\n1.000;2\n"]
    {
        let project = logged("l.csv", text);
        project.pipe("curve s log").exits(1).says("is ambiguous");
        project.pipe("results --column log").ok().says("is ambiguous");
    }
    for text in ["step;loss\n1;2,125\n2;0,5\n", "step;loss\n1;2.125\n2;0.5\n", "step,loss\n1,2.125\n2,0.5\n"]
    {
        assert_eq!(column(&logged("l.csv", text), "log.loss"), json!([2.125, 0.5]), "{text}");
    }
}
