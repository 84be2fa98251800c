//! What `score.table` makes of labels, commas, ids and columns that can be read more than one way.

use super::*;
use serde_json::json;

/// The table of one detector `a`, or the error.
fn table(with: Value, file: &str) -> String {
    let bench = Bench::new();
    match bench.run("score.table", with, &[("a", &bench.file("a.csv", file))]) {
        Ok(out) => text(out.join("table.csv")),
        Err(error) => format!("{error:#}"),
    }
}

#[test]
fn na_is_missing_as_a_score_and_as_a_label() {
    let expected = "id,label,a\nx,1,\ny,,2.0\nz,0,3.0\n";
    assert_eq!(table(json!({}), "id,label,score\nx,1,NA\ny,NA,2\nz,0,3\n"), expected);
    let quoted =
        "\"\",\"id\",\"label\",\"score\"\n\"1\",\"x\",\"yes\",#N/A\n\"2\",\"y\",NA,2\n\"3\",\"z\",\"no\",3\n";
    assert_eq!(table(json!({ "positive": "yes" }), quoted), expected);
    assert_eq!(table(json!({ "positive": "yes", "negative": "no" }), quoted), expected);
    assert_says(&table(json!({ "positive": "yes", "negative": ["no", "NA"] }), quoted), "y,0,2.0");
}

#[test]
fn several_negative_labels_draw_a_warning_and_one_that_is_not_listed_an_error() {
    let (bench, rows) = (Bench::new(), "id,label,score\nw,real,4\nx,fake,1\ny,FAKE,2\nz,rael,3\n");
    let warnings = |with, rows: &str| {
        let out = bench.run("score.table", with, &[("a", &bench.file("a.csv", rows))]).unwrap();
        json(out.join("report.json"))["warnings"].to_string()
    };
    assert_says(&warnings(json!({ "positive": "real" }), rows), "`fake`, `rael` all count as negative");
    assert_eq!(warnings(json!({ "positive": "real" }), &rows.replace("rael", "real")), "[]");
    assert_eq!(warnings(json!({ "positive": "real", "negative": ["fake", "rael"] }), rows), "[]");
    assert_says(&table(json!({ "positive": "real", "negative": "fake" }), rows), "a.csv:5: the label `rael`");
    assert_says(&table(json!({ "positive": "real", "negative": "Real" }), rows), "is the positive label");
    assert_eq!(
        table(json!({ "negative": "-1" }), "id,label,a\nx,1,1\ny,-1,0\n"),
        "id,label,a\nx,1,1.0\ny,0,0.0\n"
    );
}

#[test]
fn a_comma_that_could_part_thousands_is_never_guessed() {
    let rows = "id,score\nx,987\ny,\"1,234\"\n";
    assert_says(&table(json!({}), rows), "a.csv:3: the score `1,234` could be 1234 or 1.234");
    assert_says(&table(json!({}), "id;score\nx;987\ny;-12,500\n"), "could be -12500 or -12.500");
    assert_says(&table(json!({ "comma": "decimal" }), rows), "y,1.234");
    assert_says(&table(json!({}), &format!("{rows}z,\"0,125\"\n")), "y,1.234\nz,0.125");
    let thousands = |more: &str| table(json!({ "comma": "thousands" }), &format!("{rows}{more}"));
    assert_says(&thousands("z,\"1,234,567.5\"\nw,0.5\n"), "y,1234.0\nz,1234567.5\nw,0.5");
    assert_says(&thousands("z,\"0,5\"\n"), "a.csv:4: the score of `a` is `0,5`");
}

#[test]
fn version_1_reads_as_it_did() {
    let bench = Bench::new();
    let file = bench.file("a.csv", "id,label,score\nx,yes,\"1,234\"\ny,NA,987\nz,no,1\n");
    let entries = crate::builtins();
    let entry = entries.iter().find(|entry| entry.name == "score.table" && entry.version == 1).unwrap();
    let task = entry.run_in(bench.folder.path(), json!({ "positive": "yes" }), &[("a", &file, "")]).unwrap();
    assert_eq!(text(&task.outputs["table"]), "id,label,a\nx,1,1.234\ny,0,987.0\nz,0,1.0\n");
    assert!(!text(&task.outputs["report"]).contains("negative;"));
}

#[test]
fn only_a_lone_file_needs_no_id() {
    let expected = "id,label,a\n1,1,0.9\n2,0,0.4\n";
    assert_eq!(table(json!({}), "label,score\n1,0.9\n0,0.4\n"), expected);
    assert_eq!(table(json!({}), "\u{feff}Our score\r\nLabel;Score\r\n1;0,9\r\n\r\n0;0,4\r\n"), expected);
    assert_eq!(table(json!({ "columns": ["label", "score"] }), "1 0.9\n0 0.4\n"), expected);
    assert_says(&table(json!({}), "label,score\n1,high\n"), "a.csv:2: the score of `a` is `high`");
    assert_says(&table(json!({ "id": "name" }), "label,score\n1,0.9\n"), "no header with `name`");

    let bench = Bench::new();
    let scores = bench.file("a.csv", "label,score\n1,0.9\n0,0.4\n");
    for other in ["b", "labels"] {
        let error = bench.error("score.table", json!({}), &[("a", &scores), (other, &scores)]);
        assert_says(&error, "no header with `id`");
    }
    let folder = TempDir::new().unwrap();
    ["a.txt", "b.txt"].iter().for_each(|name| fs::write(folder.path().join(name), "1 0.9\n").unwrap());
    let with = json!({ "columns": ["label", "score"] });
    assert_says(&bench.error("score.table", with, &[("scores", folder.path())]), "have no `id`");
}

#[test]
fn each_file_may_have_its_own_columns() {
    let bench = Bench::new();
    let (a, b) = (bench.file("a.txt", "U1 2.5\nU2 -1\n"), bench.file("b.txt", "3 U2\n4 U1\n"));
    let protocol = bench.file("p.txt", "S1 U1 - - bonafide\nS1 U2 - X1 spoof\n");
    let (inputs, five) =
        ([("a", &*a), ("b", &b), ("labels", &protocol)], ["speaker", "id", "-", "group", "label"]);
    let (usual, turned) = (["id", "score"], ["score", "id"]);
    for mut with in [
        json!({ "columns": { "a": usual, "b": turned, "labels": five } }),
        json!({ "columns": { "*": usual, "B": turned }, "label_columns": five }),
    ] {
        with["positive"] = json!("bonafide");
        let out = bench.run("score.table", with, &inputs).unwrap();
        assert_eq!(text(out.join("table.csv")), "id,label,group,a,b\nU1,1,-,2.5,4.0\nU2,0,X1,-1.0,3.0\n");
    }
    assert_says(
        &bench.error("score.table", json!({ "columns": { "c": usual } }), &inputs),
        "`columns` names `c`",
    );
    let shared = bench.error("score.table", json!({ "columns": usual }), &[inputs[0], inputs[2]]);
    assert_says(&shared, "`label_columns`");
}

#[test]
fn paths_join_to_names_in_tables_and_templates() {
    let bench = Bench::new();
    let a = bench.file("a.csv", "id,score\n/data/x.b.wav,1\nC:\\data\\take.2.flac,0\n");
    let labels = bench.file("l.csv", "id,label\ntake.2,0\nx.b.mp3,1\n");
    let out = bench.run("score.table", json!({ "id_as": "stem" }), &[("a", &a), ("labels", &labels)]);
    let joined = out.unwrap().join("table.csv");
    assert_eq!(text(&joined), "id,label,a\nx.b,1,1.0\ntake.2,0,0.0\n");
    assert_says(&table(json!({ "id_as": "basename" }), "id,a\nin/x.wav,1\n"), "x.wav,1.0");
    assert_says(&table(json!({ "id_as": "basename" }), "id,a\nreal/x,1\nfake/x,0\n"), "once `id_as`");

    let constants = bench.run("fuse.fit", json!({}), &[("table", &joined)]).unwrap().join("constants.json");
    let submit = |table: &Path, template: &str| {
        let inputs =
            [("table", table), ("constants", &constants), ("template", &bench.file("s.csv", template))];
        let out = bench.run("fuse.apply", json!({ "id_as": "stem" }), &inputs);
        out.map_or_else(|error| format!("{error:#}"), |out| text(out.join("submission.tsv")))
    };
    let paths = bench.file("paths.csv", "id,a\nd/x.b.wav,1\nd/take.2.wav,0\n");
    let template = "file,score\ne/take.2.wav,0\ne/x.b.wav,0\n";
    assert_says(&submit(&joined, template), "file\tscore\ne/take.2.wav\t0.4");
    assert_eq!(submit(&paths, template), submit(&joined, template));
    assert_says(&submit(&joined, "score,file\n0,x.b.wav\n"), "\tx.b.wav\n");
    assert_says(&submit(&joined, "file,score\ne/x.b.wav,0\nf/x.b.wav,0\n"), "is also on line 2");
    let twins = bench.file("twins.csv", "id,a\nd/x.b.wav,1\ne/x.b.wav,0\n");
    assert_says(&submit(&twins, template), "makes one id of");
}

#[test]
fn a_name_with_a_dot_is_the_stem_of_its_path() {
    for id in ["x/spk1.utt1.wav", "x/spk1.utt1.feats", "spk1.utt1.WAV", "spk1.utt1"] {
        assert_eq!(table(json!({ "id_as": "stem" }), &format!("id,a\n{id},1\n")), "id,a\nspk1.utt1,1.0\n");
    }
}

#[test]
fn row_names_from_r_are_named_as_the_cause() {
    for file in [
        "\"label\" \"score\"\n\"1\" 1 0.5\n\"2\" 0 NA\n",
        "\"id\" \"label\" \"score\"\n\"1\" \"x\" 1 0.5\n",
        "\"id\"\t\"score\"\n\"1\"\t\"x\"\t0.5\n",
    ] {
        assert_says(&table(json!({}), file), "`row.names = FALSE`");
    }
}

#[test]
fn a_score_that_only_thousands_explain_names_the_parameter() {
    for score in ["1,234,567", "-1,234.5"] {
        assert_says(&table(json!({}), &format!("id,score\nx,\"{score}\"\n")), "`comma = \"thousands\"`");
    }
    assert_says(&table(json!({}), "id,score\nx,\"1,2,3\"\n"), "leave a missing score empty");
}
