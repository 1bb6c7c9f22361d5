//! One round of recording: completions, clock pairs, the values of awaited signals, the heartbeat.

use super::clocks::Clocks;
use crate::objects::signals::ProgramSignal;
use crate::session::Session;
use crate::sys::clock;
use hsatap_trace::format::event::Stop;

/// Time between two looks at the awaited signals.
const SIGNAL_PERIOD_NS: u64 = 50_000_000;
/// With this long between two signs of life, the process was stopped, frozen or in a debugger.
const STOPPED_NS: u64 = 250_000_000;

pub struct Round {
    clocks: Clocks,
    awaited: Vec<&'static ProgramSignal>,
    signals_due_ns: u64,
    alive_ns: u64,
}

impl Round {
    pub fn new(session: &Session) -> Self {
        Self {
            clocks: Clocks::new(session),
            awaited: Vec::new(),
            signals_due_ns: 0,
            alive_ns: clock::boot_ns(),
        }
    }

    /// Returns false if another thread was in the way, so that an outcome may still be missing.
    /// A round that may be the `last` also does what is not due yet.
    pub fn record(&mut self, session: &Session, last: bool) -> bool {
        let (file, began_ns) = (session.recorder.file, self.note_life(session));
        let mut complete = session.copies.sweep();
        for queue in session.queues.all() {
            complete &= queue.sweep();
        }
        self.clocks.record(session, began_ns, last);
        if last || began_ns >= self.signals_due_ns {
            self.signals_due_ns = began_ns + SIGNAL_PERIOD_NS;
            session.waits.follow();
            self.awaited.extend(session.signals.take_newly_awaited());
            self.awaited
                .iter()
                .for_each(|signal| signal.record_value(file));
        }
        if complete {
            file.swept(began_ns);
        }
        file.heartbeat(self.note_life(session));
        complete
    }

    /// Returns the time, once the trace tells of any stop before it.
    fn note_life(&mut self, session: &Session) -> u64 {
        let until_ns = clock::boot_ns();
        let from_ns = std::mem::replace(&mut self.alive_ns, until_ns);
        if until_ns - from_ns >= STOPPED_NS {
            session.recorder.lasting_event(&Stop {
                host_tick: clock::tick(),
                from_ns,
                until_ns,
            });
        }
        until_ns
    }
}
