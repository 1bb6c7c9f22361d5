//! Sharing state with hooks that must not take a lock.

use super::sanitizers::LEAK_CHECKS;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

/// Keeps a value for good, since hooks may run at any time. A shut-down or a `fork` lets go of the
/// last pointer to it, which LeakSanitizer must not blame on the program.
pub fn leak<T>(value: T) -> &'static T {
    LEAK_CHECKS.suspended(|| Box::leak(Box::new(value)))
}

/// A reference to something that is never freed, since a hook may run at any time: during the
/// runtime's shut-down, in static destructors, or after a thread's own data has gone.
/// Setting releases the value's contents, and [`Published::get`] acquires them.
pub struct Published<T: Sync + 'static>(AtomicPtr<T>);

impl<T: Sync> Published<T> {
    pub const fn none() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    #[inline]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: the pointer is null or comes from a `&'static T`.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    pub fn set(&self, value: Option<&'static T>) {
        self.0
            .store(value.map_or(ptr::null(), ptr::from_ref).cast_mut(), Release);
    }

    /// The value; if there is none, `value` becomes it.
    pub fn get_or_set(&self, value: &'static T) -> &'static T {
        let _ = self.0.compare_exchange(
            ptr::null_mut(),
            ptr::from_ref(value).cast_mut(),
            AcqRel,
            Acquire,
        );
        self.get().unwrap_or(value)
    }

    /// The value; if there is none, one from `new`. Of racing threads one wins, and none waits.
    pub fn get_or_init(&self, new: impl FnOnce() -> T) -> &'static T {
        self.get().unwrap_or_else(|| self.get_or_set(leak(new())))
    }
}

impl<T: Sync> Default for Published<T> {
    fn default() -> Self {
        Self::none()
    }
}
