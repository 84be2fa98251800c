//! A kill, a failed write or a power cut at each step of a commit or a gc leaves each result whole or absent.

use crate::project::*;
use std::collections::HashSet;
use std::path::Path;

/// Injects `fault` at the first, second, … call of each kind in each thread, until none is left to hit.
fn sweep(prepare: &str, command: &str, calls: &[&str], fault: &str) {
    for call in calls {
        for nth in 1.. {
            let project = Project::sealed().with("PIPE_ISOLATION", "none");
            project.sh(prepare).ok();
            let run = project.sh(&format!("exec strace -f -b execve -o ../trace -e trace={call} -e inject={call}:{fault}:when={nth} pipe {command}"));
            let trace = project.read("../trace");
            if !trace.contains("INJECTED") && !trace.contains("killed by SIGKILL") {
                assert!(nth > 1, "{command} makes no {call} call");
                break;
            }
            let place = format!("{fault} at {call} {nth}: {}", run.err);
            assert!([-1, 0, 1].contains(&run.code), "{place}");
            assert!(
                run.code != 0 || command != "run p.toml" || project.pipe("check p.toml").code == 0,
                "{place}"
            );
            let after = project
                .sh("pipe fsck; pipe run p.toml; pipe verify --no-replay; cat outputs/p/measure/report.json");
            assert!(after.code == 0 && after.out.ends_with("{\"lines\": 3}\n"), "{place}\n{}", after.err);
        }
    }
}

const NAMING: [&str; 3] = ["fsync", "/^rename", "/^link"];
const OLD_SEAL: &str = "cp data.txt ../kept; echo d >> data.txt; pipe run p.toml --json | grep -m1 -o '\"id\": \"[^\"]*' | cut -c8- > ../old; \
                        cp ../kept data.txt; pipe run p.toml";

#[test]
#[ignore = "needs strace"]
fn a_kill_at_each_step_of_a_commit() {
    sweep("true", "run p.toml", &NAMING, "signal=KILL");
}

#[test]
#[ignore = "needs strace"]
fn an_io_error_at_each_step_of_a_commit() {
    sweep("true", "run p.toml", &NAMING, "error=EIO");
}

#[test]
#[ignore = "needs strace"]
fn a_full_disk_at_each_write() {
    sweep("true", "run p.toml", &["write", "/^mkdir"], "error=ENOSPC");
}

#[test]
#[ignore = "needs strace"]
fn a_fault_at_each_step_of_a_gc() {
    for fault in ["signal=KILL", "error=EIO", "error=ENOSPC"] {
        sweep(OLD_SEAL, "gc --unused --forget $(cat ../old)", &["fsync", "/^unlink"], fault);
    }
}

/// Follows a trace as a disk would that loses all that was not synced. At every step, nothing may have a
/// name that a power cut could keep, unless its bytes and all that it rests on would be kept too.
fn assert_safe_at_every_step(trace: &str, store: &Path) -> usize {
    const ORDER: [&str; 6] = ["objects", "receipts", "results", "seals", "forgotten", "ledger"];
    let rank = |path: &Path| ORDER.iter().position(|folder| path.starts_with(store.join(folder)));
    let (mut synced, mut written, mut loose, mut named) =
        (HashSet::new(), HashSet::new(), HashSet::<&Path>::new(), 0);
    for line in trace.lines().filter(|line| !line.contains("= -1")) {
        let Some((call, rest)) = line.split_once(' ').and_then(|(_, rest)| rest.trim().split_once('('))
        else {
            continue;
        };
        let quoted: Vec<&Path> = rest.split('"').skip(1).step_by(2).map(Path::new).collect();
        let open = rest.split(['<', '>']).nth(1).map(Path::new);
        match (call, &quoted[..]) {
            ("write", _) => drop((open.map(|path| synced.remove(path)), written.extend(open))),
            ("fsync", _) => drop((synced.extend(open), loose.retain(|name| name.parent() != open))),
            ("syncfs", _) => drop((synced.extend(written.iter().copied()), loose.clear())),
            ("mkdir" | "mkdirat", [folder]) if rank(folder).is_some() => drop(loose.insert(folder)),
            ("unlink" | "unlinkat", [gone]) if rank(gone) == Some(0) => {
                assert!(loose.is_empty(), "{line} comes before {loose:?} is durable");
                named += 1;
            }
            (_, [from, to]) if rank(to).is_some() => {
                assert!(synced.contains(from), "{line} names bytes that are not durable");
                assert!(
                    loose.iter().all(|name| rank(name) >= rank(to)),
                    "{line} comes before {loose:?} is durable"
                );
                loose.insert(to);
                named += 1;
            }
            (_, [_, to]) => drop(written.insert(*to)),
            _ => {}
        }
    }
    assert!(loose.is_empty(), "it ended before {loose:?} was durable");
    named
}

#[test]
#[ignore = "needs strace"]
fn a_power_cut_at_any_step_loses_only_whole_results() {
    let project = Project::sealed().with("PIPE_ISOLATION", "none");
    project.edit("p.toml", "[stage.count]", "[stage.many]\nrun = 'mkdir d; for n in $(seq 60); do echo $n x > d/$n; done'\noutputs.d = 'd'\n[stage.count]");
    let traced = |command: &str| {
        project.sh(&format!("strace -f -y -s 0 -b execve -o ../trace -e trace=write,fsync,syncfs,/^rename,/^link,/^mkdir,/^unlink pipe {command}")).ok();
        assert_safe_at_every_step(&project.read("../trace"), &project.root.join(".pipe"))
    };
    assert!(traced("run p.toml -j 1") > 70);
    assert!(traced("freeze p.toml") > 0);
    project.sh(OLD_SEAL).ok();
    assert!(traced("gc --unused --forget $(cat ../old)") > 1);
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn a_full_disk_exits_1_names_the_path_and_damages_nothing() {
    let script = "mkdir disk; mount -t tmpfs -o size=300k none disk; export PIPE_STORE=disk/store; pipe run p.toml; cp data.txt kept; \
                  seq 200000 > data.txt; pipe run p.toml || echo exit $?; pipe fsck; cp kept data.txt; \
                  pipe verify || echo; pipe run p.toml; pipe verify";
    Project::sealed()
        .sh(&format!("unshare -m bash -euc '{script}'"))
        .ok()
        .says("exit 1")
        .says("No space left")
        .says("data.txt")
        .says("made no seal");
}
