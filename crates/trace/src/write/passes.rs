//! Asking the thread that copies a buffered trace for a pass, and waiting for it.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// Without a request there is a pass this often, for a runtime that has shut down.
const LONGEST_REST: Duration = Duration::from_millis(250);

/// What other threads see of the copying thread.
#[derive(Default)]
pub struct Passes {
    thread: OnceLock<Thread>,
    /// Thorough passes that were asked for, and how many of them have been made.
    asked: AtomicU64,
    made: AtomicU64,
    writes: AtomicU64,
}

impl Passes {
    /// Asks for a pass.
    pub fn wake(&self) {
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }

    /// Waits for a whole pass, but no longer than `patience` for any one write. It takes no lock.
    pub fn flush(&self, patience: Duration) -> bool {
        let ticket = self.asked.fetch_add(1, AcqRel);
        self.wake();
        let mut last = (self.writes.load(Relaxed), Instant::now());
        while self.made.load(Acquire) <= ticket {
            match self.writes.load(Relaxed) {
                writes if writes != last.0 => last = (writes, Instant::now()),
                _ if last.1.elapsed() >= patience => return false,
                _ => thread::sleep(Duration::from_micros(50)),
            }
        }
        true
    }

    /// Makes this the copying thread, which calls `pass` with whether it must be thorough.
    pub fn serve(&self, mut pass: impl FnMut(bool)) -> ! {
        self.thread.get_or_init(thread::current);
        loop {
            let asked = self.asked.load(Acquire);
            pass(asked != self.made.load(Relaxed));
            self.made.store(asked, Release);
            thread::park_timeout(LONGEST_REST);
        }
    }

    pub fn note_write(&self) {
        self.writes.fetch_add(1, Relaxed);
    }
}
