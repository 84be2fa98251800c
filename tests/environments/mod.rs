//! Environments, built by the real tools. The tests make their own lock files, since those name hosts.

mod archives;
mod behind;
mod conda;
mod edits;
mod images;
mod undeclared;
mod uv;

pub use uv::locked;

use crate::project::*;

const IMPORT: &str = "python -c 'import lib; print(lib.VERSION)'";
const ENVIRONMENTS: &str = ".pipe/cache/environments";
const EXPLICIT: &str = "@EXPLICIT\nhttps://channel.example/noarch/a-1-0.conda\n";

/// A task that writes what `command` prints, and a seal on it. `declaration` is the environment's table.
fn project(declaration: &str, command: &str) -> Project {
    Project::new(&format!(
        "[environment.e]\n{declaration}\n[defaults]\nenvironment = 'e'\n\
         [stage.s]\nrun = '''{command} > o'''\noutputs.o = 'o'\n\
         [stage.report]\nenvironment = false\nrun = 'echo 1 > r.json'\ninputs.o = 's.o'\noutputs.r = 'r.json'\n\
         [stage.decision]\nuses = 'seal'\ninputs.r = 'report.r'\ngates.one = 'r == 1'\n"
    ))
}

/// Starts a script of `tests/services` on a folder beside the project. It ends when this is dropped.
fn serve(project: &Project, service: &str) -> (Running, String) {
    let script = repository().join(format!("tests/services/{service}.py"));
    let server = project.start_sh(&format!("exec python3 '{}' $OUTSIDE/{service}", script.display()));
    let address = format!("../outside/{service}/address");
    eventually(|| project.has(&address) && !project.read(&address).is_empty());
    (server, project.read(&address))
}

fn output(project: &Project) -> String {
    project.read("outputs/p/s/o").trim().to_owned()
}

fn built(project: &Project, folder: &str) -> usize {
    let entries = project.root.join(folder).read_dir().into_iter().flatten();
    entries.filter(|entry| entry.as_ref().unwrap().path().join("built.json").exists()).count()
}

/// Runs `pipe` where no tool can be found.
fn without_tools(project: &Project, arguments: &str) -> Done {
    project.sh(&format!(
        "mkdir -p $OUTSIDE/bare; ln -sf $(which bash) $OUTSIDE/bare; PATH=$OUTSIDE/bare {PIPE} {arguments}"
    ))
}

/// The latest seal's bundle replays in an empty folder, checks with no tool, and checks out to the same keys.
#[track_caller]
fn assert_travels(project: &Project) {
    project.pipe("export -o $OUTSIDE/seal.tar").ok();
    let in_empty = "mkdir $OUTSIDE/empty; cd $OUTSIDE/empty; export UV_CACHE_DIR=$OUTSIDE/new APPTAINER_CACHEDIR=$OUTSIDE/new";
    assert_eq!(
        project.sh(&format!("{in_empty}; pipe verify ../seal.tar --trust --json")).ok().grades(),
        ["identical"]
    );
    without_tools(project, "check p.toml --seal $OUTSIDE/seal.tar --store $OUTSIDE/none").ok();

    let keys = |done: Done| -> Vec<String> {
        done.ok().json()["tasks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|task| text(&task["key"]).to_owned())
            .collect()
    };
    let copy =
        "pipe checkout $OUTSIDE/seal.tar $OUTSIDE/copy > /dev/null; cd $OUTSIDE/copy; pipe run p.toml --json";
    assert_eq!(keys(project.sh(copy)), keys(project.pipe("run p.toml --json")));
}

#[test]
fn a_declaration_that_cannot_serve_stops_before_any_task() {
    let digest = "a".repeat(64);
    for (declaration, message) in [
        ("uv = 'uv.lock'", "`uv lock` makes it"),
        ("pixi = 'stats/pixi.lock'", "`pixi lock` makes it"),
        ("requirements = 'loose.txt'", "uv pip compile"),
        ("requirements = 'pinned.txt'\npython = 3.10", "expected text"),
        ("requirements = 'pinned.txt'\npython = 'latest'", "not a version of CPython"),
        ("requirements = 'pinned.txt'\ngroups = ['dev']", "unknown key `groups`"),
        ("requirements = 'pinned.txt'\npython = '3.12'", "needs uv"),
        ("requirements = 'pinned.txt'", "needs uv"),
        ("conda = 'loose.txt'", "@EXPLICIT"),
        ("conda = 'explicit.txt'", "needs micromamba"),
        ("image = 'registry.example/tool:v1'", "skopeo inspect"),
        ("image = 'tool.sif'", "tool.sif"),
        ("image = 'junk.sif'", "junk.sif is not an Apptainer image"),
        ("image = 'short.sif'", "short.sif is cut short"),
        (&format!("image = 'registry.example/tool@sha256:{digest}'"), "needs apptainer"),
        ("uv = 'uv.lock'\nconda = 'explicit.txt'", "exactly one of"),
        ("", "exactly one of"),
    ] {
        let project = project(declaration, "true");
        project.edit(
            "p.toml",
            "[stage.s]",
            "[stage.first]\nenvironment = false\nrun = ': > $OUTSIDE/ran'\n[stage.s]",
        );
        project
            .write("junk.sif", "junk\n")
            .write("short.sif", &format!("{:32}{:96}", "", "SIF_MAGIC"))
            .write("loose.txt", "numpy>=2\n")
            .write("pinned.txt", "numpy==2.1.0\n")
            .write("explicit.txt", EXPLICIT);
        without_tools(&project, "run p.toml").exits(2).says(message);
        assert!(!project.has("../outside/ran"), "{declaration}");
    }
    let project = project("conda = 'explicit.txt'", "true");
    project.write("explicit.txt", EXPLICIT);
    project
        .edit("p.toml", "environment = 'e'", "environment = 'ee'")
        .pipe("status p.toml")
        .exits(2)
        .says("`e`");
    project.edit("p.toml", "'ee'", "'e'").edit("p.toml", "uses = 'seal'", "uses = 'seal'\nenvironment = 'e'");
    project.pipe("status p.toml").exits(2).says("environment");
}

#[test]
fn a_definition_holds_the_packages_and_not_the_locks_comments() {
    let project = project("requirements = 'r.txt'", "true");
    let freeze = |list: &str| {
        without_tools(project.write("r.txt", list), "freeze p.toml --json").ok().json()["definition"].take()
    };
    let first = freeze("lib==1.0\n");
    assert!(first.is_string());
    assert_eq!(freeze("# note\nlib==1.0\n"), first);
    assert_ne!(freeze("lib==2.0\n"), first);
    assert_ne!(freeze("lib==1.0; os_name == 'nt'\n"), first);
}

#[test]
fn a_probe_has_its_stages_variables_and_keeps_no_secret() {
    let project = Project::new(
        "[stage.s]\nrun = 'true'\nenv.WHERE = '$OUTSIDE'\npass_env = ['TOKEN']\nprobes = ['cat $WHERE/version; echo $TOKEN']",
    );
    let run =
        |token: &str| project.sh(&format!("TOKEN={token} pipe run p.toml --json")).ok().tasks("ran").len();
    project.write("../outside/version", "1");
    assert_eq!([run("s3cret-a"), run("s3cret-a"), run("s3cret-b")], [1, 0, 1]);
    project.write("../outside/version", "2");
    assert_eq!(run("s3cret-b"), 1);
    project.sh("grep -r s3cret .pipe").exits(1);
}

#[test]
fn a_probe_cannot_hang_a_run() {
    let project = Project::new("[stage.s]\nrun = 'true'\nprobes = ['sleep 1000 & echo b >&2; echo a']");
    assert_eq!(project.ran(""), ["s"]);
    project.pipe("show s").ok().says("a\n    b");
    project.edit("p.toml", "1000 &", "1000;").edit("p.toml", "run =", "timeout = '100ms'\nrun =");
    project.pipe("status p.toml").exits(1).says("did not end within 100ms");
}
