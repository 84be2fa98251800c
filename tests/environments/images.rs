//! `image` environments, from a registry on loopback. `tests/services/podman` tries Podman, in a guest.

use super::*;

/// A project whose image is the registry's first.
fn with_image(command: &str) -> (Project, Running) {
    let project = project("image = 'IMAGE'", command);
    project.sh("which apptainer").ok();
    let (registry, _) = serve(&project, "registry");
    project.edit("p.toml", "IMAGE", &reference(&project, 1));
    let cache = project.outside.join("apptainer");
    (project.with("APPTAINER_CACHEDIR", cache.display()).with("APPTAINER_NOHTTPS", 1), registry)
}

fn reference(project: &Project, number: u32) -> String {
    project.read(&format!("../outside/registry/{number}"))
}

#[test]
#[ignore = "needs Apptainer, docker-registry and busybox-static"]
fn an_image_is_keyed_by_its_digest_and_travels() {
    let (project, registry) = with_image("cat /etc/marker");
    project.edit("p.toml", "[stage.s]", "[stage.s]\nprobes = ['cat /etc/marker']").ran("");
    assert_eq!(output(&project), "1");
    assert!(project.edit("p.toml", "tiny@", "tiny:v1@").ran("").is_empty());
    project.edit("p.toml", &reference(&project, 1).replace('@', ":v1@"), &reference(&project, 2));
    project.sh("PIPE_ISOLATION=landlock pipe run p.toml").ok();
    assert_eq!(output(&project), "2");
    assert_travels(&project);
    drop(registry);
    project.sh("rm -r .pipe $OUTSIDE/apptainer; pipe run p.toml").exits(1).says("apptainer failed");
}

#[test]
#[ignore = "needs Apptainer, docker-registry and busybox-static"]
fn an_image_file_is_keyed_by_its_bytes_and_travels() {
    let (project, _registry) = with_image("(cat /etc/marker; ls)");
    project.edit("p.toml", &reference(&project, 1), "images/tool.sif");
    for number in [1, 2] {
        project
            .sh(&format!(
                "mkdir -p images; apptainer build -F images/tool.sif $OUTSIDE/registry/root{number}"
            ))
            .ok();
        project.ran("");
        assert_eq!(output(&project), format!("{number}\no"));
    }
    project.sh("touch images/tool.sif").ok();
    assert!(project.ran("").is_empty());
    assert_travels(&project);
}

#[test]
#[ignore = "needs Apptainer, docker-registry and busybox-static"]
fn a_task_in_an_image_sees_what_it_declares_and_dies_with_pipe() {
    let script = "(cat {{ inputs.a }} {{ inputs.b }} code; echo \"$WORD $TOKEN ${UNPASSED-absent}\"; touch $PIPE_RESUME/x $TMPDIR/x
        for path in {{ inputs.a }} {{ inputs.b }}; do touch $path || echo read-only; done; ls $ROOT || echo hidden)";
    let (project, _registry) = with_image(script);
    project.edit("p.toml", "[stage.s]", &format!(
        "[source]\na.path = 'a,\"x:y'\nb = {{ path = 'b', snapshot = false }}\n[stage.s]\ninputs = {{ a = 'a', b = 'b' }}\n\
         files = ['code']\npass_env = ['TOKEN']\nenv = {{ WORD = 'a, $(b)', ROOT = '{}' }}",
        project.root.display()
    ));
    project.write("a,\"x:y", "a\n").write("b", "b\n").write("code", "c\n");
    project.sh("TOKEN=t UNPASSED=1 APPTAINERENV_UNPASSED=1 APPTAINER_BIND=$PWD pipe run p.toml").ok();
    assert_eq!(output(&project), "a\nb\nc\na, $(b) t absent\nread-only\nread-only\nhidden");

    let seconds = format!("9{}", std::process::id());
    project.edit("p.toml", script, "false | true").pipe("run p.toml").exits(1);
    project.edit("p.toml", "false | true", &format!("sleep {seconds}"));
    let sleeps = || {
        let processes = std::fs::read_dir("/proc").unwrap().flatten();
        let mut lines = processes.flat_map(|process| std::fs::read(process.path().join("cmdline")));
        lines.any(|line| line == format!("sleep\0{seconds}\0").as_bytes())
    };
    let run = project.start_sh("TOKEN=t exec pipe run p.toml");
    eventually(sleeps);
    run.kill();
    eventually(|| !sleeps());
}

/// A stand-in for the client, which notes its arguments and reaches no daemon.
#[test]
fn dockers_container_is_removed_when_pipe_dies() {
    let project = project(&format!("image = 'registry.example/tool@sha256:{}'", "a".repeat(64)), "true");
    project.edit("p.toml", "[stage.s]", "[stage.s]\npass_env = ['TOKEN']");
    project.write(
        "../outside/bin/docker",
        "#!/bin/sh\necho \"$@\" > $OUTSIDE/$1\n[ $1 != run ] || exec /bin/sleep 1000\n",
    );
    let run = project.start_sh(&format!(
        "chmod +x $OUTSIDE/bin/docker; TOKEN=s3cret PATH=$OUTSIDE/bin exec {PIPE} run p.toml"
    ));
    let written = |file: &str| project.has(file) && project.read(file).ends_with('\n');
    eventually(|| written("../outside/run"));
    let arguments = project.read("../outside/run");
    assert!(
        arguments.contains("--env=TOKEN ") && !arguments.contains("s3cret") && arguments.contains("--user=")
    );
    assert!(!project.has("../outside/rm"));
    run.kill();
    eventually(|| written("../outside/rm"));
    let name = arguments.split(' ').find_map(|word| word.strip_prefix("--name=")).unwrap();
    assert_eq!(project.read("../outside/rm"), format!("rm --force {name}\n"));
}
