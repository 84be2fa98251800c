//! Where data comes from.

use crate::project::*;
use sha2::{Digest, Sha256};
use std::io::{BufRead, BufReader, Write};

const READ: &str = "\n[stage.s]\nrun = 'find {{ inputs.d }} -type f | sort | xargs cat > o'\ninputs.d = 'd'\noutputs.o = 'o'\n\
                    [stage.seal]\nuses = 'seal'\ninputs.o = 's.o'\ngates.g = 'true'";

#[test]
fn a_url_is_fetched_once_and_checked() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/data.txt", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().take(2) {
            BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .for_each(drop);
            stream
                .write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\nhello")
                .unwrap();
        }
    });
    let sha256: String = Sha256::digest("hello").iter().map(|byte| format!("{byte:02x}")).collect();
    let project =
        Project::new(&format!("source.d = {{ url = '{url}', sha256 = '{}' }}{READ}", "0".repeat(64)))
            .with("NO_PROXY", "127.0.0.1");
    project.pipe("run p.toml").exits(2).says(&sha256);
    project.edit("p.toml", &"0".repeat(64), &sha256).ran("");
    server.join().unwrap();
    assert!(project.ran("").is_empty() && project.read("outputs/p/s/o") == "hello");
}

#[test]
fn a_git_source_is_the_tree_at_its_commit_less_its_holdout() {
    let project = Project::empty();
    let commit = "cd $OUTSIDE; git init -q; echo one > a; echo secret > held; git add -A; git -c user.name=t -c user.email=t@example.org commit -qm m; echo two > a; git rev-parse HEAD";
    let rev = project.sh(commit).ok().out;
    project
        .write(
            "p.toml",
            &format!("source.d = {{ git = '$OUTSIDE', rev = '{}', holdout = ['held'] }}{READ}", rev.trim()),
        )
        .ran("");
    assert_eq!(project.read("outputs/p/s/o"), "one\n");
    project.edit("p.toml", rev.trim(), "main").pipe("run p.toml").exits(2);
}

#[test]
fn a_snapshot_replays_after_the_original_is_gone() {
    let project = Project::new(&format!("source.d.path = 'nowhere'{READ}"));
    project.pipe("run p.toml").exits(2).says("nowhere");
    project.write("../outside/d/a", "x").ran("--source d=$OUTSIDE/d");
    assert_eq!(project.sh("rm -r $OUTSIDE/d p.toml; pipe verify --json").ok().grades(), ["identical"]);
}

#[test]
fn a_source_in_place_is_not_stored_and_must_stay_as_it_is() {
    let project = Project::new(&format!("source.d = {{ path = 'd', snapshot = false }}{READ}"));
    project.write("d/a", "left").write("d/b", "right").ran("");
    assert!(!project.object("left").exists());
    project.pipe("verify").ok();
    assert_ne!(project.sh("mv d e; pipe verify").code, 0);
    project.pipe("verify --source d=e").ok();

    project.sh("mv e d").ok();
    project.edit(
        "p.toml",
        "'find",
        "'touch $OUTSIDE/reading; until [ -e $OUTSIDE/go ]; do sleep 0.02; done; find",
    );
    let run = project.start("run p.toml");
    eventually(|| project.has("../outside/reading"));
    project.write("d/a", "moved").write("../outside/go", "");
    run.wait().exits(5).says("changed");
}

#[test]
fn a_task_that_reads_one_file_in_place_checks_that_file_alone() {
    let project = Project::new(
        "source.d = { path = 'd', snapshot = false }\n[stage.s]\ninputs.a = 'd/sub/a'\noutputs.o = 'o'\n\
         run = 'touch $OUTSIDE/reading; until [ -e $OUTSIDE/go ]; do sleep 0.02; done; cat {{ inputs.a }} > o'",
    );
    project.write("d/sub/a", "mine").write("d/sub/b", "other");
    let run_while_changing = |path: &str| {
        project.sh("rm -rf .pipe $OUTSIDE/*").ok();
        let run = project.start("run p.toml");
        eventually(|| project.has("../outside/reading"));
        project.write(path, "changed").write("../outside/go", "");
        run.wait()
    };
    run_while_changing("d/sub/b").ok();
    assert_eq!(project.read("outputs/p/s/o"), "mine");
    run_while_changing("d/sub/a").exits(5).says("changed during the run");
}

#[test]
fn a_part_in_place_may_link_to_the_rest_of_its_source_and_lacks_its_holdout() {
    let manifest = format!("source.d = {{ path = 'd', snapshot = false, holdout = ['sub/held'] }}{READ}");
    let project = Project::new(&manifest.replace("inputs.d = 'd'", "inputs.d = 'd/sub'"));
    project.write("d/sub/a", "1").write("d/sub/held", "secret").write("d/far/b", "2");
    project.sh("ln -s ../far d/sub/link; pipe run p.toml s").ok();
    assert_eq!(project.read("outputs/p/s/o"), "12");
}

#[test]
fn no_marker_hides_a_part_of_a_source_or_of_files() {
    let as_files = "[stage.s]\nrun = 'find d -type f | sort | xargs cat > o'\nfiles = ['d']\noutputs.o = 'o'";
    for manifest in [&format!("source.d.path = 'd'{READ}"), as_files] {
        let project = Project::new(&manifest.replace("-type f", "-name \"*.txt\""));
        project.write("q.toml", "stage.e = { run = 'echo 1 > a.txt', outputs.a = 'a.txt' }");
        project.write("d/3/.pipe-view", "").write("d/3/a.txt", "3\n").write("d/4/.pipe/a.txt", "4\n");
        project.sh("pipe run q.toml; cp -r outputs/q d/1; mv outputs/q d/2").ok();
        project.ran("");
        assert_eq!(project.read("outputs/p/s/o"), "1\n1\n3\n4\n");
    }
}

#[test]
fn what_a_run_writes_is_no_part_of_a_source_or_of_files_that_take_the_whole_project() {
    let project = Project::new(&format!("source.d.path = '.'{READ}"));
    assert_eq!(project.ran(""), ["s", "seal"]);
    assert!(project.ran("").is_empty());
    let project = Project::new("stage.s = { run = 'ls > o', files = ['.'], outputs.o = 'o' }");
    assert_eq!(project.ran("--outputs shown"), ["s"]);
    assert!(project.ran("").is_empty() && project.ran("").is_empty());
}

#[test]
#[allow(unsafe_code)]
fn a_change_through_a_memory_map_is_noticed() {
    use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
    for parent in [env!("CARGO_TARGET_TMPDIR"), "/dev/shm"] {
        let mut file = tempfile::NamedTempFile::new_in(parent).unwrap();
        file.write_all(b"-").unwrap();
        let project = Project::new(&format!("source.d.path = '{}'{READ}", file.path().display()));
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: this is a new map of a file of one byte, which nothing shortens.
        let map = unsafe { mmap(std::ptr::null_mut(), 1, access, MapFlags::SHARED, &file, 0) }.unwrap();
        for letter in ["A", "B", "C"] {
            // SAFETY: the byte is mapped, and nothing else in this process refers to it.
            unsafe { map.cast::<u8>().write_volatile(letter.as_bytes()[0]) };
            // A file that has only just changed is never cached, which would prove nothing.
            std::thread::sleep(std::time::Duration::from_millis(100));
            project.ran("");
            assert_eq!(project.read("outputs/p/s/o"), letter, "in {parent}");
        }
        // SAFETY: it is not used again.
        unsafe { munmap(map, 1) }.unwrap();
    }
}
