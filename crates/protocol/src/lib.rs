//! The shim's protocols, in safe Rust that runs without a runtime.
//!
//! Nothing here calls HSA or writes a trace: signals are reached through [`Signal`], and results
//! leave through callbacks. That is what lets property tests and loom drive the real code.

#![forbid(unsafe_code)]

pub mod barrier;
pub mod gates;
pub mod markers;
pub mod ring;
pub mod shuffle;
mod signal;
pub mod tracker;
pub mod watch;

pub use signal::Signal;

/// The standard library's synchronisation, or loom's model of it.
mod sync {
    #[cfg(loom)]
    pub use loom::{sync::*, thread::yield_now};
    #[cfg(not(loom))]
    pub use std::{sync::*, thread::yield_now};

    /// Locks `mutex`, also after a panic: a failure of ours must not spread to the program.
    pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        mutex
            .lock()
            .unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// Runs its function at the end of the scope, so that a panic leaves nothing held.
    pub struct OnDrop<F: FnMut()>(pub F);

    impl<F: FnMut()> Drop for OnDrop<F> {
        #[inline]
        fn drop(&mut self) {
            (self.0)();
        }
    }
}
