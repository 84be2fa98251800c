//! What `/proc` says of a process. It may end at any moment, and then has nothing open.

use foldhash::HashMap;
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal};
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

#[derive(Debug)]
pub(super) struct Process {
    pub id: Pid,
    parent: i32,
    pub name: String,
    /// Whether it is running, or waits for a processor or a disk.
    pub is_active: bool,
    /// The CPU time of all its threads, in clock ticks.
    pub ticks: u64,
    pub files: Vec<OpenFile>,
}

#[derive(Debug)]
pub(super) struct OpenFile {
    /// In `/proc`.
    link: PathBuf,
    /// As the process sees it. For a pipe with no name, `pipe:[INODE]`.
    pub path: PathBuf,
    pub is_written: bool,
}

/// The children of each process.
pub(super) struct Family(HashMap<i32, Vec<Process>>);

impl Family {
    /// Empty where `/proc` belongs to another PID namespace, whose ids mean nothing here.
    pub fn read() -> Self {
        let mut children = HashMap::<i32, Vec<Process>>::default();
        if fs::read_link("/proc/self").is_ok_and(|id| id == Path::new(&std::process::id().to_string())) {
            let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
            for process in
                entries.filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?))
            {
                children.entry(process.parent).or_default().push(process);
            }
        }
        Self(children)
    }

    /// Their files are read after their state, so they are at least as new.
    pub fn take_children(&mut self, parent: Pid) -> Vec<Process> {
        let mut children = self.0.remove(&parent.as_raw_pid()).unwrap_or_default();
        for child in &mut children {
            let entries = fs::read_dir(format!("/proc/{}/fd", child.id.as_raw_pid())).into_iter().flatten();
            child.files = entries.flatten().filter_map(|entry| OpenFile::read(entry.path())).collect();
        }
        children
    }
}

impl Process {
    fn read(id: i32) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{id}/stat")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let (name, rest) = text.split_once(" (")?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split(' ').collect();
        // proc_pid_stat(5) numbers the fields from 1, and the state is the third.
        let field = |number: usize| fields.get(number - 3).copied();
        let user_ticks: u64 = field(14)?.parse().ok()?;
        let system_ticks: u64 = field(15)?.parse().ok()?;
        Some(Self {
            id: Pid::from_raw(id)?,
            parent: field(4)?.parse().ok()?,
            name: name.to_owned(),
            is_active: matches!(field(3)?, "R" | "D"),
            ticks: user_ticks + system_ticks,
            files: Vec::new(),
        })
    }

    /// The pipes that it takes its input from: its stdin, and those with a name. Any other is the way in
    /// which a program talks to its own threads and children.
    pub fn input_pipes(&self) -> impl Iterator<Item = &OpenFile> {
        self.files.iter().filter(|file| {
            !file.is_written
                && (file.link.ends_with("0") || file.path.is_absolute())
                && fs::metadata(&file.link).is_ok_and(|metadata| metadata.file_type().is_fifo())
        })
    }

    pub fn written_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().filter(|file| file.is_written).map(|file| &file.path)
    }

    pub fn kill(&self) {
        let _ = rustix::process::kill_process(self.id, Signal::KILL);
    }
}

impl OpenFile {
    fn read(link: PathBuf) -> Option<Self> {
        // The link's own permissions say how the file was opened.
        let is_written = fs::symlink_metadata(&link).ok()?.mode() & 0o200 != 0;
        Some(Self { path: fs::read_link(&link).ok()?, link, is_written })
    }

    /// For a pipe.
    pub fn has_unread_bytes(&self) -> bool {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let count = rustix::fs::open(&self.link, flags, Mode::empty()).and_then(rustix::io::ioctl_fionread);
        count.is_ok_and(|count| count > 0)
    }
}
