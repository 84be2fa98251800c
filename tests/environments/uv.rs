//! `uv` and `requirements` environments, over an index on loopback.

use super::*;

/// A locked project that needs `lib` 1.0, and its index.
pub fn locked(command: &str) -> (Project, Running) {
    let project = project("uv = 'uv.lock'", command);
    let (index, address) = serve(&project, "index");
    let cache = project.outside.join("uv");
    let project =
        project.with("UV_CACHE_DIR", cache.display()).with("UV_DEFAULT_INDEX", address).with("COLUMNS", 500);
    project.write(
        "pyproject.toml",
        "[project]\nname = 'own'\nversion = '1'\nrequires-python = '>=3.9'\ndependencies = ['lib==1.0']\n",
    );
    project.sh("uv lock").ok();
    (project, index)
}

#[test]
#[ignore = "needs uv"]
fn a_task_reruns_when_its_packages_change_and_only_then() {
    let (project, _index) = locked(IMPORT);
    project.pipe("status p.toml").ok();
    assert!(!project.has(".pipe"));
    assert_eq!(project.ran("").len(), 3);
    assert_eq!(output(&project), "1.0");
    project.pipe("show s").ok().says("CPython 3.").says("linux-");
    assert!(
        files_under(&project.root.join(ENVIRONMENTS))
            .iter()
            .any(|file| file.to_string_lossy().contains("__pycache__/lib."))
    );

    project.sh("uv add --dev --no-sync linter; echo '# note' >> uv.lock; sed -i s/127.0.0.1/mirror.example/ uv.lock").ok();
    assert!(without_tools(&project, "run p.toml --json").ok().tasks("ran").is_empty());
    project.sh("sed -i s/mirror.example/127.0.0.1/ uv.lock").ok();

    project.edit("pyproject.toml", "==1.0", "==2.0").pipe("run p.toml").exits(2).says("`uv lock`");
    project.sh("uv lock; pipe status p.toml").ok().says("lib: 1.0 → 2.0");
    assert!(project.ran("").contains(&"s".to_owned()));
    assert_eq!(output(&project), "2.0");
    assert_travels(&project);

    project
        .edit("p.toml", "'uv.lock'", "'uv.lock'\ngroups = ['dev']")
        .pipe("status p.toml")
        .ok()
        .says("linter 1.0 added");
    project.edit("p.toml", "import lib", "import lib, linter").ran("");
    assert_eq!(built(&project, ENVIRONMENTS), 3);
    project.pipe("gc").ok();
    assert_eq!(built(&project, ENVIRONMENTS), 1);
    // A result needs no environment.
    project.sh(&format!("rm -r {ENVIRONMENTS}")).ok();
    without_tools(&project, "run p.toml").ok();
}

#[test]
#[ignore = "needs uv"]
fn requirements_are_pinned_to_the_last_package() {
    let (project, _index) = locked(IMPORT);
    project.edit("p.toml", "uv = 'uv.lock'", "requirements = 'r.txt'").write("r.txt", "lib==1.0\n");
    project.pipe("run p.toml").exits(2).says("not every package is pinned").says("base");
    assert_eq!(built(&project, ENVIRONMENTS), 0);
    let compile = "rm r.txt; uv pip compile pyproject.toml --generate-hashes -o r.txt";
    project.sh(compile).ok();
    project.ran("");
    assert_eq!(output(&project), "1.0");
    project.sh("sed -i '/# via/d; s/==1.0/==1/' r.txt").ok();
    assert!(project.ran("").is_empty());
    project.edit("pyproject.toml", "==1.0", "==2.0").sh(compile).ok();
    project.ran("");
    assert_eq!(output(&project), "2.0");
    assert_travels(&project);
}

#[test]
#[ignore = "needs uv"]
fn the_projects_own_code_arrives_only_through_files() {
    let (project, _index) = locked(
        "(uv run hello; uv run --locked python -c 'import own, importlib.metadata as m; print(m.version(\"own\"))')",
    );
    let backend = "[build-system]\nrequires = ['hatchling']\nbuild-backend = 'hatchling.build'\n";
    project.edit("pyproject.toml", "']\n", &format!(
        "', 'member']\nscripts.hello = 'own:main'\n{backend}[tool.uv]\nworkspace.members = ['member']\nsources.member.workspace = true\n"
    ));
    project.write("member/pyproject.toml", &format!("[project]\nname = 'member'\nversion = '1'\n{backend}"));
    project.write("member/member/__init__.py", "WORD = 'one'\n");
    project.write("src/own/__init__.py", "import lib, member\ndef main(): print(member.WORD, lib.VERSION)\n");
    project.sh("uv lock; pipe run p.toml").exits(1).says("No module named 'own'").says("src/own");
    project.edit("p.toml", "[stage.s]", "[stage.s]\nfiles = ['src', 'member']\nenv.PYTHONPATH = 'other'");
    for isolation in ["namespaces", "landlock", "none"] {
        project.write("member/member/__init__.py", &format!("WORD = '{isolation}'\n"));
        project.sh(&format!("PIPE_ISOLATION={isolation} pipe run p.toml")).ok();
        assert_eq!(output(&project), format!("{isolation} 1.0\n1"));
    }
    assert_eq!(built(&project, ENVIRONMENTS), 1);
    assert_travels(&project);
}

#[test]
#[ignore = "needs uv"]
fn a_task_can_change_no_environment_wherever_it_lies() {
    let spoil = "f=$(python -c 'import lib; print(lib.__file__)'); chmod u+w $f || true; echo 'VERSION = 0' >> $f || true";
    let (project, _index) = locked(&format!("{spoil}; {IMPORT}"));
    let places =
        ["", "PIPE_STORE=$OUTSIDE/store", "PIPE_ENVIRONMENTS=$OUTSIDE/shared", "PIPE_ENVIRONMENTS=inside"];
    for (isolation, place) in ["namespaces", "landlock"].iter().flat_map(|it| places.map(|place| (it, place)))
    {
        project
            .sh(&format!(
                "rm -rf .pipe $OUTSIDE/store outputs; {place} PIPE_ISOLATION={isolation} pipe run p.toml"
            ))
            .ok();
        assert_eq!(output(&project), "1.0", "{isolation} {place}");
    }
}

#[test]
#[ignore = "needs uv"]
fn gc_leaves_what_another_store_uses() {
    let (project, _index) = locked(IMPORT);
    let shared = project.outside.join("shared");
    let project = project.with("PIPE_ENVIRONMENTS", shared.display());
    project.write("../outside/shared/mine.lock", "").write("../outside/shared/mine/file", "");
    project.sh("pipe run p.toml; pipe run p.toml --store $OUTSIDE/other").ok();
    project.edit("pyproject.toml", "==1.0", "==2.0").sh("uv lock; pipe run p.toml; pipe gc").ok();
    assert_eq!(built(&project, "../outside/shared"), 2);
    project.sh("rm -r $OUTSIDE/other; pipe gc --dry-run").ok();
    assert_eq!(built(&project, "../outside/shared"), 2);
    project.pipe("gc").ok();
    assert_eq!(built(&project, "../outside/shared"), 1);
    assert!(project.has("../outside/shared/mine/file"));
}

#[test]
#[ignore = "needs uv"]
fn a_build_is_whole_or_absent() {
    let (project, _index) = locked(IMPORT);
    let shared = project.outside.join("shared");
    let project = project.with("UV_NO_CACHE", 1).with("PIPE_ENVIRONMENTS", shared.display());
    project
        .write("../outside/index/down", "")
        .pipe("run p.toml")
        .exits(1)
        .says("environment `e`")
        .says("404");
    project.sh("mv $OUTSIDE/index/{down,hold}").ok();
    let killed = project.start("run p.toml");
    eventually(|| project.has("../outside/index/held"));
    killed.kill();
    assert_eq!(built(&project, "../outside/shared"), 0);

    let runs = ["a", "b"]
        .map(|store| project.start(&format!("run p.toml --store $OUTSIDE/{store} 2> $OUTSIDE/{store}.log")));
    let logs = || project.sh("cat $OUTSIDE/?.log").out;
    eventually(|| logs().contains("waiting for another run") && logs().contains("building"));
    project.sh("rm $OUTSIDE/index/hold").ok();
    runs.into_iter().for_each(|run| drop(run.wait().ok()));
    assert_eq!((logs().matches("building").count(), output(&project)), (1, "1.0".to_owned()));

    // With the index down, a stranger's replay cannot start, and that is no difference.
    project.sh("touch $OUTSIDE/index/down; rm -r $OUTSIDE/shared").ok();
    let grades = project.pipe("verify --json --store $OUTSIDE/a").grades();
    assert!(
        grades.contains(&"not_replayed".to_owned()) && !grades.contains(&"different".to_owned()),
        "{grades:?}"
    );
    let said = project.pipe("verify --store $OUTSIDE/a").out;
    assert!(said.lines().any(|line| line.starts_with("  │ ") && line.contains("404")), "{said}");
    assert!(!said.contains("\\n"), "{said}");
}

#[test]
#[ignore = "needs uv"]
fn a_tool_that_installs_something_else_fails_the_build() {
    let (project, _index) = locked(IMPORT);
    project.write(
        "../outside/bin/uv",
        "#!/bin/bash\n[ $1 = sync ] && set -- \"$@\" --no-install-package base\nexec $REAL \"$@\"\n",
    );
    let run = "chmod +x $OUTSIDE/bin/uv; REAL=$(which uv) PATH=$OUTSIDE/bin:$PATH pipe run p.toml";
    project.sh(run).exits(1).says("base 1.0 is in the key, but was not installed");
}

#[test]
#[ignore = "needs uv"]
fn a_probe_runs_in_the_environment() {
    let (project, _index) = locked("true");
    project.edit("p.toml", "[stage.s]", &format!("[stage.s]\nprobes = [\"{IMPORT}\"]"));
    project.pipe("status p.toml").ok().says("not been built");
    project.sh("pipe run p.toml; pipe show s").ok().says("VERSION)': 1.0");
    project.pipe("check p.toml").ok();
    project.pipe("shell p.toml s -- python -c 'import lib'").ok();
    assert_travels(&project);
}

#[test]
#[ignore = "needs uv, and Slurm at SLURM_CONF"]
fn on_slurm_the_driver_builds() {
    let _turn = crate::slurm::cluster();
    let (project, _index) = locked(IMPORT);
    project.write(
        "../outside/bin/uv",
        "#!/bin/bash\necho \"job ${SLURM_JOB_ID-none}\" >> $OUTSIDE/calls\nexec $REAL \"$@\"\n",
    );
    project.sh("chmod +x $OUTSIDE/bin/uv; REAL=$(which uv) PATH=$OUTSIDE/bin:$PATH pipe run p.toml --executor slurm").ok();
    assert_eq!(output(&project), "1.0");
    assert_eq!(project.sh("sort -u $OUTSIDE/calls").out, "job none\n");
}

#[test]
#[ignore = "needs uv"]
fn the_patch_release_counts_where_it_is_asked_for_or_decides_a_package() {
    let (project, _index) =
        locked("python -c 'import lib, platform; print(lib.VERSION, platform.python_version())'");
    project
        .edit("p.toml", "uv = 'uv.lock'", "requirements = 'r.txt'")
        .write("r.txt", "base==1.0\nlib==1.0\n")
        .ran("");
    let release = output(&project).split_once(' ').unwrap().1.to_owned();
    let minor = release.rsplit_once('.').unwrap().0;
    let list = |operator: &str, other: &str| {
        let marked =
            |version, operator| format!("lib=={version}; python_full_version {operator} '{release}'\n");
        project.write("r.txt", &format!("base==1.0\n{}{}", marked("1.0", operator), marked("2.0", other)))
    };
    assert!(list("==", "!=").ran("").is_empty());
    list("!=", "==").ran("");
    assert_eq!(output(&project), format!("2.0 {release}"));
    project.edit("p.toml", "'r.txt'", &format!("'r.txt'\npython = '{minor}'"));
    assert!(
        project.sh("rm -r .pipe/cache; pipe run p.toml --json").ok().tasks("ran").iter().all(|it| it != "s")
    );
    without_tools(&project, "run p.toml").ok();
    assert_travels(&project);

    // No such release exists, so the environment of its minor version must not serve.
    project.write("r.txt", "base==1.0\nlib==1.0\n").edit(
        "p.toml",
        &format!("'{minor}'"),
        &format!("'{minor}.39'"),
    );
    project.pipe("status p.toml").ok().says(&format!("python: {minor} → {minor}.39"));
    project.sh("UV_PYTHON_DOWNLOADS=never pipe run p.toml").exits(1).says("uv failed");
}

#[test]
#[ignore = "needs uv"]
fn a_pin_must_name_the_label_of_the_build_that_it_gets() {
    let (project, _index) = locked("python -c 'import labelled; print(labelled.VERSION)'");
    project.edit("p.toml", "uv = 'uv.lock'", "requirements = 'r.txt'").write("r.txt", "labelled==1.0\n");
    project.pipe("run p.toml").exits(2).says("write labelled==1.0+cpu");
    project.write("r.txt", "labelled==1.0+cpu\n").ran("");
    assert_eq!(output(&project), "1.0+cpu");
}

#[test]
#[ignore = "needs uv"]
fn the_users_other_environments_stay_out_but_uv_is_still_found() {
    let (project, _index) =
        locked(&format!("(leak || echo absent; echo ${{LD_LIBRARY_PATH-}}; plain; uv run {IMPORT})"));
    project.edit("p.toml", "[stage.s]", "[stage.s]\nprobes = ['! command -v leak']");
    for (folder, mark) in [("venv", "pyvenv.cfg"), ("conda", "conda-meta/history")] {
        project.write(&format!("../outside/{folder}/{mark}"), "");
        project.write(&format!("../outside/{folder}/bin/leak"), "#!/bin/sh\necho leaked\n");
    }
    project.write("../outside/bin/plain", "#!/bin/sh\necho plain\n");
    let run = "chmod +x $OUTSIDE/bin/* $OUTSIDE/*/bin/*; ln -s $(which uv) $OUTSIDE/conda/bin
        PATH=$OUTSIDE/venv/bin:$OUTSIDE/conda/bin:$OUTSIDE/bin:$PATH LD_LIBRARY_PATH=$OUTSIDE/conda/lib/x:/opt/lib pipe run p.toml";
    project.sh(run).ok();
    assert_eq!(output(&project), "absent\n/opt/lib\nplain\n1.0");
}
