//! Every verdict, on made-up traces.

mod communicators;
mod cycles;
mod faults;
mod healthy;
mod host;
mod kernels;
mod light;
mod planted;
mod ranks;
mod scripted;

use hsatap_explain::{Explanation, Options, Verdict, explain};
use hsatap_trace::Run;
use hsatap_trace::synthetic::{Synthetic, Work};
use std::ops::{Deref, DerefMut};
use tempfile::TempDir;

const MS: u64 = 1_000_000;
const SECOND: u64 = 1_000 * MS;
const MINUTE: u64 = 60 * SECOND;

/// One process with one GPU and one queue.
struct Job {
    folder: TempDir,
    trace: Synthetic,
    queue: u32,
}

impl Job {
    fn new() -> Self {
        Self::in_mode("full")
    }

    fn in_mode(mode: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut trace =
            Synthetic::create(folder.path().join("job.hsatap"), &[("mode", mode)]).unwrap();
        let gpu = trace.gpu();
        let queue = trace.queue(gpu);
        Self {
            folder,
            trace,
            queue,
        }
    }

    /// Submits to the first queue.
    fn push(&mut self, work: Work) {
        self.trace.submit(self.queue, work);
    }

    fn work(&self, name: &str) -> Work {
        Work::kernel(self.kernel(name))
    }

    fn explain_at(&self, ns: u64) -> Explanation {
        self.heartbeat(ns);
        explain_folder(&self.folder, &Options::default())
    }

    /// Explains the job while it lives and once it is killed, which must come to the same.
    fn stuck_at(self, ns: u64, verdict: Verdict) -> Explanation {
        let live = self.explain_at(ns);
        assert_eq!(live.verdict, verdict, "{live}");
        self.trace.kill(ns);
        let dead = explain_folder(&self.folder, &Options::default());
        assert_eq!(
            format!("{:?}", live.findings),
            format!("{:?}", dead.findings)
        );
        assert_says(&dead, &["The process was cut short"]);
        assert!(dead.is_stuck() && dead.to_string().starts_with(&dead.headline));
        live
    }
}

impl Deref for Job {
    type Target = Synthetic;
    fn deref(&self) -> &Synthetic {
        &self.trace
    }
}

impl DerefMut for Job {
    fn deref_mut(&mut self) -> &mut Synthetic {
        &mut self.trace
    }
}

fn explain_folder(folder: &TempDir, options: &Options) -> Explanation {
    explain(&Run::open(folder.path()).unwrap().traces, options)
}

#[track_caller]
fn assert_says(explanation: &Explanation, phrases: &[&str]) {
    let text = explanation.to_string();
    for phrase in phrases {
        assert!(text.contains(phrase), "no {phrase:?} in:\n{text}");
    }
}

/// The last finished and first unfinished kernel of a queue.
fn known_points(explanation: &Explanation, queue: usize) -> [Option<&str>; 2] {
    let queue = &explanation.queues[queue];
    [
        queue.last_finished.as_deref(),
        queue.first_unfinished.as_deref(),
    ]
}
