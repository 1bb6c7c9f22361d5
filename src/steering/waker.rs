//! Calling the collector, for those who must not know it.

use std::sync::OnceLock;
use std::thread::Thread;

#[derive(Default)]
pub struct Waker(OnceLock<Thread>);

impl Waker {
    /// Makes the calling thread the one that is woken.
    pub fn listen(&self) {
        let _ = self.0.set(std::thread::current());
    }

    /// Says that something is waiting for the collector.
    pub fn wake(&self) {
        if let Some(thread) = self.0.get() {
            thread.unpark();
        }
    }
}
