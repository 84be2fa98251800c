//! `conda` and `pixi` environments, from conda-forge.

use super::*;

#[test]
#[ignore = "needs micromamba and conda-forge"]
fn an_explicit_list_is_built_and_travels() {
    let project = project(
        "conda = 'lock.txt'",
        "echo $(jq --version) $(test -e $CONDA_PREFIX/bin/jq && echo active) ${XML_CATALOG_FILES:+scripted}",
    );
    let lock = |packages: &str| {
        let create =
            format!("micromamba create -qy --override-channels -c conda-forge -p $OUTSIDE/made {packages}");
        project
            .sh(&format!(
                "{create}; micromamba env export -p $OUTSIDE/made --explicit > lock.txt; rm -r $OUTSIDE/made"
            ))
            .ok();
    };
    lock("jq=1.7");
    project.ran("");
    assert!(
        output(&project).starts_with("jq-1.7") && output(&project).ends_with("active"),
        "{}",
        output(&project)
    );
    project.sh("echo '# note' >> lock.txt").ok();
    assert!(project.ran("").is_empty());
    // This release of libxml2 has an activation script.
    lock("jq=1.8 libxml2=2.13");
    project.pipe("status p.toml").ok().says("jq: 1.7");
    project.sh("PIPE_ISOLATION=landlock pipe run p.toml").ok();
    assert!(
        output(&project).starts_with("jq-1.8") && output(&project).ends_with("scripted"),
        "{}",
        output(&project)
    );
    assert_travels(&project);
}

#[test]
#[ignore = "needs pixi and conda-forge"]
fn one_of_a_pixi_locks_environments_is_built_and_travels() {
    let project = project(
        "pixi = 'stats/pixi.lock'\nname = 'json'",
        "(pixi run jq --version; cd stats; pixi run -e json printenv WORD; echo ${HERE#$PWD})",
    );
    project.write("stats/pixi.toml", "[workspace]\nchannels = ['conda-forge']\nplatforms = ['linux-64']\n\
        [environments]\njson = ['json']\nother = ['other']\n[feature.other.dependencies]\nbzip2 = '*'\n\
        [feature.json]\ndependencies.jq = '1.7.*'\nactivation.env = { WORD = 'set', HERE = '$PIXI_PROJECT_ROOT/src' }\n");
    let lock = || project.sh("cd stats; pixi lock").ok();
    lock();
    project.ran("");
    assert!(
        output(&project).starts_with("jq-1.7") && output(&project).ends_with("\nset\n/src"),
        "{}",
        output(&project)
    );
    project.edit("stats/pixi.toml", "bzip2", "zstd");
    lock();
    assert!(project.ran("").is_empty());
    project.edit("stats/pixi.toml", "1.7.*", "1.8.*").pipe("run p.toml").exits(2).says("`pixi lock`");
    lock();
    project.sh("PIPE_ISOLATION=landlock pipe run p.toml").ok();
    assert!(output(&project).starts_with("jq-1.8"));
    project.pipe("fsck").ok();
    assert_travels(&project);
}

#[test]
#[ignore = "needs pixi, conda-forge and PyPI"]
fn pixi_installs_from_pypi_and_leaves_the_projects_own_package_out() {
    let project = project("pixi = 'pixi.lock'", "pixi run greet");
    // The empty map spares pixi a request for conda's names of PyPI packages.
    project.write("map.json", "{}").write("pyproject.toml", "[project]\nname = 'own'\nversion = '1'\n\
        dependencies = ['six==1.16.0']\nscripts.hello = 'own:main'\n\
        [build-system]\nrequires = ['hatchling']\nbuild-backend = 'hatchling.build'\n\
        [tool.pixi.workspace]\nchannels = ['conda-forge']\nplatforms = ['linux-64']\nconda-pypi-map.conda-forge = 'map.json'\n\
        [tool.pixi]\ndependencies.python = '3.12.*'\npypi-dependencies.own = { path = '.', editable = true }\ntasks.greet = 'hello'\n");
    project.write("src/own/__init__.py", "import six\ndef main(): print(six.__version__)\n");
    project.edit("p.toml", "[stage.s]", "[stage.s]\nfiles = ['src', 'pyproject.toml']").sh("pixi lock").ok();
    project.ran("");
    assert_eq!(output(&project), "1.16.0");
    project.pipe("show s").ok().says("CPython 3.12.");
    project.sh(&format!("pipe fsck; test -z \"$(find {ENVIRONMENTS} -type f -links +1)\"")).ok();
}

#[test]
#[ignore = "needs pixi and conda-forge"]
fn pixis_activation_scripts_run_in_the_task_and_a_failure_shows() {
    let project = project("pixi = 'pixi.lock'", "echo $RATE $AFTER $OWN");
    project.write(
        "pixi.toml",
        "[workspace]\nchannels = ['conda-forge']\nplatforms = ['linux-64']\n[dependencies]\njq = '*'\n\
        [activation]\nscripts = ['set up/first.sh']\nenv.AFTER = 'after-$RATE'\n",
    );
    project.write("set up/first.sh", ". \"$PIXI_PROJECT_ROOT/more.sh\"\nexport OWN=script\n");
    project.write("more.sh", "export RATE=1\n");
    project.sh("pixi lock; pipe run p.toml").exits(1).says("the activation script set up/first.sh failed");
    project.edit(
        "p.toml",
        "[stage.s]",
        "[stage.s]\nfiles = ['more.sh']\nenv.OWN = 'stage'\nprobes = ['echo $RATE']",
    );
    for (rate, isolation) in [(1, "namespaces"), (2, "landlock")] {
        project.write("more.sh", &format!("export RATE={rate}\n"));
        project.sh(&format!("PIPE_ISOLATION={isolation} pipe run p.toml")).ok();
        assert_eq!(output(&project), format!("{rate} after-{rate} stage"));
    }
    assert_eq!(built(&project, ENVIRONMENTS), 1);
    assert_travels(&project);
}
