//! The traces of one run, out of a folder that may hold several.

mod gpus;
mod launches;
mod ranks;

pub use launches::into_runs;

use crate::format::EXTENSION;
use crate::text::{count, printable, printable_path};
use crate::{Accounting, Cause, Error, Identity, ProcessState, Text, Trace, members, open_files};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io, thread};

/// Files are opened on this many threads at most.
const MAX_THREADS: usize = 8;

/// The trace files of one run, identified but not read.
#[derive(Debug)]
pub struct Listing {
    /// See [`into_runs`].
    pub id: Text,
    /// At least one, in the order of rank, host, start and pid.
    pub files: Vec<Identity>,
    /// How many other runs the folder holds.
    pub other_runs: usize,
    /// Files and subfolders that could not be read.
    pub skipped: Vec<Error>,
}

impl Listing {
    /// Lists a file, or the run in a folder and its subfolders that began last.
    pub fn newest(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::choose(path.as_ref(), None)
    }

    fn choose(path: &Path, wanted: Option<&str>) -> Result<Self, Error> {
        let (identities, mut skipped) = survey(path)?;
        let runs = into_runs(identities);
        let other_runs = runs.len().saturating_sub(1);
        let is_wanted = |files: &Vec<Identity>| wanted.is_none_or(|id| id == &*files[0].run);
        let Some(mut files) = runs.into_iter().rfind(is_wanted) else {
            let only_cause = skipped.pop().filter(|_| wanted.is_none());
            return Err(only_cause.unwrap_or_else(|| Error::new(path, Cause::NoTraces)));
        };
        files.sort_by_key(|it| place_in_run(it.rank, &it.host, it.start_unix_ns, it.pid));
        Ok(Self {
            id: files[0].run.clone(),
            files,
            other_runs,
            skipped,
        })
    }

    /// Reads the files. It fails only if none of them can be read.
    pub fn open(self) -> Result<Run, Error> {
        let Self {
            id,
            files,
            other_runs,
            mut skipped,
        } = self;
        open_files::allow(files.len());
        let threads = thread::available_parallelism()
            .map_or(1, usize::from)
            .min(MAX_THREADS);
        let open = |files: &[Identity]| {
            files
                .iter()
                .map(|file| Trace::open(&file.path))
                .collect::<Vec<_>>()
        };
        let results: Vec<_> = thread::scope(|scope| {
            let shares = files.chunks(files.len().div_ceil(threads).max(1));
            let workers: Vec<_> = shares
                .map(|share| scope.spawn(move || open(share)))
                .collect();
            let joined = workers.into_iter().map(|worker| worker.join());
            joined
                .flat_map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        let mut traces = Vec::new();
        for result in results {
            match result {
                Ok(trace) => traces.push(trace),
                Err(error) => skipped.push(error),
            }
        }
        if let Some(error) = skipped.pop_if(|_| traces.is_empty()) {
            return Err(error);
        }
        let mut run = Run {
            id,
            traces,
            other_runs,
            skipped,
        };
        run.settle();
        Ok(run)
    }
}

/// The traces of all processes of one run.
#[derive(Debug)]
pub struct Run {
    /// See [`into_runs`].
    pub id: Text,
    /// At least one, in the order of rank, host, start and pid.
    pub traces: Vec<Trace>,
    /// How many other runs the folder holds.
    pub other_runs: usize,
    /// Files and subfolders that could not be read.
    pub skipped: Vec<Error>,
}

impl Run {
    /// Opens a file, or the run in a folder and its subfolders that began last.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Listing::newest(path)?.open()
    }

    /// Opens the run with this id. If it has left no trace, the cause is [`Cause::NoTraces`].
    pub fn open_named(path: impl AsRef<Path>, id: &str) -> Result<Self, Error> {
        Listing::choose(path.as_ref(), Some(id))?.open()
    }

    /// Catches up with a live run in `path`: with what its processes have added, and with the
    /// processes that have joined it. A file that can no longer be read moves to `skipped`.
    pub fn refresh(&mut self, path: &Path) -> Result<(), Error> {
        self.skipped.clear();
        self.traces.retain_mut(|trace| {
            let is_live = trace.process.state == ProcessState::Running;
            let refreshed = if is_live { trace.refresh() } else { Ok(()) };
            refreshed.map_err(|it| self.skipped.push(it)).is_ok()
        });
        let joined = self.newcomers(path);
        self.traces.extend(joined.iter().flat_map(Trace::open));
        self.settle();
        match self.skipped.pop_if(|_| self.traces.is_empty()) {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    /// The files in `path` that belong to this run and are not in it yet.
    fn newcomers(&mut self, path: &Path) -> Vec<PathBuf> {
        let known = BTreeSet::from_iter(self.traces.iter().map(|trace| &trace.path));
        let files = files_in(path, &mut self.skipped);
        if files.iter().all(|file| known.contains(file)) {
            return Vec::new();
        }
        let runs = into_runs(files.iter().flat_map(|file| Identity::of(file)).collect());
        let is_this = |files: &Vec<Identity>| files.iter().any(|file| known.contains(&file.path));
        let members = runs.into_iter().find(is_this).into_iter().flatten();
        let paths = members.map(|file| file.path);
        paths.filter(|path| !known.contains(path)).collect()
    }

    /// Corrects what each process says of itself by what the others say.
    fn settle(&mut self) {
        for trace in &mut self.traces {
            trace.process.run = self.id.clone();
        }
        ranks::settle(&mut self.traces);
        gpus::settle(&mut self.traces);
        members::number_workers(&mut self.traces);
        self.traces.sort_by_cached_key(|trace| {
            let it = &trace.process;
            place_in_run(it.rank, &it.host, it.start_unix_ns, it.pid)
        });
    }

    /// The sum over all processes.
    pub fn accounting(&self) -> Accounting {
        self.traces.iter().map(|trace| trace.accounting).sum()
    }

    /// Printable sentences on all that was left out: other runs, unreadable files and damage.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.other_runs > 0 {
            warnings.push(format!(
                "using the newest run ({}) and leaving out {}; give a file to choose another",
                printable(&*self.id),
                count(self.other_runs as u64, "other run"),
            ));
        }
        warnings.extend(
            self.skipped
                .iter()
                .map(|error| format!("left out: {error}")),
        );
        for trace in &self.traces {
            let path = printable_path(&trace.path);
            warnings.extend(
                trace
                    .damage
                    .iter()
                    .map(|damage| format!("{path}: {damage}")),
            );
        }
        warnings
    }

    /// A sentence if records have gone away since the run was opened. Ask after reading them.
    pub fn overtaken(&self) -> Option<String> {
        let lost = self.traces.iter().any(|trace| trace.chunks_missed() > 0);
        lost.then(|| {
            "The job overwrote some of its oldest kernels while they were being read, so they are \
             missing here; pause it with `hsatap ctl`, or raise HSATAP_MAX_SIZE."
                .into()
        })
    }

    /// If no process recorded a kernel, a printable sentence that says why.
    pub fn why_empty(&self) -> Option<String> {
        let reasons: Option<BTreeSet<String>> = self.traces.iter().map(Trace::why_empty).collect();
        Some(
            reasons?
                .into_iter()
                .take(3)
                .collect::<Vec<_>>()
                .join("; in another process, "),
        )
    }
}

/// The order of a run's processes. Those without a rank come last.
fn place_in_run(rank: Option<u32>, host: &Text, start_unix_ns: u64, pid: u32) -> impl Ord + use<> {
    (rank.is_none(), rank, host.clone(), start_unix_ns, pid)
}

/// Identifies a file, or every readable trace in a folder and its subfolders, whatever its run.
pub fn identify_all(path: impl AsRef<Path>) -> Result<Vec<Identity>, Error> {
    survey(path.as_ref()).map(|(identities, _)| identities)
}

fn survey(path: &Path) -> Result<(Vec<Identity>, Vec<Error>), Error> {
    if !path.is_dir() {
        return Ok((vec![Identity::of(path)?], Vec::new()));
    }
    let mut skipped = Vec::new();
    let files = files_in(path, &mut skipped);
    let identify = |file: &PathBuf| Identity::of(file).map_err(|error| skipped.push(error)).ok();
    Ok((files.iter().filter_map(identify).collect(), skipped))
}

/// The traces in a folder and its subfolders, sorted.
fn files_in(path: &Path, skipped: &mut Vec<Error>) -> Vec<PathBuf> {
    let mut folders = Vec::from_iter(path.is_dir().then(|| path.to_owned()));
    let mut files = Vec::new();
    while let Some(folder) = folders.pop() {
        if let Err(error) = list(&folder, &mut folders, &mut files) {
            skipped.push(Error::new(&folder, error));
        }
    }
    files.sort();
    files
}

/// Links to folders are not followed, since they can form a loop.
fn list(folder: &Path, folders: &mut Vec<PathBuf>, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let (path, kind) = entry.and_then(|entry| Ok((entry.path(), entry.file_type()?)))?;
        if kind.is_dir() {
            folders.push(path);
        } else if path
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case(EXTENSION))
        {
            files.push(path);
        }
    }
    Ok(())
}
