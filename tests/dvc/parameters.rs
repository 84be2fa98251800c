//! The files of parameters that a converted stage is given, and the parameters that shape the stages.

use super::*;

#[test]
fn a_script_gets_its_params_yaml_as_it_was_and_then_with_set() {
    let params = "# Why.\nrate: 0.1\naugment: no\nday: 2022-03-04\nfold: 07\nclip: .inf\ndepth: null\nweights:\n  0: 1e-3\n";
    for dependency in
        ["params: [rate]", "params: [{params.yaml: }]", "deps: [params.yaml]", "deps: [.]", "desc: d"]
    {
        let stages =
            format!("vars: [other: 1]\nstages: {{s: {{cmd: cp params.yaml o, {dependency}, outs: [o]}}}}");
        let (project, _) = of_files(&[("dvc.yaml", &stages), ("params.yaml", params)]);
        assert_eq!(output(&project, "", "s/o"), params);
        assert_eq!(
            output(&project, "--set rate=0.2 --set augment=yes", "s/o"),
            params.replace("# Why.\n", "").replace("0.1", "0.2").replace(": no", ": yes")
        );
    }
}

#[test]
fn only_another_stage_s_keys_that_the_code_never_names_are_left_out() {
    let stages = "stages:\n  a: {cmd: sh a.sh, params: [a.x], outs: [o]}\n  \
                  b: {cmd: 'echo ${seed} > p', params: [b], outs: [p]}";
    let (project, said) = of_files(&[
        ("dvc.yaml", stages),
        ("params.yaml", "a: {x: 1, y: 2}\nb: 3\nseed: 4\nfree: 5"),
        ("a.sh", "grep -q seed params.yaml && cp params.yaml o"),
    ]);
    said.says("`b` in the params.yaml of `a`");
    assert_eq!(output(&project, "", "a/o"), "a:\n  x: 1\n  y: 2\nseed: 4\nfree: 5\n");
    assert_eq!(project.pipe("run pipeline.toml --json --set b=0").ok().tasks("ran"), ["b"]);
    assert!(output(project.edit("params.yaml", "free", "new"), "", "a/o").contains("new: 5"));
}

#[test]
fn other_files_of_parameters_follow_set_too() {
    let stages = "vars: [c.json]\nstages: {s: {cmd: 'cat c.json conf/m.toml p.py > o; echo ${n} >> o', \
                  params: [conf/m.toml: [n], p.py: [N]], outs: [o]}}";
    let (project, _) = of_files(&[
        ("dvc.yaml", stages),
        ("c.json", "{\"n\":1}\n"),
        ("conf/m.toml", "n=2\n"),
        ("p.py", "N = 3\n"),
    ]);
    assert_eq!(output(&project, "", "s/o"), "{\"n\":1}\nn=2\nN = 3\n1\n");
    assert_eq!(output(&project, "--set n=4 --set m.n=5", "s/o"), "{\"n\": 4}\nn = 5\nN = 3\n4\n");
}

#[test]
fn cells_follow_their_settings_and_a_new_cell_or_path_stops_the_run() {
    let stages = "stages:\n  s:\n    foreach: ${models}\n    do: {cmd: 'echo ${item.lr} > ${out}${key}', outs: ['${out}${key}']}\n  \
                  t:\n    matrix: {depth: '${depths}'}\n    cmd: echo ${item.depth} > ${key}\n    outs: ['${key}']";
    let params = "models: {a: {lr: 1}, b: {lr: 2}}\nout: o\ndepths: [-1, 1.0e-5, null, .inf]";
    let (project, _) = of_files(&[("dvc.yaml", stages), ("params.yaml", params)]);
    assert_eq!(output(&project, "--set models.b.lr=3", "s_b/ob"), "3\n");
    assert_eq!(project.read("outputs/pipeline/t_None/None"), "None\n");
    for (from, to) in [
        ("b:", "c:"),
        ("2}", "2}, c: {lr: 3}"),
        (": o", ": p"),
        ("null", "4"),
        ("inf", "inf, null"),
        ("-1", "1"),
    ] {
        project.write("params.yaml", &params.replace(from, to));
        project.pipe("run pipeline.toml").exits(2).says("written for other values");
    }
}

#[test]
fn set_reaches_a_stage_through_a_link_to_the_same_file() {
    let project = Project::empty();
    project
        .write("params.yaml", "lr: 0.1\n")
        .write("dvc.yaml", "stages: {a: {cmd: 'echo ${lr} > o', outs: [o]}}");
    project.write(
        "eval/dvc.yaml",
        "stages: {b: {cmd: 'echo ${lr} | cat - params.yaml > p', params: [lr], outs: [p]}}",
    );
    project.sh("ln -s ../params.yaml eval; pipe init --from dvc.yaml").ok();
    assert_eq!(output(&project, "--set lr=0.5", "eval_b/eval/p"), "0.5\nlr: 0.5\n");
}
