//! Wheels on this machine, which get built again under the same name.

use super::*;

const WHEEL: &str = "w/linter-1.0-py3-none-any.whl";

/// Writes the wheel, as the index's but with another `VERSION`. Its `RECORD` holds the new hash.
fn rebuild(project: &Project, word: &str) {
    let script = format!(
        "mkdir -p w $OUTSIDE/{word}; cd $OUTSIDE/{word}; python3 -m zipfile -e ../index/linter/*.whl .
        echo 'VERSION = \"{word}\"' > linter.py
        hash=$(python3 -c 'import base64, hashlib, sys; print(base64.urlsafe_b64encode(hashlib.sha256(sys.stdin.buffer.read()).digest()).decode())' < linter.py)
        sed -i \"s/^linter.py,.*/linter.py,sha256=$hash,/\" */RECORD
        python3 -m zipfile -c $OLDPWD/{WHEEL} *"
    );
    project.sh(&script).ok();
}

fn with_wheel() -> (Project, Running) {
    let (project, index) = locked("python -c 'import linter; print(linter.VERSION)'");
    project.edit("pyproject.toml", "lib==1.0", "linter");
    rebuild(&project, "one");
    (project, index)
}

#[test]
#[ignore = "needs uv"]
fn a_wheel_that_no_longer_has_its_locked_hash_is_refused() {
    let (project, _index) = with_wheel();
    project.sh(&format!("uv add --no-sync ./{WHEEL}; pipe run p.toml")).ok();
    rebuild(&project, "two");
    for command in ["run", "check"] {
        project.pipe(&format!("{command} p.toml")).exits(2).says("does not have the hash");
    }
    project.sh("uv lock --upgrade-package linter; pipe run p.toml").ok();
    assert_eq!(output(&project), "two");
}

#[test]
#[ignore = "needs uv"]
fn a_wheel_with_no_locked_hash_is_keyed_by_its_bytes() {
    let lists = [
        "--no-index\n-f w\nlinter==1.0".to_owned(),
        format!("./{WHEEL}"),
        format!("linter @ file://ROOT/{WHEEL}"),
    ];
    for list in lists.iter().map(Some).chain([None]) {
        let (project, _index) = with_wheel();
        if let Some(list) = list {
            project.write("r.txt", &list.replace("ROOT", &project.root.to_string_lossy()));
            project.edit("p.toml", "uv = 'uv.lock'", "requirements = 'r.txt'");
        } else {
            project.sh("printf '[tool.uv]\\nfind-links = [\"w\"]\\nno-index = true\\n' >> pyproject.toml; rm uv.lock; uv lock").ok();
        }
        project.sh("pipe run p.toml; pipe export -o $OUTSIDE/seal.tar").ok();
        assert_eq!(output(&project), "one", "{list:?}");
        let check = "pipe check p.toml --seal $OUTSIDE/seal.tar --store $OUTSIDE/none";
        project.sh(&format!("mv w v; {check}; mv v w; touch {WHEEL}")).ok();
        assert!(project.ran("").is_empty());

        rebuild(&project, "two");
        project.sh(&format!("! {check}")).ok();
        project.pipe("status p.toml").ok().says("linter: another build");
        project.ran("");
        assert_eq!(output(&project), "two", "{list:?}");
        let verify = project.sh(&format!("rm -r {ENVIRONMENTS}; pipe verify $OUTSIDE/seal.tar --trust"));
        verify.exits(1).says("the local file of linter is not the one in the key");
    }
}
