//! `pipe report`.

use crate::project::*;
use base64::Engine;

const HOSTILE: &str = "</code></text><script>alert(1)</script><img src=x.png>";
/// A PNG of one pixel.
const PIXEL: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/// A page as its reader sees it: without tags, and with single spaces.
struct Page {
    html: String,
    text: String,
}

impl Page {
    /// `seal` is an id or a bundle, or empty.
    fn of(project: &Project, seal: &str) -> Self {
        project.sh(&format!("rm -f r.html; pipe report {seal} -o r.html")).ok();
        let html = project.read("r.html");
        let body = html.split_once("<body>").unwrap().1.replace("<wbr>", "");
        let pieces: Vec<&str> =
            body.split('<').map(|piece| piece.split_once('>').map_or(piece, |it| it.1)).collect();
        let mut text = pieces.join(" ").split_whitespace().collect::<Vec<_>>().join(" ");
        for (entity, letter) in
            [("lt", "<"), ("gt", ">"), ("quot", "\""), ("#x27", "'"), ("#x2f", "/"), ("amp", "&")]
        {
            text = text.replace(&format!("&{entity};"), letter);
        }
        Self { html, text }
    }

    #[track_caller]
    fn says(&self, parts: &[&str]) -> &Self {
        let mut rest = &self.text[..];
        for part in parts {
            rest = rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in\n{rest:.6000}")).1;
        }
        self
    }

    fn charts(&self) -> usize {
        self.html.matches("class=\"chart\"").count()
    }
}

/// Runs a stage that copies `made`, with `@` in its files as the seed, under a seal with these gates on its m.json.
fn copying(matrix: &str, gates: &str) -> Project {
    let project = Project::new(&format!(
        r#"about = "Does it learn?"
        [stage.fit]
        about = "Fits the model"
        matrix = {{ {matrix} }}
        files = ["made"]
        run = "mkdir -p out; cp -r made/. out; find out -name '*.json*' -o -name '*.csv' | xargs sed -i s/@/{{{{ matrix.seed }}}}/g"
        outputs.out = "out"
        [stage.d]
        uses = "seal"
        inputs.runs = "fit.out/m.json"
        {gates}"#
    ));
    project.write("made/m.json", r#"{"accuracy": 0.9@}"#);
    project
}

const PASSES: &str = "gates.g.check = 'min(runs.accuracy) > 0.5'";

/// A failed seal over 20 cells, with markup wherever text can go.
fn hostile() -> Project {
    let gates = format!(
        r#"notes = ["{HOSTILE}"]
        gates.g = {{ check = "min(runs.deep.accuracy) > 0.95 or runs[0].name != '{HOSTILE}'", about = "{HOSTILE}" }}"#
    );
    let project = copying("size = [1, 10, 100, 1000], seed = [1, 2, 3, 4, 5]", &gates);
    let wide: String = (0..30).map(|index| format!(r#", "a_rather_long_name_{index}": @.{index}"#)).collect();
    project.write(
        "made/m.json",
        &format!(r#"{{"name": "{HOSTILE}", "{HOSTILE}": 0.@, "deep": {{"accuracy": 0.9@}}{wide}}}"#),
    );
    project.write("made/log.csv", &format!("epoch,split,{HOSTILE}\n1,{HOSTILE},0.5\n2,{HOSTILE},0.2@\n"));
    let svg = "<svg xmlns='http://www.w3.org/2000/svg' width='9' height='9'><script>alert(2)</script></svg>";
    project.write("made/plot.svg", svg);
    write_picture(&project, "sample.png");
    project.pipe("run p.toml").exits(3);
    project
}

fn write_picture(project: &Project, name: &str) {
    let bytes = base64::engine::general_purpose::STANDARD.decode(PIXEL).unwrap();
    std::fs::write(project.root.join("made").join(name), bytes).unwrap();
}

#[test]
fn any_pipelines_values_curves_and_pictures_appear_and_text_stays_text() {
    let project = hostile();
    let page = Page::of(&project, "");
    page.says(&["Does it learn?", "Required gates", HOSTILE, "Notes", HOSTILE, "Curves", HOSTILE, "Sweeps"]);
    page.says(&[
        "Pictures",
        "plot.svg",
        "Values",
        "a_rather_long_name_0",
        "2.1",
        "8 more values not shown",
        "Fits the model",
        "Provenance",
    ]);
    assert!(!page.html.contains("<script") && !page.html.contains("<img src"));
    assert!(page.html.contains("data:image/svg+xml") && page.html.contains("data:image/png"));
    project.pipe("report -o r.html").exits(4);
}

#[test]
fn a_failed_gate_shows_its_sides_its_margin_and_the_cell_to_blame() {
    let seeds: Vec<String> = (1..=20).map(|seed| seed.to_string()).collect();
    let project = copying(
        &format!("seed = [{}]", seeds.join(", ")),
        r#"gates.all = { check = "len(runs) == 20 and min(runs.accuracy) >= 0.9" }
        gates.close = { check = "runs[-1].near >= 0.9", required = false }
        gates.guarded = { check = "not defined(runs[1].absent) or runs[1].absent > 0" }"#,
    );
    project.write("made/m.json", r#"{"accuracy": 0.9@, "near": 0.89999999}"#);
    project.edit("p.toml", "/g\"", "/g; sed -i s/0.917/0.62/ out/m.json\"").pipe("run p.toml").exits(3);
    let page = Page::of(&project, "");
    page.says(&[
        "Why it does not pass The required gate all fails: min(runs.accuracy) >= 0.9 is false",
        "at seed=17",
        "✓ len(runs) == 20",
        "✗ min(runs.accuracy) >= 0.9 0.62 >= 0.9 misses by 0.28 runs.accuracy = seed=17: 0.62",
        "and 15 more, from 0.913 to 0.99",
        "defined(runs[seed=2].absent)",
        "A finding is a gate that is not required",
        "runs[seed=20].near >= 0.9 0.89999999 >= 0.9 misses by 1e-8",
    ]);
    assert_eq!(page.html.matches("item blamed").count(), 1);
    assert_eq!(page.html.matches("test blamed").count(), 2);
}

#[test]
fn an_error_names_the_cell_that_is_nan_or_lacks_the_field() {
    let gates = format!(
        "{PASSES}\ngates.loss = {{ check = 'mean(runs.loss) < 1', required = false }}\ngates.f1.check = 'max(runs.f1) > 0'"
    );
    let project = copying("seed = [1, 2, 3]", &gates);
    project.write("made/m.json", r#"{"accuracy": 0.9, "loss": 0.@, "f1": 0.0@}"#);
    project.edit("p.toml", "/g\"", "/g; sed -i -e s/0[.]2/NaN/ -e '/0.03/s/f1/f2/' out/m.json\"");
    project.pipe("run p.toml").exits(3);
    Page::of(&project, "").says(&[
        "The finding loss cannot be evaluated, and an error in any gate fails a seal",
        "at seed=2",
        "The required gate f1 cannot be evaluated",
        "at seed=3",
        "runs.f1 = seed=3: not there",
        "runs.loss = seed=2: NaN",
    ]);
}

#[test]
fn an_interval_shows_its_pairs_and_an_inconclusive_gate_its_precondition() {
    let gates = "gates.beats.check = 'ci(runs.accuracy - runs.base).low > 0'
        gates.later = { check = 'mean(runs.accuracy) > 0.5', when = 'len(runs) >= 5' }";
    let project = copying("seed = [1, 2, 3]", gates);
    project.write("made/m.json", r#"{"accuracy": 0.@5, "base": 0.25}"#).pipe("run p.toml").exits(3);
    Page::of(&project, "").says(&[
        "later is inconclusive, since its precondition does not hold: len(runs) >= 5 is false",
        "-0.248414 > 0 misses by 0.248414",
        "runs.accuracy - runs.base = seed=1: -0.1 seed=2: 0.0 seed=3: 0.1",
        "Precondition ✗ len(runs) >= 5 3 >= 5 misses by 2",
    ]);
}

#[test]
fn a_matrix_is_one_chart_for_each_curve_and_one_row_for_each_cell() {
    let project = copying("lr = [0.001, 0.01, 0.1, 1.0], seed = [1, 2, 3, 4, 5]", PASSES);
    let line = |step: u32, split: &str, loss: &str| {
        format!(
            r#"{{"time": "12:00:0{step}", "step": {step}, "split": "{split}", "loss": {loss}, "acc": 0.@}}"#
        )
    };
    let lines = (0..9).flat_map(|step| {
        [line(step, "train", if step < 7 { "1.@" } else { "NaN" }), line(step, "val", "2.@")]
    });
    project.write("made/log.jsonl", &(lines.collect::<Vec<_>>().join("\n") + "\n{\"step\": 9, \"lo"));
    project.pipe("run p.toml").ok();
    let page = Page::of(&project, "");
    // Two curves, and accuracy against `lr`.
    assert_eq!(page.charts(), 3);
    page.says(&["Curves", "loss", "NaN", "first at step 7", "train", "val", "Sweeps", "lr (log scale)"]);
    assert!(
        page.text.contains("1 line of a log cannot be read")
            && !page.text.contains("12:00")
            && !page.text.contains("goes back")
    );
    assert_eq!(page.html.matches("class=\"band\"").count(), 2 * 4 * 2);
    page.says(&["lr seed accuracy 0.001 1 0.91 0.001 2 0.92", "1.0 5 0.95"]);
}

#[test]
fn scalars_come_before_long_tables_and_all_that_is_left_out_is_counted() {
    let project = copying("seed = [1]", PASSES);
    let many = |each: &dyn Fn(u32) -> String| (0..10_000).map(each).collect::<Vec<_>>().join(",");
    let classes = many(&|index| format!(r#""c{index}": 0.5"#));
    project.write(
        "made/m.json",
        &format!(r#"{{"classes": {{{classes}}}, "accuracy": 0.75, "rows": [[1, 2]]}}"#),
    );
    let (names, row) = (many(&|index| format!("c{index}")), many(&|index| format!("{index}")));
    project
        .write("made/wide.csv", &format!("step,{names}\n0,{row}\n1,{row}\n"))
        .write("made/cut.json", "{\"a\": ");
    project.write("made/samples.csv", "id,score\n1,0.5\n2,0.1\n");
    std::fs::write(project.root.join("made/log.jsonl"), [0xff, 0, 0xfe, b'\n', 7]).unwrap();
    for (place, (scene, start)) in
        ["office_1", "office_2", "yard"].iter().flat_map(|it| [(it, 0), (it, 8), (it, 16)]).enumerate()
    {
        write_picture(&project, &format!("{place:03}_{scene}_{start}.png"));
    }
    project.pipe("run p.toml").ok();
    Page::of(&project, "")
        .says(&[
            "9988 charts of fit: out/wide.csv not drawn",
            "can be read",
            "log.jsonl",
            "not a log",
            "samples.csv",
        ])
        .says(&["000_office_1_0.png", "003_office_2_0.png", "006_yard_0.png", "4 of 9 pictures are shown"])
        .says(&[
            "Values",
            "accuracy 0.75",
            "classes.c0",
            "9921 more values not shown",
            "Lists not shown: rows (1 item)",
            "not valid JSON",
            "cut.json",
        ]);
}

#[test]
fn it_gives_the_commit_files_and_sources_and_its_replay_commands_work() {
    let project = Project::sealed();
    project.edit("p.toml", "path = \"data.txt\"", "path = \"data.txt\"\nsnapshot = false");
    let commit =
        "git add -A; git -c user.name=a -c user.email=a@example.com commit -qm x; git rev-parse HEAD";
    let first = project.sh(&format!("git init -qb trunk; {commit}")).ok().out;
    project.pipe("run p.toml").ok();
    let second = project.edit("p.toml", "least = 2", "least = 3").sh(commit).ok().out;
    project.edit("p.toml", "least = 3", "least = 1").pipe("run p.toml").ok();
    let digest = |text: &str| blake3::hash(text.as_bytes()).to_hex().to_string();
    let page = Page::of(&project, "");
    page.says(&[
        first.trim(),
        "on trunk for count, measure",
        second.trim(),
        "uncommitted changes for decision",
    ]);
    page.says(&["none declared", "data.txt (read in place) data 6 B", &digest("a\nb\nc\n")]);
    page.says(&["count.sh count 13 B", &digest("wc -l < \"$1\"\n"), "--source 'data=data.txt' --end-to-end"]);
    let replay = |page: &Page| {
        let blocks = page.html.split_once("id=\"replay\"").unwrap().1.split("<pre>").skip(1);
        let script: Vec<&str> = blocks.map(|block| block.split_once("</pre>").unwrap().0).collect();
        project.sh(&script.join("\n").replace("&#x27;", "'").replace("&#x2f;", "/")).ok();
    };
    replay(&page);
    project.sh("pipe export --thin -o thin.tar; rm -rf .pipe outputs .git").ok();
    replay(Page::of(&project, "claim.tar").says(&[
        "3 >= 1 holds by 2",
        "a bundle holds no record of runs",
        "--trust",
    ]));
    replay(Page::of(&project, "thin.tar").says(&["3 >= 1 holds by 2", "lines 3", "--no-replay"]));
}

#[test]
fn seals_of_every_format_have_a_report() {
    let project = Project::copied("tests/fixtures");
    let parts = ["Required gates pass", "Stages", "commit not known", "Files", "pipe verify"];
    Page::of(&project, "bundle.tar").says(&parts);
    for store in ["axes.tar", "format2.tar"] {
        let project = Project::empty();
        project.sh(&format!("tar -xf '{}/tests/fixtures/{store}'", repository().display())).ok();
        Page::of(&project, "").says(&parts);
    }
}

#[test]
fn a_held_out_file_shows_only_what_the_decision_recorded() {
    let project = Project::new(
        r#"[source.data]
        path = "data"
        holdout = ["test/**"]
        [stage.copy]
        run = "cp {{ inputs.held }}/test/labels.json {{ outputs.out }}"
        inputs.held = "data.holdout"
        outputs.out = "out.json"
        [stage.d]
        uses = "seal"
        inputs.held = "copy.out"
        gates.g.check = "held.count == 2 or held.answer == 'no'""#,
    );
    project.write("data/train/a", "a").write("data/test/labels.json", r#"{"count": 2, "answer": "marmot"}"#);
    project.sh("pipe freeze p.toml; pipe run p.toml --open-holdout").ok();
    let page = Page::of(&project, "");
    page.says(&[
        "Disclosures uses of the holdout of data : 1",
        "held.count = 2",
        "(held out)",
        "--with-holdout",
    ]);
    assert!(!page.html.contains("marmot"));

    // A holdout that stays shut is not sent along.
    project.edit("p.toml", "\"data.holdout\"", "\"data\"").edit("p.toml", "test/labels.json", "train/a");
    project.write("data/train/a", r#"{"count": 2}"#).pipe("run p.toml").ok();
    assert!(!Page::of(&project, "").text.contains("--with-holdout"));
}

#[test]
fn a_sweep_shows_its_candidates_in_order_and_its_winner() {
    let project = Project::copied("pipelines");
    project.pipe("run fusion.toml").ok();
    let report = project.sh("cat outputs/fusion/sweep/report.json").ok().json();
    let scores = report["candidates"].as_array().unwrap().iter();
    let score = |it: &&serde_json::Value| it["min_dcf"]["select"]["main"].as_f64().unwrap();
    let worst = scores.clone().max_by(|a, b| score(a).total_cmp(&score(b))).unwrap();
    let best = scores.min_by(|a, b| score(a).total_cmp(&score(b))).unwrap();
    Page::of(&project, "").says(&[
        &format!("sweep: the winner is {}", text(&report["winner"])),
        &format!("outcome 1 {}", text(&best["name"])),
        text(&worst["name"]),
        "Pictures",
    ]);
}

#[test]
fn a_search_shows_its_best_trial_and_never_pools_two_trials() {
    let project = copying("seed = [1, 2]", "gates.g.check = 'len(runs) == 3'");
    let search = "outputs = { m = 'out/m.json', log = 'out/log.csv' }
        search = { sampler = 'grid', maximize = 'm.accuracy', space.depth = [1, 3, 2] }";
    project.edit("p.toml", "outputs.out = \"out\"", search).edit("p.toml", "fit.out/m.json", "fit.trials");
    project.edit("p.toml", "s/@/", "s/@/{{ trial.depth }}").write("made/log.csv", "step,loss\n0,@\n1,0\n");
    project.pipe("run p.toml").ok();
    Page::of(&project, "").says(&[
        "trial=0 depth=1 (n=2)",
        "trial=2 depth=2 (n=2)",
        "the best trial of fit is 1: depth=3",
        "fit: The best so far",
        "trial depth seed accuracy",
        "1 3 2 0.932",
    ]);
}

#[cfg(feature = "scene")]
fn phase0() -> Project {
    let project = crate::phase0::shipped();
    project.pipe("run phase0.toml --profile smoke").ok();
    let page = Page::of(&project, "");
    page.says(&[
        "On 4 generated scenes, the pilot",
        "on generated scenes PSNR depth AbsRel",
        "a plane sweep with no learning",
        "Required gates",
        "replay[index=-2].metrics.depth_absrel",
        "Curves",
        "pilot",
        "Sweeps",
        "sweep: metrics.psnr",
        "sweep: metrics.ssim_scored",
        "det.svg",
        "4 of 16 pictures are shown",
    ]);
    let labels = "colour: truth colour: prediction depth: truth depth: prediction";
    let selection = project.sh("cat outputs/phase0/select_val/selection.json").ok().json();
    for scene in selection["selected"].as_array().unwrap() {
        page.says(&["evaluate_pilot: images", labels, text(scene), "Values"]);
    }
    project
}

#[test]
#[ignore = "needs Chromium, and Python with playwright and pdfplumber"]
fn a_browser_shows_it_on_a_phone_and_prints_it_whole() {
    let check = format!("'{}' '{}/tests/report_in_browser.py' r.html", python(), repository().display());
    hostile().sh(&format!("pipe report -o r.html; {check}")).ok();
    #[cfg(feature = "scene")]
    phase0().sh(&check).ok();
}
