//! What `hsatap run` says when the program has ended.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::{SystemTime, UNIX_EPOCH};

use hsatap_analysis::{matches_kernel, report};
use hsatap_settings::news::News;
use hsatap_settings::{Launcher, Mode, Pattern, Serialize, Settings, Start};
use hsatap_trace::run::{Listing, identify_all, into_runs};
use hsatap_trace::text::{printable, printable_path};
use hsatap_trace::{Accounting, Identity, ProcessState, Run};

use crate::Context;
use crate::folder::{Template, for_shell};
use crate::units::count;

/// The most reasons given for missing traces.
const MAX_REASONS: usize = 3;

/// A program that has ended.
pub struct Job {
    pub id: String,
    pub settings: Settings,
    pub folder: Template,
    pub launcher: Launcher,
    pub began: SystemTime,
    pub status: ExitStatus,
    /// What its processes said of their traces.
    pub news: BTreeSet<News>,
}

impl Job {
    /// Prints the summary. It cannot fail, since the program's status must get through.
    pub fn summarize(&self, context: &mut Context) {
        let rank = self
            .rank_among_peers()
            .map(|rank| format!("rank {rank}: "))
            .unwrap_or_default();
        for line in self.lines() {
            context.note(format_args!("{rank}{line}"));
        }
    }

    fn lines(&self) -> Vec<String> {
        let folders = self.folder.expansions();
        let everyone = folders.iter().flat_map(identify_all).flatten();
        let mut files: Vec<_> = everyone.filter(|file| self.is_own(file)).collect();
        if files.is_empty() {
            // The job may have chosen another folder, or another run, for itself.
            files.extend(self.news.iter().filter_map(|news| match news {
                News::Trace(path) => Identity::of(path).ok(),
                News::NoTrace(_) => None,
            }));
        }
        let mut launches = into_runs(files);
        let Some(files) = launches.pop() else {
            return vec![format!("no trace: {}", self.why_no_trace())];
        };
        let listing = Listing {
            id: files[0].run.clone(),
            files,
            other_runs: 0,
            skipped: Vec::new(),
        };
        let earlier = (!launches.is_empty()).then(|| {
            format!(
                "this is the last of {} launches or attempts; `hsatap runs {}` lists them",
                launches.len() + 1,
                for_shell(&self.folder.root())
            )
        });
        let lines = match listing.open() {
            Ok(run) => self.describe(&run),
            Err(error) => vec![format!("cannot read the trace: {error}")],
        };
        earlier.into_iter().chain(lines).collect()
    }

    fn describe(&self, run: &Run) -> Vec<String> {
        let place = for_shell(&self.place(run));
        let processes = match run.traces.len() {
            1 => String::new(),
            several => format!(" from {several} processes"),
        };
        let kernels = run.accounting();
        let mut lines = report::faults(run.traces.iter(), run.traces.len() > 1);
        let has_fault = !lines.is_empty();
        lines.push(format!(
            "trace{processes} in {place}: {}",
            accounting(kernels)
        ));
        lines.extend(run.warnings());
        let running = run
            .traces
            .iter()
            .filter(|trace| trace.process.state == ProcessState::Running);
        lines.extend(running.map(|trace| {
            format!(
                "process {} is still running and recording",
                trace.process.pid
            )
        }));
        lines.extend(self.idle_patterns(run));
        if let Some(reason) = run.why_empty() {
            lines.push(format!("the trace is empty: {reason}"));
        } else if has_fault || kernels.unfinished > 0 || self.status.signal().is_some() {
            lines.push(format!("next: hsatap explain {place}"));
        } else if self.rank_among_peers().is_none_or(|rank| rank == 0) {
            lines.push(format!("next: hsatap report {place}"));
        }
        lines
    }

    /// A line for each pattern that was to choose kernels and chose none.
    fn idle_patterns(&self, run: &Run) -> impl Iterator<Item = String> {
        // The trace lacks the names of kernels that were overwritten or otherwise left out.
        let (settings, counts) = (&self.settings, run.accounting());
        let only_filter =
            settings.start == Start::On && settings.devices.is_all() && settings.exclude.is_none();
        let include = settings.include.as_ref().filter(|_| only_filter);
        let serialize = match &settings.serialize {
            Serialize::Matching(pattern) if counts.filtered == 0 => Some(pattern),
            _ => None,
        };
        let is_idle = move |pattern: &&Pattern| {
            let mut kernels = run.traces.iter().flat_map(|trace| trace.kernels.values());
            counts.submitted > 0
                && counts.overwritten == 0
                && !kernels.any(|kernel| matches_kernel(pattern, kernel))
        };
        [("HSATAP_INCLUDE", include), ("HSATAP_SERIALIZE", serialize)]
            .into_iter()
            .filter_map(move |(name, pattern)| {
                let pattern = pattern.filter(is_idle)?;
                Some(format!(
                    "{name}={pattern} matches no kernel; case counts, and several names are written 'a|b'"
                ))
            })
    }

    /// The folder to give to the other commands.
    fn place(&self, run: &Run) -> PathBuf {
        let folders: BTreeSet<_> = run
            .traces
            .iter()
            .filter_map(|trace| trace.path.parent())
            .collect();
        match folders.first() {
            Some(only) if folders.len() == 1 && self.rank_among_peers().is_none() => only.into(),
            _ => self.folder.root(),
        }
    }

    /// Our rank, if a launcher has started one `hsatap run` for each.
    fn rank_among_peers(&self) -> Option<u32> {
        self.launcher
            .rank
            .filter(|_| self.launcher.world_size != Some(1))
    }

    fn is_own(&self, file: &Identity) -> bool {
        if *file.run != *self.id && *file.inherited_run != *self.id {
            return false;
        }
        let is_here = file.host.as_bytes() == rustix::system::uname().nodename().to_bytes();
        // An id can be given again. Only this host's clock can be compared with ours.
        let began = self.began.duration_since(UNIX_EPOCH).unwrap_or_default();
        if is_here && u128::from(file.start_unix_ns) < began.as_nanos() {
            return false;
        }
        // A different world size means that our child is a launcher too, with ranks of its own.
        self.rank_among_peers().is_none_or(|rank| {
            is_here && (file.rank == Some(rank) || file.world_size != self.launcher.world_size)
        })
    }

    fn why_no_trace(&self) -> String {
        const NO_RUNTIME: &str = "never started the HSA runtime, found no GPU, or ran without our \
                                  LD_PRELOAD; `hsatap doctor` checks the set-up";
        let ranks = &self.settings.ranks;
        match self.rank_among_peers() {
            _ if self.settings.mode == Mode::Off => "HSATAP_MODE is off".into(),
            _ if !self.news.is_empty() => {
                let first = self.news.iter().take(MAX_REASONS).map(|news| match news {
                    News::NoTrace(reason) => printable(reason).into_owned(),
                    News::Trace(path) => {
                        format!(
                            "{} was removed, or its disk did not take it",
                            printable_path(path)
                        )
                    }
                });
                Vec::from_iter(first).join("; in another process, ")
            }
            Some(rank) if !ranks.contains(rank) => {
                format!("HSATAP_RANKS={ranks} leaves this rank out")
            }
            _ if let Some(signal) = self.status.signal() => {
                format!("signal {signal} ended the program before it had started the HSA runtime")
            }
            None if !ranks.is_all() => {
                format!("no process has a rank in HSATAP_RANKS={ranks}, or it {NO_RUNTIME}")
            }
            _ => format!("the program {NO_RUNTIME}"),
        }
    }
}

/// `12 kernels (10 timed, 2 unfinished)`.
fn accounting(kernels: Accounting) -> String {
    let Accounting {
        submitted, timed, ..
    } = kernels;
    let [_timed, others @ ..] = kernels.fates();
    let others: String = (others.iter().filter(|(number, _)| *number > 0))
        .map(|&(number, fate)| format!(", {} {fate}", count(number)))
        .collect();
    let plural = if submitted == 1 { "" } else { "s" };
    format!(
        "{} kernel{plural} ({} timed{others})",
        count(submitted),
        count(timed)
    )
}
