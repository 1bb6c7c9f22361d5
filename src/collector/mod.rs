//! The one thread that polls: it records completions, keeps the heartbeat, prepares the file and
//! opens gates. It is never woken from the ordinary submit path, so it wakes by itself.

mod clocks;
mod round;
mod watchdog;
mod window;

use crate::failure::{guarded, lock};
use crate::session::Session;
use crate::sys::{clock, process};
use round::Round;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, OnceLock, TryLockError};
use std::thread::Thread;
use std::time::{Duration, Instant};

/// Time between rounds. It leaves half of the promised 20 ms to the scheduler.
const ROUND_NS: u64 = 10_000_000;
/// While a queue waits for this thread, it sleeps an eighth of the time that nothing has moved,
/// but at least this long.
const SHORTEST_SLEEP_NS: u64 = 10_000;
/// How long exit or a fault may be delayed by a thread that is in the way.
const FLUSH_LIMIT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Collector {
    /// Nothing once the runtime has shut down, so that no flush touches its memory.
    round: Mutex<Option<Round>>,
    thread: OnceLock<Thread>,
    /// Held by the thread while it runs.
    running: Mutex<()>,
    /// [`Collector::stop`] releases it, and the thread's loop acquires it.
    stopping: AtomicBool,
}

impl Collector {
    pub fn start(&self, session: &'static Session) -> std::io::Result<()> {
        *lock(&self.round) = Some(Round::new(session));
        process::spawn(c"hsatap", move || run(session))
    }

    /// Says that a queue is waiting for the collector.
    pub fn wake(&self) {
        self.thread.get().inspect(|thread| thread.unpark());
    }

    /// Ends the thread, and records what has ended by now.
    pub fn stop(&self, session: &'static Session) {
        self.stopping.store(true, Release);
        self.wake();
        drop(lock(&self.running));
        self.flush(session);
        lock(&self.round).take();
    }

    /// Records all that has ended by now, on the calling thread. It gives up after a while, since
    /// the caller may be a signal handler that has interrupted the thread that is in the way.
    pub fn flush(&self, session: &'static Session) -> bool {
        let began = Instant::now();
        while began.elapsed() < FLUSH_LIMIT {
            let round = match self.round.try_lock() {
                Err(TryLockError::WouldBlock) => None,
                Err(TryLockError::Poisoned(round)) => Some(round.into_inner()),
                Ok(round) => Some(round),
            };
            if round.is_some_and(|mut round| {
                round
                    .as_mut()
                    .is_none_or(|round| round.record(session, true))
            }) {
                return true;
            }
            std::thread::sleep(Duration::from_micros(100));
        }
        false
    }
}

fn run(session: &'static Session) {
    process::sharpen_timers();
    let collector = &session.collector;
    let _running = lock(&collector.running);
    let _ = collector.thread.set(std::thread::current());
    let mut chores = Chores::default();
    let (mut next_round_ns, mut last_movement_ns) = (0, 0);
    while !collector.stopping.load(Acquire) {
        let now_ns = clock::boot_ns();
        if now_ns >= next_round_ns {
            next_round_ns = now_ns + ROUND_NS;
            guarded(|| chores.run(session, now_ns));
        }
        let mut sleep_ns = next_round_ns.saturating_sub(clock::boot_ns());
        let waiting = guarded(|| serve_waiting_queues(session, now_ns)).flatten();
        if waiting != Some(false) {
            last_movement_ns = now_ns;
        }
        if waiting.is_some() {
            sleep_ns = sleep_ns.min(((now_ns - last_movement_ns) / 8).max(SHORTEST_SLEEP_NS));
        }
        std::thread::park_timeout(Duration::from_nanos(sleep_ns));
    }
}

/// Opens gates, resumes metered rings and relays the GPU's doorbells. If any queue waits for that,
/// says whether one moved.
fn serve_waiting_queues(session: &Session, now_ns: u64) -> Option<bool> {
    let (mut is_awaited, mut moved) = (false, false);
    for gpu in &session.gpus {
        let mut holds = lock(&gpu.holds);
        moved |= holds.poll(session, gpu, now_ns);
        is_awaited |= holds.is_busy();
    }
    for lane in session.lanes.all() {
        if let Some(rung) = lane.relay_device_ring() {
            (is_awaited, moved) = (true, moved || rung);
        }
        if let Some(meter) = lane.meter.as_ref().filter(|meter| meter.holds_packets()) {
            let resumed = lane.queue.with(|queue| meter.resume(queue));
            is_awaited |= resumed.is_some();
            moved |= resumed == Some(true);
        }
    }
    is_awaited.then_some(moved)
}

/// What is done once a round.
#[derive(Default)]
struct Chores {
    window: window::Window,
    watchdog: watchdog::Watchdog,
}

impl Chores {
    fn run(&mut self, session: &'static Session, now_ns: u64) {
        lock(&session.collector.round)
            .as_mut()
            .map(|round| round.record(session, false));
        session
            .recorder
            .file
            .serve_control(crate::steering::control::carry_out);
        self.window.follow(now_ns);
        self.watchdog.check(session, now_ns);
        session.recorder.maintain();
    }
}
