//! The memory limit of this process's control group, as a container or a batch system sets it.

use std::fs;
use std::path::Path;

/// In bytes.
pub(super) fn memory_limit() -> Option<u64> {
    // Where that cannot be read, a container's limit is still at the top.
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_else(|_| "0::/".to_owned());
    least_limit(&groups, Path::new("/sys/fs/cgroup"))
}

/// Every group above the process's own limits it too. Slurm sets a job's limit some levels up.
fn least_limit(groups: &str, mount: &Path) -> Option<u64> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (top, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (mount.join("memory"), "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let read =
            |group: &Path| fs::read_to_string(top.join(group).join(file)).ok()?.trim().parse::<u64>().ok();
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(read).min()
    };
    groups.lines().filter_map(limit_of).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_limit_above_the_process_counts_in_both_versions() {
        let mount = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("slurm/job_7/memory.max", "4096\n"),
            ("slurm/job_7/step_0/memory.max", "max\n"),
            ("slurm/job_8/memory.max", "1\n"),
            ("memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("memory/slurm/job_7/memory.limit_in_bytes", "2048\n"),
        ] {
            let path = mount.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let limit = |groups| least_limit(groups, mount.path());
        assert_eq!(limit("0::/slurm/job_7/step_0/task_0\n"), Some(4096));
        assert_eq!(limit("5:cpu,cpuacct:/slurm/job_8\n4:memory:/slurm/job_7/step_0\n0::/\n"), Some(2048));
        assert_eq!(limit("0::/user.slice\n"), None);
    }
}
