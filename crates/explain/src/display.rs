//! An explanation as text.

use crate::{Explanation, QueueStatus};
use hsatap_trace::text::count;
use hsatap_trace::units::duration;
use std::fmt::{self, Display, Formatter};

/// How much of each list is printed. The data has it all.
const MAX_FINDINGS: usize = 8;
const MAX_NOTES: usize = 12;
const MAX_QUEUES: usize = 24;

/// The alternate form, `{:#}`, leaves out the list of queues.
impl Display for Explanation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.findings.is_empty() {
            writeln!(f, "{}", self.headline)?;
        }
        for (position, finding) in self.findings.iter().take(MAX_FINDINGS).enumerate() {
            writeln!(
                f,
                "{}{}",
                if position > 0 { "\n" } else { "" },
                finding.summary
            )?;
            finding
                .details
                .iter()
                .try_for_each(|line| writeln!(f, "  {line}"))?;
        }
        more(f, self.findings.len(), MAX_FINDINGS, "finding")?;
        if !self.notes.is_empty() {
            writeln!(f)?;
            self.notes
                .iter()
                .take(MAX_NOTES)
                .try_for_each(|note| writeln!(f, "{note}"))?;
            more(f, self.notes.len(), MAX_NOTES, "note")?;
        }
        if f.alternate() {
            Ok(())
        } else {
            self.write_queues(f)
        }
    }
}

impl Explanation {
    /// The queues that have ever had a kernel or have work now: stuck ones first, then busy ones.
    pub fn queues_by_urgency(&self) -> Vec<&QueueStatus> {
        let used = |queue: &&QueueStatus| {
            queue.age_ns.is_some() || queue.last_finished.is_some() || queue.unknown > 0
        };
        let mut queues: Vec<_> = self.queues.iter().filter(used).collect();
        queues.sort_by_key(|queue| {
            (
                !queue.stuck,
                queue.age_ns.is_none() && queue.kernels_per_second == 0,
            )
        });
        queues
    }

    fn write_queues(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let queues = self.queues_by_urgency();
        if !queues.is_empty() {
            writeln!(f, "\nQueues:")?;
        }
        for queue in queues.iter().take(MAX_QUEUES) {
            f.write_str("  ")?;
            if self.processes.len() > 1 {
                write!(f, "{}, ", self.processes[queue.process].label)?;
            }
            write!(
                f,
                "GPU {} queue {}: {}",
                queue.gpu, queue.queue, queue.activity
            )?;
            if let Some(age_ns) = queue.age_ns {
                write!(f, " for {}", duration(age_ns))?;
            }
            if queue.unfinished > 0 {
                write!(f, "; {} unfinished", count(queue.unfinished, "kernel"))?;
            }
            if let Some(kernel) = &queue.last_finished_short_name {
                write!(f, "; last finished {kernel}")?;
            }
            writeln!(f)?;
        }
        more(f, queues.len(), MAX_QUEUES, "queue")
    }
}

fn more(f: &mut Formatter<'_>, all: usize, shown: usize, noun: &str) -> fmt::Result {
    match all.saturating_sub(shown) as u64 {
        0 => Ok(()),
        left => writeln!(
            f,
            "({} left out; `hsatap explain --json` has them all.)",
            count(left, noun)
        ),
    }
}
