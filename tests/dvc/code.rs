//! What the converter finds in a stage's code: files, variables and a GPU.

use super::*;

fn stage(project: &Project, name: &str) -> toml::Value {
    project.read("pipeline.toml").parse::<toml::Table>().unwrap()["stage"][name].clone()
}

fn sorted(list: &toml::Value) -> Vec<String> {
    let mut items: Vec<String> = list.clone().try_into().unwrap();
    items.sort();
    items
}

const PYTHON: [(&str, &str); 11] = [
    (
        "dvc.yaml",
        "stages: {a: {cmd: python3 scripts/a.py > o, outs: [o]}, b: {cmd: python3 -m tool > p, outs: [p]}}",
    ),
    (
        "scripts/a.py",
        "import json, near as n  # import unused\nfrom lab.models import (\n    deep,\n)\n\
         print(n.N + deep.N, open('conf/c.yaml').read())",
    ),
    ("scripts/near.py", "N = 1"),
    ("scripts/unused.py", ""),
    ("src/lab/__init__.py", ""),
    ("src/lab/models/deep.py", "from ..base import N"),
    ("src/lab/base.py", "N = 2"),
    ("conf/c.yaml", "c"),
    ("tool/__main__.py", "from . import part"),
    ("tool/part.py", "print('part')"),
    ("o", "from an earlier run"),
];

#[test]
fn local_modules_are_declared() {
    let (project, _) = of_files(&PYTHON);
    let library = ["src/lab/__init__.py", "src/lab/base.py", "src/lab/models/deep.py"];
    assert_eq!(
        sorted(&stage(&project, "a")["files"]),
        [["conf/c.yaml", "scripts/a.py", "scripts/near.py"], library].concat()
    );
    assert_eq!(sorted(&stage(&project, "b")["files"]), ["tool/__main__.py", "tool/part.py"]);
}

#[test]
#[ignore = "needs python3"]
fn a_script_finds_its_modules_and_reruns_when_one_changes() {
    let (project, _) = of_files(&PYTHON);
    assert_eq!(output(&project, "", "a/o"), "3 c\n");
    assert_eq!(project.read("outputs/pipeline/b/p"), "part\n");
    assert_eq!(output(project.write("src/lab/base.py", "N = 20"), "", "a/o"), "21 c\n");
}

#[test]
fn files_that_a_command_names_are_declared_but_no_secrets() {
    let stages =
        "stages: {s: {cmd: 'sh run.sh --config=\"my conf\" --env .env --data raw/all >log', outs: [o]}}";
    let (project, said) = of_files(&[
        ("dvc.yaml", stages),
        ("run.sh", ". ./lib.sh"),
        ("lib.sh", "cp \"${1#--config=}\" o"),
        ("my conf", "1"),
        (".env", "TOKEN=1"),
        ("log", ""),
        ("raw/all/x", ""),
    ]);
    said.says("the .env file").says("raw/all, which");
    assert_eq!(sorted(&stage(&project, "s")["files"]), ["lib.sh", "my conf", "run.sh"]);
    assert_eq!(output(&project, "", "s/o"), "1");
}

#[test]
fn variables_arrive_and_a_setting_reruns_the_stage() {
    let stages = "stages: {s: {wdir: w, cmd: 'echo $SIZE $MY_TOKEN $DVC_STAGE > $DVC_ROOT/w/o', outs: [o]}}";
    let (project, said) = of_files(&[("dvc.yaml", stages)]);
    said.says("`pass_env`");
    let run = |variables: &str| {
        project.sh(&format!("{variables} pipe run pipeline.toml")).ok();
        project.read("outputs/pipeline/s/w/o")
    };
    assert_eq!(run("SIZE=small MY_TOKEN=first"), "small first s\n");
    assert_eq!(run("SIZE=small MY_TOKEN=second"), "small first s\n");
    assert_eq!(run("SIZE=large MY_TOKEN=second"), "large second s\n");
}

#[test]
fn a_stage_that_can_use_a_gpu_gets_one_or_is_named() {
    let project = Project::empty();
    project.write(
        "dvc.yaml",
        "stages: {fit: {cmd: python fit.py, outs: [o]}, plain: {cmd: echo > p, outs: [p]}}",
    );
    project.write("fit.py", "import net, wandb").write("net.py", "torch.cuda.init(os.getenv('RANKS'))");
    project.sh("CUDA_VISIBLE_DEVICES= pipe init --from dvc.yaml").ok().says("the GPU of `fit`,");
    project.sh("rm pipeline.toml; CUDA_VISIBLE_DEVICES=0 pipe init --from dvc.yaml").ok();
    assert_eq!(stage(&project, "fit")["resources"]["gpus"].as_integer(), Some(1));
    assert_eq!(sorted(&stage(&project, "fit")["pass_env"]), ["RANKS", "WANDB_*"]);
    assert!(stage(&project, "plain").get("resources").is_none());
}

#[test]
fn a_setting_is_not_taken_for_a_secret_and_what_gets_no_probe_is_listed() {
    let script = "os.getenv('TOKENIZER'), os.getenv('MAX_TOKENS'), os.getenv('NUM_USERS'), 'DEBUG' not in os.environ\n\
                  os.getenv('PGPASSWORD'), os.getenv('DBPASS'), os.getenv('HF_TOKEN2'), os.environ['api_key'], os.environ.get(name)";
    let (project, said) =
        of_files(&[("dvc.yaml", "stages: {s: {cmd: python s.py, outs: [o]}}"), ("s.py", script)]);
    let probes =
        ["DEBUG", "MAX_TOKENS", "NUM_USERS", "TOKENIZER"].map(|name| format!("printenv {name} || true"));
    assert_eq!(sorted(&stage(&project, "s")["probes"]), probes);
    said.says("`api_key`, `PGPASSWORD`, `DBPASS`, `HF_TOKEN2`, taken for a secret").says("computed names");
}

#[test]
fn what_a_stage_could_miss_without_failing_is_listed() {
    let stages = "metrics: [eval/m.json, o]\nplots: [Loss: {y: {eval/loss.csv: loss}}]\n\
                  stages: {s: {cmd: 'cat raw/*.csv none/*.csv | .venv/bin/python s.py', deps: [kept.txt], outs: [o]}}";
    let (project, said) = of_files(&[
        ("dvc.yaml", stages),
        ("s.py", "exists('config.json'), exists('absent.json'), open('kept.txt')"),
        ("config.json", "{}"),
        ("kept.txt", ""),
        ("raw/a.csv", ""),
        (".venv/pyvenv.cfg", ""),
        (".venv/bin/python", ""),
    ]);
    assert_eq!(sorted(&stage(&project, "s")["files"]), ["kept.txt", "s.py"]);
    let said = said.says("the Python environment .venv,");
    let names = |path: &str| (said.out.clone() + &said.err).contains(&format!(" {path}, which"));
    assert_eq!(["raw/*.csv", "config.json", "eval/m.json", "eval/loss.csv"].map(names), [true; 4]);
    assert_eq!(["none/*.csv", "absent.json", "kept.txt", "o", "Loss"].map(names), [false; 5]);
}

#[test]
fn a_variable_is_declared_however_it_is_read_or_else_the_stage_is_listed() {
    let converted = |name: &str, script: &str| {
        of_files(&[
            ("dvc.yaml", &format!("stages: {{s: {{cmd: bash {name} > o, outs: [o]}}}}")),
            (name, script),
        ])
    };
    let (project, said) = converted("s.sh", "echo $((A+1)); [[ -v B ]] && printenv C; echo $TZ");
    project.sh("A=4 B= C=c TZ=Asia/Tokyo pipe run pipeline.toml").ok();
    assert_eq!(project.read("outputs/pipeline/s/o"), "5\nc\nUTC\n");
    said.says("your own `TZ` for `s`");

    let (project, said) = converted("s.py", "from os import environ\nif 'A' in os.environ: environ.pop('B')");
    assert_eq!(sorted(&stage(&project, "s")["pass_env"]), ["A", "B"]);
    assert!(!said.out.contains("indirectly"));
    for script in ["os.environ.copy().get('A')", "from os import environ as E", "os.path.expandvars('$A')"] {
        converted("s.py", script).1.says("reads indirectly");
    }
}

#[test]
fn paths_that_are_joined_and_makefiles_are_found() {
    let (project, said) = of_files(&[
        ("dvc.yaml", "stages: {s: {cmd: make -s o, outs: [o]}}"),
        ("Makefile", "o:\n\tpython s.py > $@"),
        (
            "s.py",
            "join('conf', 'a.yaml'), Path(\"conf\") / \"b.yaml\"\nsys.path.append(join(here, 'src', 'lib'))",
        ),
        ("conf/a.yaml", ""),
        ("conf/b.yaml", ""),
        ("src/lib/fast.py", ""),
    ]);
    assert_eq!(sorted(&stage(&project, "s")["files"]), ["Makefile", "conf/a.yaml", "conf/b.yaml", "s.py"]);
    said.says("src/lib, which");
}

#[test]
fn a_parameter_that_names_a_file_cannot_change_unless_the_stage_has_the_whole_folder() {
    let stages = "stages: {s: {deps: [all], outs: [o], \
                  cmd: 'echo ${whole} conf/${part}.txt all/${free}.txt ${word} ${table} > o'}}";
    let params = "{whole: conf/a.txt, part: b, free: a, word: a, table: {config: conf/c1.txt, rate: 1}}";
    let files = ["conf/a.txt", "conf/b.txt", "conf/c1.txt", "all/a.txt"].map(|path| (path, ""));
    let (project, said) = of_files(&[&files[..], &[("dvc.yaml", stages), ("params.yaml", params)]].concat());
    said.says("shell code: whole, part, table.config;");
    assert_eq!(
        output(&project, "--set free=x --set word=y --set table.rate=2", "s/o"),
        "conf/a.txt conf/b.txt all/x.txt y --config conf/c1.txt --rate 2\n"
    );
    for name in ["whole", "part", "table.config"] {
        project.pipe(&format!("run pipeline.toml --set {name}=x")).exits(2).says("convert again");
    }
}

#[test]
fn a_makefile_s_variables_and_the_files_beside_a_script_are_found() {
    let (project, said) = of_files(&[
        ("dvc.yaml", "stages: {s: {cmd: make -C mk, outs: [o]}, t: {cmd: make -f t.mk, outs: [p]}}"),
        ("mk/Makefile", "RATE ?= 0.1\nall:\n\techo $(RATE) > ../o"),
        ("t.mk", "p:\n\tpython src/t.py"),
        ("src/t.py", "here / 'a.json', join(here, '..', 'conf', 'b.json'), Path('conf').joinpath('c.json')"),
        ("src/a.json", ""),
        ("conf/b.json", ""),
        ("conf/c.json", ""),
    ]);
    assert_eq!(sorted(&stage(&project, "s")["files"]), ["mk/Makefile"]);
    assert_eq!(sorted(&stage(&project, "s")["pass_env"]), ["RATE"]);
    assert_eq!(sorted(&stage(&project, "t")["files"]), ["src/t.py", "t.mk"]);
    said.says("src/a.json, which").says("conf/b.json, which").says("conf/c.json, which");
}
