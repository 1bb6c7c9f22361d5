//! The collector's loop. It is never woken from the ordinary submit path, so it wakes by itself.

use super::round::Round;
use super::window::Window;
use crate::failure::{Inside, contained, guarded, has_failed, lock};
use crate::queue::Activity;
use crate::session::{Session, control};
use crate::sys::{clock, leak, process};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, PoisonError, TryLockError};
use std::time::{Duration, Instant};

/// Time between rounds. It leaves half of the promised 20 ms to the scheduler.
const ROUND_NS: u64 = 10_000_000;
/// While a queue waits for this thread, it sleeps an eighth of the time that nothing has moved,
/// but at least this long.
const SHORTEST_SLEEP_NS: u64 = 10_000;
/// How long exit or a fault may be delayed by a thread that is in the way.
const LONGEST_DELAY: Duration = Duration::from_millis(500);

pub struct Collector {
    session: &'static Session,
    /// Nothing once the runtime has shut down, so that no flush touches its memory.
    round: Mutex<Option<Round>>,
    /// Flushes that other threads have asked this one for, and how many of them it has made.
    flushes_asked: AtomicU64,
    flushes_made: AtomicU64,
    is_stopping: AtomicBool,
    has_stopped: AtomicBool,
}

impl Collector {
    pub fn start(session: &'static Session) -> std::io::Result<&'static Self> {
        let collector = leak(Self {
            session,
            round: Mutex::new(Some(Round::new(session))),
            flushes_asked: AtomicU64::new(0),
            flushes_made: AtomicU64::new(0),
            is_stopping: AtomicBool::new(false),
            has_stopped: AtomicBool::new(false),
        });
        process::spawn(c"hsatap", || {
            contained(|| collector.run());
            collector.has_stopped.store(true, Release);
        })?;
        Ok(collector)
    }

    /// Records all that has ended by now, and says whether that is sure. A thread that may not take
    /// locks leaves it to the collector, which may be waiting for that very thread.
    pub fn flush(&self, locks: Option<&Inside>) -> bool {
        if locks.is_some() {
            return soon(|| self.try_flush());
        }
        let ticket = self.flushes_asked.fetch_add(1, AcqRel);
        self.session.collector.wake();
        soon(|| self.flushes_made.load(Acquire) > ticket)
    }

    /// Ends the thread and all flushes, since the runtime's memory is about to go.
    pub fn stop(&self, locks: Option<&Inside>) {
        self.is_stopping.store(true, Release);
        self.session.collector.wake();
        while !soon(|| self.has_stopped.load(Acquire)) && locks.is_some() {}
        if locks.is_some() {
            let round = self.round.lock();
            round.unwrap_or_else(PoisonError::into_inner).take();
        }
    }

    fn try_flush(&self) -> bool {
        let mut round = match self.round.try_lock() {
            Ok(round) => round,
            Err(TryLockError::Poisoned(round)) => round.into_inner(),
            Err(TryLockError::WouldBlock) => return false,
        };
        let round = round.as_mut();
        round.is_none_or(|round| round.record(self.session, true))
    }

    fn run(&self) {
        process::sharpen_timers();
        self.session.collector.listen();
        let mut window = Window::default();
        let (mut next_round_ns, mut last_movement_ns) = (0, 0);
        while !self.is_stopping.load(Acquire) {
            let now_ns = clock::boot_ns();
            if now_ns >= next_round_ns {
                next_round_ns = now_ns + ROUND_NS;
                self.do_chores(&mut window, now_ns);
            }
            self.answer_flushes();
            let activity = self
                .open_gates(now_ns)
                .max(self.conduct(now_ns))
                .max(self.serve_queues());
            let mut sleep_ns = next_round_ns.saturating_sub(clock::boot_ns());
            if activity != Activity::Waiting {
                last_movement_ns = now_ns;
            }
            if activity != Activity::Independent {
                sleep_ns = sleep_ns.min(((now_ns - last_movement_ns) / 8).max(SHORTEST_SLEEP_NS));
            }
            std::thread::park_timeout(Duration::from_nanos(sleep_ns));
        }
    }

    /// Each is guarded alone, so that one which keeps failing does not end the others.
    fn do_chores(&self, window: &mut Window, now_ns: u64) {
        let (session, recorder) = (self.session, self.session.recorder);
        guarded(|_| {
            lock(&self.round)
                .as_mut()
                .map(|it| it.record(session, false))
        });
        guarded(|_| session.queues.all().for_each(|queue| queue.share_signals()));
        guarded(|_| recorder.file.serve_control(control::carry_out));
        guarded(|_| window.follow(now_ns));
        guarded(|_| recorder.maintain());
        contained(|| recorder.note_any_failure());
    }

    fn answer_flushes(&self) {
        let asked = self.flushes_asked.load(Acquire);
        if asked != self.flushes_made.load(Acquire) {
            guarded(|_| self.try_flush());
            self.flushes_made.store(asked, Release);
        }
    }

    fn open_gates(&self, now_ns: u64) -> Activity {
        let on_each_gpu = self.session.services.iter().map(|services| {
            if has_failed() {
                let gates = services.gates.lock();
                gates.unwrap_or_else(PoisonError::into_inner).open_all();
                return None;
            }
            guarded(|_| {
                let mut gates = lock(services.gates);
                Activity::of(gates.poll(now_ns), gates.is_busy())
            })
        });
        on_each_gpu.flatten().fold(Activity::Independent, Ord::max)
    }

    fn conduct(&self, now_ns: u64) -> Activity {
        let poll = || {
            let progress = self.session.trials.poll(now_ns)?;
            self.session.set_trials(!progress.is_done);
            Some(Activity::of(progress.has_moved, progress.is_awaited))
        };
        guarded(|_| poll())
            .flatten()
            .unwrap_or(Activity::Independent)
    }

    fn serve_queues(&self) -> Activity {
        let inside = Inside::enter();
        let queues = self.session.queues.all();
        let activities = queues.filter_map(|queue| Some(queue.serve(inside.as_ref()?)));
        activities.fold(Activity::Independent, Ord::max)
    }
}

/// Whether `is_done` comes true within [`LONGEST_DELAY`].
fn soon(mut is_done: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !is_done() {
        if began.elapsed() >= LONGEST_DELAY {
            return false;
        }
        std::thread::sleep(Duration::from_micros(50));
    }
    true
}
