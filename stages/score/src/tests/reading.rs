use super::*;
use serde_json::json;

const CLEAN: &str = "id,label,a\n007,1,0.5\n-x3Fq,0,-1.25\n'=1+1,1,\n";

#[test]
fn files_as_people_save_them_give_the_clean_table() {
    let utf16: Vec<u8> = "\u{feff}id\tlabel\tscore\r\n007\t1\t0.5\r\n-x3Fq\t0\t-1.25\r\n=1+1\t1\t\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let saved: [&[u8]; 9] = [
        b"id,label,score\n007,1,0.5\n-x3Fq,0,-1.25\n=1+1,1,\n",
        b"\xef\xbb\xbfID,Label,SCORE\r\n007,1,0.5\r\n\r\n,,\r\n-x3Fq,0,-1.25\r\n=1+1,1,NaN",
        b"Scores, by id\n\nid;label;score\n007;1;0,5\n-x3Fq;0;-1,25\n=1+1;1;\n",
        b"sep=;\nid;label;score;\n007;TRUE;0,5;\n-x3Fq;FALSE;-1,25;\n=1+1;TRUE;;\n",
        b"id   label  score\n007   1  0.5\n-x3Fq 0 -1.25\n=1+1  1  inf\n",
        b",\"score\",\"id\",\"label\"\r\n0,0.5,\"007\",\"1.0\"\r\n1,-1.25,\"-x3Fq\",\"0.0\"\r\n2,,\"=1+1\",\"1.0\"\r\n",
        b"id, label, a\r007, 1, 5e-1\r-x3Fq, 0, -1.25\r=1+1, 1,\r",
        CLEAN.as_bytes(),
        &utf16,
    ];
    let bench = Bench::new();
    for bytes in saved {
        let out = bench.run("score.table", json!({}), &[("a", &bench.file("a.csv", bytes))]);
        assert_eq!(text(out.unwrap().join("table.csv")), CLEAN, "{}", String::from_utf8_lossy(bytes));
    }
}

#[test]
fn files_join_by_id_in_the_first_ones_order() {
    let bench = Bench::new();
    let a = bench.file("a.txt", "x g1 Real 1\ny g2 fake 2\n");
    let b = bench.file("b.txt", "z g3 fake 30\ny g2 FAKE 20\nx g1 real 10\n");
    let with = json!({ "columns": ["id", "group", "label", "score"], "positive": "real", "negate": ["b"] });
    let out = bench.run("score.table", with, &[("a", &a), ("b", &b)]).unwrap();
    assert_eq!(
        text(out.join("table.csv")),
        "id,label,group,a,b\nx,1,g1,1.0,-10.0\ny,0,g2,2.0,-20.0\nz,0,g3,,-30.0\n"
    );
    let report = json(out.join("report.json"));
    assert_eq!(
        report["detectors"],
        json!({ "a": { "missing": 1, "auroc": 0.0 }, "b": { "missing": 0, "auroc": 1.0 } })
    );
    assert_eq!(report["warnings"].as_array().unwrap().len(), 1);
}

#[test]
fn faults_name_the_file_and_line() {
    let bench = Bench::new();
    let good = bench.file("good.csv", "id,label,score\nx,1,1\ny,0,2\n");
    for (bytes, message) in [
        (&b"id,score\r\n\r\nx,1\r\ny,2\r\nx,3\r\n"[..], "b.csv:5: the id `x` is also on line 3"),
        (b"id,label,score\n\ny,1,1", "b.csv:3: the label of `y` disagrees with good.csv:3"),
        (b"id,score\nx,high\n", "b.csv:2: the score of `b` is `high`"),
        (b"id,score\nx,0,5\n", "b.csv:2: 3 fields where 2 are named"),
        (b"id,score\nx,1\ny\n", "b.csv:3: 1 fields where 2 are named"),
        (b"id;score\nx;1,234\ny;0.5\n", "b.csv:2: this score has a comma"),
        (b"id,score\ncaf\xe9,1\n", "b.csv:2: this is not UTF-8"),
        (b"id,label,score\nx,spoof,1\n", "`positive`"),
        (b"id,score,Score\nx,1,2\n", "two columns named"),
        (b"note,note,id,ID,score\n,,x,y,1\n", "two columns named `ID`"),
        (b"x 1\ny 2\n", "give `columns`"),
        (b"id,score\n", "no rows"),
        (b"", "is empty"),
    ] {
        assert_says(
            &bench.error("score.table", json!({}), &[("a", &good), ("b", &bench.file("b.csv", bytes))]),
            message,
        );
    }
    assert_says(
        &bench.error("score.table", json!({ "positive": "yes" }), &[("a", &good)]),
        "no label in good.csv is `yes`",
    );
    assert_says(
        &bench.error("score.table", json!({ "negate": ["c"] }), &[("a", &good)]),
        "`negate` names `c`",
    );
}

#[test]
fn lines_are_counted_across_blocks_and_quoted_line_ends() {
    let rows: String = (0..150_000).map(|row| format!("r{row},{row},\"two\nlines\"\n")).collect();
    let bench = Bench::new();
    let file = bench.file("a.csv", format!("id,score,note\n{rows}r7,1,\n"));
    assert_says(
        &bench.error("score.table", json!({}), &[("a", &file)]),
        "a.csv:300002: the id `r7` is also on line 17",
    );
}

#[test]
fn a_split_by_group_keeps_groups_whole() {
    let bench = Bench::new();
    let rows: String = (0..400).map(|row| format!("r{row},g{},0\n", row % 40)).collect();
    let table = bench.file("t.csv", format!("id,group,a\n{rows}"));
    let out = bench.run("score.split", json!({ "by": "group" }), &[("table", &table)]).unwrap();
    let splits = Table::read(&out.join("table.csv")).unwrap().splits.unwrap();
    assert!((0..400).all(|row| splits.get(row) == splits.get(row % 40)));
    assert!(splits.iter().any(|s| s == "fit") && splits.iter().any(|s| s == "test"));
    assert_says(
        &bench.error("score.split", json!({ "shares": { "fit": 0.5 } }), &[("table", &table)]),
        "sum to 0.5",
    );
}

#[test]
fn a_file_of_many_blocks_keeps_its_order_and_names_its_first_fault() {
    let mut rows: Vec<String> = (0..60_000).map(|row| format!("r{},{row}.5\n", row * 7 % 60_000)).collect();
    let bench = Bench::new();
    let file = bench.file("a.csv", format!("id,a\n{}", rows.concat()));
    let out = bench.run("score.table", json!({}), &[("a", &file)]).unwrap();
    assert!(text(out.join("table.csv")) == text(&file));

    rows[30_000..].iter_mut().step_by(1_000).for_each(|row| row.insert(row.len() - 1, '?'));
    let file = bench.file("a.csv", format!("id,a\n{}", rows.concat()));
    assert_says(&bench.error("score.table", json!({}), &[("a", &file)]), "a.csv:30002: the score of `a`");
}
