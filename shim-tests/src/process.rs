//! Child processes that cannot hang a test or outlive it.

use std::fmt;
use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid,
};
use tempfile::NamedTempFile;

/// Generous, since it only tells a hang from a busy machine.
pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(120);

fn poll(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > limit {
            return false;
        }
        sleep((start.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(50)));
    }
    true
}

/// Waits for a condition, and fails the test if it never holds.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(poll(TIME_LIMIT, condition), "gave up waiting until {what}");
}

/// How a process ended and what it printed.
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    command: String,
}

impl Output {
    /// Fails the test unless the status is 0.
    #[track_caller]
    pub fn assert_success(&self) {
        assert!(self.status.success(), "{self}");
    }

    /// Fails the test unless this signal ended the process.
    #[track_caller]
    pub fn assert_killed_by(&self, signal: Signal) {
        assert_eq!(self.status.signal(), Some(signal.as_raw()), "{self}");
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}\nended with {}", self.command, self.status)?;
        for (name, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            let lines: Vec<_> = text.lines().collect();
            let tail = &lines[lines.len().saturating_sub(30)..];
            writeln!(f, "--- end of {name}\n{}", tail.join("\n"))?;
        }
        Ok(())
    }
}

/// Kills the child's group once the returned process's input closes. An interrupted test drops
/// nothing, and a program that it left running could fill the disk.
fn guard(child: &Child) -> Child {
    Command::new("sh")
        .args(["-c", r#"read -r _; kill -KILL "-$0""#])
        .arg(child.id().to_string())
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        // Out of the reach of Ctrl-C.
        .process_group(0)
        .spawn()
        .expect("a shell")
}

/// A running child in a process group of its own. Dropping it kills the group.
pub struct Process {
    child: Child,
    guard: Child,
    command: String,
    limit: Duration,
    reaped: bool,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    /// Starts the command. Each later wait fails the test after `limit`.
    pub fn start(command: &mut Command, limit: Duration) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().expect("a temporary file"));
        let handle = |file: &NamedTempFile| file.as_file().try_clone().expect("a descriptor");
        let child = command
            .stdin(Stdio::null())
            .stdout(handle(&stdout))
            .stderr(handle(&stderr))
            .process_group(0)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let command = format!("{command:?}");
        Process {
            guard: guard(&child),
            child,
            command,
            limit,
            reaped: false,
            stdout,
            stderr,
        }
    }

    /// Runs the command to its end, within the usual time limit.
    #[track_caller]
    pub fn output(command: &mut Command) -> Output {
        Self::start(command, TIME_LIMIT).wait()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal to the child alone.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("the child exists");
    }

    /// What it has printed on stdout so far.
    pub fn stdout(&self) -> String {
        read(&self.stdout)
    }

    /// What it has printed on stderr so far.
    pub fn stderr(&self) -> String {
        read(&self.stderr)
    }

    /// Waits until `text` has appeared on stdout or stderr.
    #[track_caller]
    pub fn wait_for_text(&self, text: &str) {
        let seen = || self.stdout().contains(text) || self.stderr().contains(text);
        poll(self.limit, || self.has_ended() || seen());
        assert!(
            seen(),
            "{} never printed {text:?}\n{}{}",
            self.command,
            self.stdout(),
            self.stderr()
        );
    }

    /// Leaves the child unreaped, so that its group's id stays ours to kill.
    pub fn has_ended(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let ended = waitid(WaitId::Pid(Pid::from_child(&self.child)), options);
        ended.expect("the child exists").is_some()
    }

    /// Waits for the child's end.
    #[track_caller]
    pub fn wait(mut self) -> Output {
        let in_time = poll(self.limit, || self.has_ended());
        let output = Output {
            status: self.kill_and_reap(),
            stdout: self.stdout(),
            stderr: self.stderr(),
            command: self.command.clone(),
        };
        assert!(in_time, "killed after {:?}: {output}", self.limit);
        output
    }

    fn kill_and_reap(&mut self) -> ExitStatus {
        if !self.reaped {
            // The group may have no live member left.
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            // Before the group's id is free for another to take.
            self.guard.kill().expect("the guard exists");
            self.guard.wait().expect("the guard exists");
            self.reaped = true;
        }
        self.child.wait().expect("the child exists")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill_and_reap();
    }
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).expect("the temporary file")).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_dies_with_the_test_that_started_it() {
        let mut process = Process::start(Command::new("sleep").arg("600"), TIME_LIMIT);
        // The end of this process would close it.
        drop(process.guard.stdin.take());
        process.wait().assert_killed_by(Signal::KILL);
    }
}
