//! A run, live or ended, and the files that it leaves.

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hsatap_trace::Trace;
use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::log::Log;
use crate::process::{Output, Process, wait_until};
use crate::stack::Stack;
use crate::tool::{self, OrderRow, Report};

/// The folder that a run works in. A failing test keeps it and prints its path.
/// [`Run`] and [`Running`] both offer its methods.
pub struct Folder {
    directory: TempDir,
    has_log: bool,
}

impl Folder {
    pub(crate) fn new(has_log: bool) -> Self {
        let directory = TempDir::with_prefix("hsatap-test-").expect("a temporary folder");
        Folder { directory, has_log }
    }

    /// One that no scenario has run in.
    pub fn empty() -> Self {
        Self::new(false)
    }

    pub(crate) fn log_pattern(&self) -> PathBuf {
        self.path().join("gpu-%p.jsonl")
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    /// The shim's default output folder.
    pub fn trace(&self) -> PathBuf {
        self.path().join("hsatap.out")
    }

    /// The files in [`Self::trace`], by name.
    pub fn trace_files(&self) -> Vec<PathBuf> {
        files_in(&self.trace())
    }

    /// The run's only trace file, through the reader, for facts that the tool does not print.
    #[track_caller]
    pub fn read_trace(&self) -> Trace {
        let files = self.trace_files();
        assert_eq!(files.len(), 1, "{files:?}");
        Trace::open(&files[0]).unwrap_or_else(|error| panic!("{error}"))
    }

    /// The software GPU's log of all the run's processes. There is none on a real GPU.
    pub fn log_if_any(&self) -> Option<Log> {
        let is_log = |path: &PathBuf| path.extension().is_some_and(|end| end == "jsonl");
        self.has_log
            .then(|| Log::read(files_in(self.path()).into_iter().filter(is_log)))
    }

    /// The same, for a scenario that asked for the software GPU.
    #[track_caller]
    pub fn log(&self) -> Log {
        self.log_if_any()
            .expect("the scenario should call software_gpu()")
    }

    /// What the program passed to `measure` under this name, in order.
    pub fn measurements(&self, name: &str) -> Vec<u64> {
        let text = fs::read_to_string(self.path().join("measurements")).expect("measurements");
        text.lines()
            .filter_map(|line| line.strip_prefix(name)?.strip_prefix(' '))
            .map(|value| value.parse().expect("a number"))
            .collect()
    }

    /// Lets the program past its `await_cue(name)`.
    pub fn cue(&self, name: &str) {
        fs::write(self.path().join(name), "").expect("a cue file");
    }

    /// Waits until the run's only trace exists and meets a condition.
    #[track_caller]
    pub fn wait_for_trace(&self, what: &str, mut condition: impl FnMut(&Trace) -> bool) {
        wait_until(what, || {
            hsatap_trace::Run::open(self.trace()).is_ok_and(|run| condition(&run.traces[0]))
        });
    }

    /// Waits until the job's own heartbeat has advanced by more than `span`.
    #[track_caller]
    pub fn let_time_pass(&self, span: Duration) {
        let mut since_ns = None;
        self.wait_for_trace("time has passed", |trace| {
            let now_ns = trace.process.heartbeat_ns;
            Duration::from_nanos(now_ns - *since_ns.get_or_insert(now_ns)) > span
        });
    }

    /// Runs `hsatap COMMAND TRACE FLAGS` in this folder, whatever the status.
    #[track_caller]
    pub fn tool(&self, command: &str, flags: &[&str]) -> Output {
        let mut tool = tool::command();
        tool.arg(command).arg(self.trace()).args(flags);
        Process::output(tool.current_dir(self.path()))
    }

    /// `hsatap order --json`.
    #[track_caller]
    pub fn order(&self) -> Vec<OrderRow> {
        let output = self.tool("order", &["--json"]);
        output.assert_success();
        output.stdout.lines().map(tool::parse).collect()
    }

    /// The same with these flags, and with every key.
    #[track_caller]
    pub fn full_order(&self, flags: &[&str]) -> Vec<Value> {
        let output = self.tool("order", &[&["--json"], flags].concat());
        output.assert_success();
        output.stdout.lines().map(tool::parse).collect()
    }

    /// `hsatap report --json`.
    #[track_caller]
    pub fn report(&self) -> Report {
        tool::parse(&self.report_json())
    }

    /// The same, with every key.
    #[track_caller]
    pub fn full_report(&self) -> Value {
        tool::parse(&self.report_json())
    }

    #[track_caller]
    fn report_json(&self) -> String {
        let output = self.tool("report", &["--json"]);
        output.assert_success();
        output.stdout
    }

    /// The bare names of the program's own kernels, in completion order.
    #[track_caller]
    pub fn names(&self) -> Vec<String> {
        let order = self.order();
        let own = order.iter().filter(|row| !row.is_internal());
        own.map(|row| row.bare_name().to_owned()).collect()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.directory.disable_cleanup(true);
            eprintln!("kept {}", self.path().display());
        }
    }
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    let mut paths: Vec<_> = entries
        .map(|entry| entry.expect("an entry").path())
        .collect();
    paths.sort();
    paths
}

/// A scenario that has started.
pub struct Running {
    pub process: Process,
    stack: Stack,
    folder: Folder,
}

impl Running {
    pub(crate) fn new(process: Process, stack: Stack, folder: Folder) -> Self {
        Running {
            process,
            stack,
            folder,
        }
    }

    /// Ends it with SIGKILL, and requires that it had not ended by itself.
    #[track_caller]
    pub fn kill(self) -> Run {
        self.process.signal(Signal::KILL);
        let run = self.wait();
        run.output.assert_killed_by(Signal::KILL);
        run
    }

    /// Waits for its end, whatever the status.
    #[track_caller]
    pub fn wait(self) -> Run {
        Run {
            pid: self.process.pid(),
            output: self.process.wait(),
            stack: self.stack,
            folder: self.folder,
        }
    }
}

impl Deref for Running {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.folder
    }
}

/// A scenario that has ended.
pub struct Run {
    pub pid: u32,
    pub output: Output,
    stack: Stack,
    folder: Folder,
}

impl Run {
    /// The lines on stderr, less the one that ROCr 7.2 prints even for a program that frees
    /// everything: it leaks one signal itself. A line with a higher count stays.
    pub fn warnings(&self) -> Vec<&str> {
        let is_runtimes_own_leak =
            |line: &str| self.stack == Stack::Rocm72 && line.ends_with(", 1 Signals leaked.");
        let lines = self.output.stderr.lines();
        lines.filter(|line| !is_runtimes_own_leak(line)).collect()
    }

    /// Requires status 0 and a single line of [`Self::warnings`], which has all these parts.
    #[track_caller]
    pub fn assert_one_warning(&self, parts: &[&str]) {
        self.output.assert_success();
        let has_parts = |line: &str| parts.iter().all(|part| line.contains(part));
        assert!(
            matches!(self.warnings()[..], [line] if has_parts(line)),
            "{}",
            self.output
        );
    }
}

impl Deref for Run {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.folder
    }
}
