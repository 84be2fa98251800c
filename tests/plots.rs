//! `pipe plot`: what is drawn, and what the picture says of the rest.

use crate::curves::logged;
use crate::project::*;
use crate::results::trials;

struct Drawn {
    /// Each series, as `NAME: POINTS`, in the order of names.
    series: Vec<String>,
    svg: String,
}

#[track_caller]
fn plot(project: &Project, arguments: &str) -> Drawn {
    let done = project.sh(&format!("rm -f p.svg; pipe plot {arguments} -o p.svg --json")).ok().json();
    let series = done["series"].as_array().unwrap().iter();
    let mut series: Vec<_> = series.map(|one| format!("{}: {}", text(&one["name"]), one["points"])).collect();
    series.sort();
    Drawn { series, svg: project.read("p.svg") }
}

impl Drawn {
    #[track_caller]
    fn says(self, part: &str) -> Self {
        assert!(self.svg.contains(part), "no {part:?} in {:.1500}", self.svg);
        self
    }
}

#[test]
fn curves_are_overlaid_and_named_by_what_differs() {
    let project = trials();
    let each = plot(&project, "train --y curve.loss --where 'params.size == 10'").says("Only results where");
    assert_eq!(each.series, ["rate=5 seed=1: 3", "rate=5 seed=3: 3", "rate=7 seed=1: 3", "rate=7 seed=3: 3"]);
    let pooled = plot(&project, "train --y curve.loss --x curve.step --over seed --log-y").says("log scale");
    assert_eq!(pooled.says("band").series[0], "rate=5 size=10 (n=2): 3");

    project.pipe("run p.toml --set rate=0 --keep-going").exits(1);
    plot(&project, "train --y curve.loss").says("Not drawn: 2 runs without this curve");
    plot(&project, "train --y curve.loss --sort metrics.acc --limit 2")
        .says("The first 2 of 8, by metrics.acc");
    project.pipe("plot train --y curve.loss -o p.PNG").ok();
    assert!(std::fs::read(project.root.join("p.PNG")).unwrap().starts_with(b"\x89PNG"));
}

#[test]
fn a_number_gives_one_point_a_result() {
    let project = trials();
    let each = plot(&project, "train --y metrics.acc --x params.rate --where 'params.size == 10'");
    assert_eq!(each.series, ["seed=1: 2", "seed=3: 2"]);
    let pooled = plot(&project, "train --y 'min(curve.loss)' --over seed --where 'params.size == 10'");
    assert_eq!(pooled.says("params.rate").says("the mean of 2 results").series, [": 2"]);
    assert_eq!(plot(&project, "train --y metrics.acc").says("against params.rate").series.len(), 4);
    assert_eq!(plot(&project, "train --y metrics.acc --sort metrics.acc").series, [": 6"]);
    project.pipe("run p.toml --set rate=0 --keep-going").exits(1);
    plot(&project, "train --y metrics.acc --x task").says("Not drawn: 2 results without a number");
}

#[test]
fn a_list_in_json_is_a_line() {
    let project = logged("m.json", r#"{"loss": [3, 2, null], "at": [10, 20, 30], "short": [1]}"#);
    assert_eq!(plot(&project, "s --y log.loss --x log.at").says("first at log.at 30").series, ["s: 3"]);
    project.pipe("plot s --y log.loss --x log.short -o q.svg").exits(2).says("of one length");
}

#[test]
fn a_split_is_a_line_of_its_own_and_a_value_stays_with_its_step() {
    for name in ["split", "Which"] {
        let rows = (1..=4).map(|step| format!("170{step},{step},train,{step},\n170{step}.5,{step},val,9,\n"));
        let log = format!("time,step,{name},loss,acc\n{}1709,77,val,9,NaN\n", rows.collect::<String>());
        let project = logged("l.csv", log);
        let drawn = plot(&project, "s --y log.loss").says("against step");
        assert_eq!(drawn.series, [format!("s {name}=train: 4"), format!("s {name}=val: 5")]);
        plot(&project, "s --y log.acc --x log.step").says("first at step 77");
    }
}

#[test]
fn a_log_that_went_wrong_says_so_in_the_picture() {
    let line = |(step, loss): (u32, &str)| format!("{{\"step\": {step}, \"loss\": {loss}}}\n");
    let resumed = [(1, "4"), (2, "3"), (3, "\"oops\""), (3, "2"), (2, "3"), (3, "NaN")].map(line).concat();
    plot(&logged("l.jsonl", resumed + "{\"step\": 4, \"lo"), "s --y log.loss")
        .says("NaN or infinity: 1 value, first at step 3")
        .says("goes back 1 time")
        .says("1 value of loss not drawn: text")
        .says("1 line of a log cannot be read");
    let nulls: String = (1..9).map(|step| line((step, if step < 3 { "1" } else { "null" }))).collect();
    plot(&logged("l.jsonl", nulls), "s --y log.loss").says("no value after step 2");

    plot(&logged("l.csv", "step,loss\n1,2e-5\n2,1"), "s --y log.loss").says("may be cut short");

    let markup = logged("l.csv", "step,split,<script>\n1,<img src=x>,2\n");
    let svg = plot(&markup, "s --y 'log[\"<script>\"]'").says("&lt;img src=x&gt;").svg;
    assert!(!svg.contains("<script") && !svg.contains("<img"));
}

#[test]
fn a_plot_that_cannot_be_drawn_says_why_and_writes_nothing() {
    let project = trials();
    let refused =
        |arguments: &str, code| project.pipe(&format!("plot train {arguments} -o p.svg")).exits(code);
    refused("--y curve.los", 2).says("did you mean `loss`?");
    refused("--y curve.loss --x curve.stp", 2).says("did you mean `step`?");
    refused("--y metric.acc", 2).says("did you mean `metrics`?");
    refused("--y curve.loss --x params.rate", 2).says("max(curve.loss)");
    refused("--y task", 2).says("without a number");
    refused("--y 'max(' ", 2).says("--y");
    refused("--y metrics.acc --x task --log-x", 2).says("needs numbers");
    refused("--y metrics.acc --where false", 1).says("no results");
    assert!(!project.has("p.svg"));
    project.pipe("plot train --y metrics.acc -o p.pdf").exits(2).says(".svg or .png");
    project.write("p.svg", "mine");
    refused("--y metrics.acc", 4);
    assert_eq!(project.read("p.svg"), "mine");
}
