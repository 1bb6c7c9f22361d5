//! Children that do not outlive the doctor, nor hold it up.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{self, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

/// How often a child is looked at.
pub(crate) const POLL: Duration = Duration::from_millis(5);
/// How long a child has to end after each signal. One that is stuck in the driver never does.
const GRACE: Duration = Duration::from_secs(3);

/// The process group of the one child that there is at a time, or 0.
static GROUP: AtomicI32 = AtomicI32::new(0);

extern "C" fn end_with_child(signal: i32) {
    if let Some(group) = Pid::from_raw(GROUP.load(SeqCst)) {
        let _ = kill_process_group(group, Signal::KILL);
    }
    // SAFETY: both calls are allowed in a signal handler.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

/// A command in a process group of its own, which dropping this ends.
pub(crate) struct Child {
    process: process::Child,
    errors: File,
}

impl Child {
    pub(crate) fn start(mut command: Command) -> io::Result<Self> {
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            // SAFETY: the handler only reads an atomic and makes system calls.
            unsafe { libc::signal(signal, end_with_child as *const () as libc::sighandler_t) };
        }
        let errors = tempfile::tempfile()?;
        command.stdin(Stdio::null()).stdout(Stdio::null());
        let process = command
            .stderr(errors.try_clone()?)
            .process_group(0)
            .spawn()?;
        GROUP.store(process.id() as i32, SeqCst);
        Ok(Self { process, errors })
    }

    pub(crate) fn ended(&mut self) -> io::Result<Option<ExitStatus>> {
        self.process.try_wait()
    }

    /// `status`, with the last line that the child printed on its standard error.
    pub(crate) fn describe_end(&mut self, status: ExitStatus) -> io::Result<String> {
        let length = self.errors.metadata()?.len();
        self.errors
            .seek(io::SeekFrom::Start(length.saturating_sub(1000)))?;
        let mut tail = Vec::new();
        self.errors.read_to_end(&mut tail)?;
        Ok(match String::from_utf8_lossy(&tail).trim().lines().last() {
            Some(line) => format!("{status}, after printing: {line}"),
            None => status.to_string(),
        })
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let group = Pid::from_child(&self.process);
        for signal in [Signal::TERM, Signal::KILL] {
            if kill_process_group(group, signal).is_err() {
                break;
            }
            let start = Instant::now();
            while start.elapsed() < GRACE && test_kill_process_group(group).is_ok() {
                let _ = self.process.try_wait();
                sleep(POLL);
            }
        }
        GROUP.store(0, SeqCst);
    }
}
