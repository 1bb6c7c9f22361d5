//! Looking at a live run again and again, and reading only what is new each time.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hsatap_analysis::Filter;
use hsatap_trace::{ProcessState, Run, Trace};

use crate::history::Numbered;

/// A look is followed by a rest this many times as long, to leave the machine to the job.
const REST: u32 = 3;
/// How soon a rest notices that it is to end.
const NAP: Duration = Duration::from_millis(50);

/// A run, with the processes that a filter chooses at the front.
pub struct Follower {
    pub run: Run,
    pub filter: Filter,
    folder: PathBuf,
    /// When the latest look began, unless it was the first.
    look_began: Option<Instant>,
}

impl Follower {
    /// `path` is what `run` was opened by.
    pub fn new(run: Run, path: &Path, filter: Filter) -> Result<Self> {
        let folder = Numbered::parse(path).map_or(path, |numbered| numbered.folder);
        let mut follower = Self {
            run,
            filter,
            folder: folder.into(),
            look_began: None,
        };
        follower.choose()?;
        Ok(follower)
    }

    /// The chosen processes: at least one.
    pub fn traces(&self) -> &[Trace] {
        let is_chosen = |trace: &Trace| self.filter.keeps_process(&trace.process);
        &self.run.traces[..self.run.traces.partition_point(is_chosen)]
    }

    /// Whether the chosen processes are all that the run left, and not one file or some ranks.
    pub fn has_whole_run(&self) -> bool {
        self.traces().len() == self.run.traces.len() && self.folder.is_dir()
    }

    /// Whether a chosen process runs.
    pub fn is_running(&self) -> bool {
        let is_running = |trace: &Trace| trace.process.state == ProcessState::Running;
        self.traces().iter().any(is_running)
    }

    /// Whether one that has launched kernels runs. A launcher outlives the ranks that it restarts.
    pub fn has_running_worker(&self) -> bool {
        let mut workers = self
            .traces()
            .iter()
            .filter(|it| it.accounting.submitted > 0);
        workers.any(|trace| trace.process.state == ProcessState::Running)
    }

    /// Rests, and catches up. Returns false instead once `stops`.
    pub fn next_look(&mut self, interval: Duration, stops: impl Fn() -> bool) -> Result<bool> {
        let look = self.look_began.map(|began| began.elapsed());
        if !rest(interval.max(look.unwrap_or_default() * REST), stops) {
            return Ok(false);
        }
        self.look_began = Some(Instant::now());
        self.run.refresh(&self.folder)?;
        self.choose().map(|()| true)
    }

    fn choose(&mut self) -> Result<()> {
        let (filter, gpus) = (&self.filter, &self.filter.gpus);
        let traces = &mut self.run.traces;
        traces.sort_by_key(|trace| !filter.keeps_process(&trace.process));
        ensure!(
            !self.traces().is_empty(),
            "no process of this run matches --host, --pid and --rank; `hsatap explain --json` without them lists the processes"
        );
        let mut all = self.traces().iter().flat_map(|trace| &trace.gpus);
        ensure!(
            gpus.is_all() || all.any(|gpu| gpus.contains(gpu.number)),
            "this run has no GPU {gpus}; GPUs are numbered from 0, as `hsatap report` lists them"
        );
        Ok(())
    }
}

/// Sleeps, and returns false as soon as `stops`.
pub fn rest(span: Duration, stops: impl Fn() -> bool) -> bool {
    let began = Instant::now();
    while !stops() {
        match span.checked_sub(began.elapsed()) {
            Some(left) => std::thread::sleep(left.min(NAP)),
            None => return true,
        }
    }
    false
}
