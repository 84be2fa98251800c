//! Edits to a tool's cache, and to a built environment.

use super::*;

#[test]
#[ignore = "needs uv"]
fn an_edit_in_the_users_venv_does_not_reach_a_build_through_uvs_cache() {
    let (project, _index) = locked(IMPORT);
    let clean = project.sh("UV_LINK_MODE=hardlink uv sync; pipe run p.toml").ok();
    assert!(!clean.err.contains("empty cache"), "{}", clean.err);
    let edit =
        "echo 'VERSION = 0' | tee -a .venv/lib/*/site-packages/lib.py; grep -rq 'VERSION = 0' $UV_CACHE_DIR";
    project.sh(&format!("{edit}; rm -r .pipe; pipe run p.toml")).ok().says("lib.py does not match");
    assert_eq!(output(&project), "1.0");
}

#[test]
#[ignore = "needs micromamba, pixi and conda-forge"]
fn an_edit_in_the_users_conda_environment_does_not_reach_a_build() {
    let micromamba = "micromamba create -qy --override-channels -c conda-forge -p $PWD/mine jq
        micromamba env export -p $PWD/mine --explicit > lock.txt";
    for (declaration, install) in [
        ("conda = 'lock.txt'", micromamba),
        ("pixi = 'pixi.lock'", "pixi install; ln -s .pixi/envs/default mine"),
    ] {
        let project = project(declaration, "(grep -c 'my edit' $CONDA_PREFIX/include/jq.h || true)");
        let cache = project.outside.join("cache");
        let project =
            project.with("MAMBA_ROOT_PREFIX", cache.display()).with("PIXI_CACHE_DIR", cache.display());
        project.write(
            "pixi.toml",
            "dependencies.jq = '*'\n[workspace]\nchannels = ['conda-forge']\nplatforms = ['linux-64']\n",
        );
        let clean = project.sh(&format!("{install}; pipe run p.toml")).ok();
        assert!(!clean.err.contains("empty cache"), "{}", clean.err);
        let edit = "echo '// my edit' >> mine/include/jq.h; grep -rq --include jq.h 'my edit' $OUTSIDE/cache";
        project.sh(&format!("{edit}; rm -r .pipe; pipe run p.toml")).ok().says("jq.h does not match");
        assert_eq!(output(&project), "0", "{declaration}");
    }
}

#[test]
#[ignore = "needs uv"]
fn an_edit_to_a_built_environment_is_noticed_and_undone() {
    let (project, _index) = locked(IMPORT);
    project.ran("");
    let site = format!("{ENVIRONMENTS}/*/env/lib/*/site-packages");
    let edit = format!("sed -i s/1.0/9.0/ {site}/lib.py");
    project
        .edit("p.toml", "print(", "print( ")
        .sh(&format!("{edit}; pipe run p.toml"))
        .ok()
        .says("lib.py was edited");
    assert_eq!(output(&project), "1.0");
    project.sh(&format!("{edit}; pipe verify")).ok().says("lib.py was edited");
    project.pipe("fsck").ok();

    // Only a reading of every file shows this one.
    let bytecode = format!("sed -i s/1[.]0/9.0/ {site}/__pycache__/lib.*");
    project.sh(&format!("{bytecode}; pipe verify")).ok().says(".pyc was edited");
    project.sh(&format!("{bytecode}; pipe fsck --dry-run")).exits(5).says(".pyc was edited");
    assert_eq!(built(&project, ENVIRONMENTS), 1);
    project.pipe("fsck").exits(5);
    assert_eq!(built(&project, ENVIRONMENTS), 0);

    // New times alone, as in a restored CI cache, need no build.
    project.sh(&format!("pipe verify; find {ENVIRONMENTS} -type f -exec touch {{}} +")).ok();
    assert!(!project.pipe("shell p.toml s -- true").ok().err.contains("building"));
}
