//! How long the engine rests between rounds. A doorbell is a plain store, so it has to poll.

use std::time::{Duration, Instant};

use super::Progress;
use crate::os::{self, Watch};

/// Polling faster would keep stealing cache lines from the thread that is submitting.
const POLL_INTERVAL: Duration = Duration::from_micros(1);
/// Close behind a stream of packets, even that would double the cost of submitting one.
const STREAMING_INTERVAL: Duration = Duration::from_micros(20);
/// How long after its last work the engine stays awake. It spins rather than yields, because on
/// a busy core a yield gives away a whole time slice.
const STAY_AWAKE: Duration = Duration::from_micros(200);
/// While a kernel waits for other processes the engine does not spin, as they need the cores.
const SHORTEST_WATCH: Duration = Duration::from_micros(50);
const LONGEST_SLEEP: Duration = Duration::from_millis(1);
/// Sleeps last this fraction of the time spent idle, which bounds how much they stretch a wait.
const SLEEP_DIVISOR: u32 = 64;
/// The engine stays awake for this long before a known deadline, so that no sleep overshoots it.
pub const WAKE_AHEAD: Duration = LONGEST_SLEEP.saturating_add(STAY_AWAKE);

pub struct Backoff {
    idle_since: Instant,
    was_busy: bool,
}

impl Backoff {
    pub fn new() -> Self {
        Self {
            idle_since: Instant::now(),
            was_busy: false,
        }
    }

    /// Rests as befits a round that made `progress`, and no longer than the `watched` words stay.
    pub fn pause(&mut self, progress: Progress, watched: &[Watch]) {
        let was_busy = std::mem::replace(&mut self.was_busy, progress == Progress::Busy);
        if self.was_busy {
            return;
        }
        let now = Instant::now();
        if was_busy || progress != Progress::Idle {
            self.idle_since = now;
        }
        let idle = now - self.idle_since;
        let sleep = (idle / SLEEP_DIVISOR).min(LONGEST_SLEEP);
        if progress == Progress::Idle && !watched.is_empty() {
            return os::sleep_watching(watched, sleep.max(SHORTEST_WATCH));
        }
        if idle > STAY_AWAKE {
            return std::thread::sleep(sleep);
        }
        let interval = match progress {
            Progress::Streaming => STREAMING_INTERVAL,
            _ => POLL_INTERVAL,
        };
        while now.elapsed() < interval {
            std::hint::spin_loop();
        }
    }
}
