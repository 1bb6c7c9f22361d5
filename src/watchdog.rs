//! Explains each stall on stderr, once, from a thread inside the job. It never stops the job.
//!
//! It asks what `hsatap explain` would, but of the newest part of the trace only.

use crate::failure::dispensable;
use crate::record::Recorder;
use crate::sys::process;
use hsatap_explain::{Memory, Options, explain_again};
use hsatap_trace::text::printable_path;
use hsatap_trace::{NoteKind, ProcessState, Trace};
use std::collections::HashMap;
use std::io::Write;
use std::time::Duration;

/// How often it looks in the time that makes a stall, and the bounds of its rest in between.
const LOOKS: u32 = 8;
const SHORTEST_REST: Duration = Duration::from_millis(20);
const LONGEST_REST: Duration = Duration::from_secs(5);
/// A stall is over once it has been missing from this many looks in a row.
const LOOKS_TO_FORGET: u32 = 3;

struct Watchdog {
    recorder: &'static Recorder,
    limit: Duration,
    memory: Memory,
    /// The stalls that have been explained, each with the looks since it was last seen.
    explained: HashMap<u64, u32>,
}

/// Starts to watch for work that stands still for `limit`.
pub fn start(recorder: &'static Recorder, limit: Duration) {
    let watch = move || {
        let mut watchdog = Watchdog {
            recorder,
            limit,
            memory: Memory::default(),
            explained: HashMap::new(),
        };
        loop {
            std::thread::sleep((limit / LOOKS).clamp(SHORTEST_REST, LONGEST_REST));
            if let Err(cause) = dispensable(|| watchdog.look()) {
                return give_up(
                    recorder,
                    &format!("internal error, please report this: {cause}"),
                );
            }
        }
    };
    if let Err(error) = process::spawn(c"hsatap-watchdog", watch) {
        give_up(recorder, &format!("cannot start a thread: {error}"));
    }
}

fn give_up(recorder: &Recorder, cause: &str) {
    let text = format!("the watchdog has stopped, and the recording goes on ({cause})");
    recorder.warn(NoteKind::Warning, &text);
}

impl Watchdog {
    fn look(&mut self) {
        // A trace that cannot be read now, or is gone, may be back at the next look.
        let trace = Trace::recent_of(self.recorder.file).ok();
        let Some(trace) = trace.filter(|it| it.process.state == ProcessState::Running) else {
            return;
        };
        let (limit, path) = (self.limit, printable_path(self.recorder.file.path()));
        let options = Options {
            stuck_after: limit,
            whole_run: false,
            ..Options::default()
        };
        let mut explanation = explain_again(&[trace], &options, &mut self.memory);
        self.explained.retain(|_, unseen| {
            *unseen += 1;
            *unseen <= LOOKS_TO_FORGET
        });
        let findings = &mut explanation.findings;
        findings.retain(|finding| self.explained.insert(finding.identity, 0).is_none());
        if !findings.is_empty() {
            let text = format!(
                "hsatap: watchdog: no progress for {limit:?}. The job goes on; its trace is {path}\n{explanation}\n"
            );
            let _ = std::io::stderr().write_all(text.as_bytes());
        }
    }
}
