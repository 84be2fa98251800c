//! A lock is behind its project exactly until the real tool has made it again.

use super::*;

/// Each version of the project file is refused with the lock of the one before, and accepted with its own.
#[track_caller]
fn assert_each_needs_a_lock(
    project: &Project,
    file: &str,
    lock: &str,
    versions: impl Iterator<Item = String>,
) {
    for version in versions {
        let refused = project.write(file, &version).pipe("status p.toml");
        assert!(refused.err.contains("is out of date"), "{version}\n{}", refused.err);
        refused.exits(2);
        let accepted = project.sh(&format!("{lock}; pipe status p.toml"));
        assert!(!accepted.err.contains("is out of date"), "{version}\n{}", accepted.err);
        accepted.ok();
    }
}

#[test]
#[ignore = "needs uv"]
fn each_of_uvs_sources_and_settings_is_held_to_the_lock() {
    let (project, _index) = locked("true");
    let index = project.read("../outside/index/address");
    // uv asks no build back end about a package whose file says all.
    for folder in ["fork", "libs/fork", "../outside/git"] {
        project.write(&format!("{folder}/pyproject.toml"), "[project]\nname = 'lib'\nversion = '1.0'\n");
    }
    project.write(
        "member/pyproject.toml",
        "[project]\nname = 'member'\nversion = '1'\ndependencies = ['linter']\n",
    );
    let commit = "git init -q; git add .; git -c user.name=a -c user.email=a@example.org commit -qm one; git tag a/1; git tag b";
    project
        .sh(&format!(
            "cp -r $OUTSIDE/index/lib w; cp -r w v; ln -s . $OUTSIDE/index/other; cd $OUTSIDE/git; {commit}"
        ))
        .ok();
    let git = format!("file://{}/git", project.outside.display());
    let pinned = |path: &str| {
        format!("sources.lib.index = 'i'\nindex = [{{ name = 'i', url = '{index}{path}', explicit = true }}]")
    };
    let settings = [
        "sources.lib.path = 'w/lib-1.0-py3-none-any.whl'",
        "sources.lib = { path = './fork', editable = true }",
        "sources.lib.path = 'libs/fork/'",
        &format!("sources.lib = {{ git = '{git}', tag = 'a/1' }}"),
        &format!("sources.lib = {{ git = '{git}', tag = 'b' }}"),
        &format!("sources.lib.git = '{git}'"),
        &format!(
            "sources.lib = [{{ url = '{index}/lib/lib-1.0-py3-none-any.whl', marker = 'os_name == \"posix\"' }}]"
        ),
        &pinned("/other"),
        &pinned("/other/other"),
        "sources.lib.path = 'fork'\nno-sources = true",
        "exclude-dependencies = ['Base']",
        "exclude-dependencies = [{ package.name = 'lib', dependencies = ['base'] }]",
        "",
        "override-dependencies = ['lib==2.0']",
        "override-dependencies = [{ package.name = 'lib', dependencies = ['base>0'] }]",
        "constraint-dependencies = ['base<2']",
        "build-constraint-dependencies = ['base<2']",
        "dependency-metadata = [{ name = 'lib', version = '1.0', requires-dist = ['Linter >=1, <2'] }]",
        "resolution = 'lowest'",
        "prerelease = 'allow'",
        "prerelease-package.lib = 'allow'",
        "fork-strategy = 'fewest'",
        "package = true",
        "package = false\nworkspace.members = ['member']",
        "workspace.members = ['m*']\nsources.linter.path = '../outside/index/linter/linter-1.0-py3-none-any.whl'",
        "",
    ];
    let base = project.read("pyproject.toml");
    let with_settings = settings.iter().map(|setting| format!("{base}[tool.uv]\n{setting}\n"));
    let others = [
        base.replace(">=3.9", ">=3.8"),
        base.replace("version = '1'", "version = '2'"),
        base.replace("==1.0", &format!(" @ git+{git}@a/1")),
        base.replace("==1.0", &format!(" @ {index}/lib/lib-1.0-py3-none-any.whl")),
        format!(
            "{base}[dependency-groups]\nnew = ['linter']\nold = ['base']\n[tool.uv.dependency-groups]\nnew.requires-python = '>=3.99'\n"
        ),
        base.clone(),
    ];
    assert_each_needs_a_lock(&project, "pyproject.toml", "uv lock", with_settings.chain(others));

    let with_links = |folder| format!("{base}[tool.uv]\nfind-links = ['{folder}']\n");
    project.write("pyproject.toml", &with_links("w")).sh("rm uv.lock; uv lock; pipe status p.toml").ok();
    assert_each_needs_a_lock(&project, "pyproject.toml", "uv lock", [with_links("v")].into_iter());
}

#[test]
#[ignore = "needs pixi and conda-forge"]
fn pixis_builds_and_options_are_held_to_the_lock() {
    let project = project("pixi = 'pixi.lock'", "true");
    let manifest = |(setting, build)| {
        format!(
            "[workspace]\nchannels = ['conda-forge']\nplatforms = ['linux-64']\n{setting}\n[dependencies]\n\
             _openmp_mutex = {{ version = '>=4.5', build = '{build}', build-number = '>=1', channel = 'conda-forge' }}\n"
        )
    };
    project.write("pixi.toml", &manifest(("", "*_gnu"))).sh("pixi lock; pipe status p.toml").ok();
    let versions = [
        ("", "*_llvm"),
        ("channel-priority = 'disabled'", "*_llvm"),
        ("solve-strategy = 'lowest-direct'", "*_llvm"),
        ("", "*_llvm"),
    ];
    assert_each_needs_a_lock(&project, "pixi.toml", "pixi lock", versions.into_iter().map(manifest));
}
