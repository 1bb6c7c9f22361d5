//! Explains a stall on stderr, once, from inside the job. It never stops the job.
//!
//! Noticing that something has not moved is cheap and done here. Whether that is a stall is for
//! the same explanation that `hsatap explain` gives, which reads the file on a thread of its own.

use crate::config::settings;
use crate::failure::guarded;
use crate::session::Session;
use crate::sys::process;
use std::io::Write;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// The oldest work in flight of one queue, or of the copies.
#[derive(Clone, Copy)]
struct Head {
    work: Option<u64>,
    since_ns: u64,
    /// How often the file has been asked about it.
    inquiries: u32,
    /// It was at a standstill during the stall that was last explained.
    explained: bool,
}

#[derive(Default)]
pub struct Watchdog {
    heads: Vec<Head>,
    next_look_ns: u64,
    /// Will say whether it has printed an explanation.
    inquiry: Option<Arc<OnceLock<bool>>>,
}

impl Watchdog {
    pub fn check(&mut self, session: &'static Session, now_ns: u64) {
        let Some(limit) = settings().watchdog.filter(|_| now_ns >= self.next_look_ns) else {
            return;
        };
        let limit_ns = limit.as_nanos() as u64;
        self.next_look_ns = now_ns + limit_ns / 16;
        if self
            .inquiry
            .take_if(|inquiry| inquiry.get().is_some())
            .is_some_and(|inquiry| inquiry.get() == Some(&true))
        {
            self.mark_explained(now_ns, limit_ns);
        }
        self.follow(session, now_ns);
        if self.inquiry.is_some() || self.heads.iter().any(|head| head.explained) {
            return;
        }
        // Asking again at doubling ages catches late verdicts, and costs an idle job next to nothing.
        let is_due = |head: &&mut Head| (now_ns - head.since_ns) >> head.inquiries >= limit_ns;
        if self
            .heads
            .iter_mut()
            .filter(is_due)
            .map(|head| head.inquiries += 1)
            .count()
            > 0
        {
            let inquiry = Arc::new(OnceLock::new());
            let answer = Arc::clone(&inquiry);
            let ask = move || _ = answer.set(guarded(|_| explain(session, limit)) == Some(true));
            self.inquiry = process::spawn(c"hsatap-watchdog", ask)
                .ok()
                .map(|()| inquiry);
        }
    }

    fn follow(&mut self, session: &Session, now_ns: u64) {
        let queues = session.queues.all();
        let queues = queues.map(|queue| queue.in_flight().next().map(|ticket| ticket.serial()));
        for (position, work) in [session.copies.oldest()]
            .into_iter()
            .chain(queues)
            .enumerate()
        {
            let moved = Head {
                work,
                since_ns: now_ns,
                inquiries: 0,
                explained: false,
            };
            match self.heads.get_mut(position) {
                Some(head) if head.work == work => {}
                Some(head) => *head = moved,
                None => self.heads.push(moved),
            }
        }
    }

    /// The stall lasts while any of the work that stood still does. If none is tracked, as may be
    /// in light mode, it lasts until anything moves.
    fn mark_explained(&mut self, now_ns: u64, limit_ns: u64) {
        let stood_still =
            |head: &Head| head.work.is_some() && now_ns - head.since_ns >= limit_ns / 2;
        if self.heads.iter().any(stood_still) {
            self.heads
                .iter_mut()
                .for_each(|head| head.explained = stood_still(head));
        } else {
            self.heads
                .iter_mut()
                .for_each(|head| head.inquiries = u64::BITS - 1);
        }
    }
}

fn explain(session: &Session, limit: Duration) -> bool {
    let path = session.recorder.file.path();
    let Some(explanation) = hsatap_explain::explain_file(path, limit)
        .ok()
        .filter(|found| found.is_stuck())
    else {
        return false;
    };
    let path = hsatap_trace::text::printable_path(path);
    let text = format!(
        "hsatap: watchdog: no progress for {limit:?}. The job goes on; its trace is {path}\n{explanation}\n"
    );
    let _ = std::io::stderr().write_all(text.as_bytes());
    true
}
