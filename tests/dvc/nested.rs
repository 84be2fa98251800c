//! Repositories with several dvc.yaml files.

use super::*;

const TIDY: &str = "stages: {make: {cmd: 'cat raw.txt > clean.txt; echo ${n} >> clean.txt', deps: [raw.txt], outs: [clean.txt]}}";

#[test]
fn pipelines_below_are_converted_with_their_edges_and_their_own_parameters() {
    let stages =
        "stages: {make: {cmd: 'cat data/clean.txt > o; echo ${n} >> o', deps: [data/clean.txt], outs: [o]}}";
    let (project, said) = of_files(&[
        ("dvc.yaml", stages),
        ("params.yaml", "n: 1"),
        ("data/dvc.yaml", TIDY),
        ("data/params.yaml", "n: 2"),
        ("data/raw.txt", "raw\n"),
        ("data/clean.txt", "stale\n"),
        ("broken/dvc.yaml", "stages: ["),
        (".dvcignore", "old\n"),
        ("old/dvc.yaml", "stages: {old: {cmd: 'false'}}"),
        ("vendored/dvc.yaml", "stages: {theirs: {cmd: 'false'}}"),
        ("vendored/.dvc/config", ""),
    ]);
    said.says("broken/dvc.yaml");
    assert_eq!(output(&project, "", "make/o"), "raw\n2\n1\n");
    assert_eq!(output(project.write("data/raw.txt", "new\n"), "--set data.n=3", "make/o"), "new\n3\n1\n");
}

#[test]
fn the_manifest_goes_above_all_that_the_stages_use() {
    let project = Project::empty();
    let fit =
        "stages: {fit: {wdir: ../.., cmd: cp data/clean.txt model, deps: [data/clean.txt], outs: [model]}}";
    project.write(".dvc/config", "").write("flows/fit/dvc.yaml", fit).write("data/dvc.yaml", TIDY);
    project.write("data/raw.txt", "raw\n").write("data/params.yaml", "n: 2");
    project.write("other/dvc.yaml", "stages: {unrelated: {cmd: 'false'}}");
    project.sh("cd flows/fit; pipe init --from dvc.yaml").ok().says("wrote ../../pipeline.toml");
    assert_eq!(output(&project, "", "fit/model"), "raw\n2\n");
    project.pipe("init --from data/dvc.yaml").ok().says("wrote data/pipeline.toml");
    project.edit("flows/fit/dvc.yaml", "../..", "../../..");
    project.pipe("init --from flows/fit/dvc.yaml").exits(2).says("outside the repository");
}

#[test]
fn dependencies_outside_the_project_are_named() {
    let stages = "stages: {s: {cmd: echo > o, deps: [/mnt/data, 's3://bucket/key'], outs: [o]}}";
    of_files(&[("dvc.yaml", stages)]).1.says("dependency /mnt/data of").says("dependency s3://bucket/key of");
}
