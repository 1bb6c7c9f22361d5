//! All traced queues of a runtime, in a list that needs no lock.

use super::services::GpuServices;
use super::traced::{ProxyBox, TracedQueue};
use crate::failure::Inside;
use crate::sys::Published;
use crate::sys::proxy::RingWriter;
use std::ptr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

#[derive(Default)]
pub struct Queues {
    first: Published<TracedQueue>,
    opened: AtomicU32,
}

impl Queues {
    /// Those without a queue too. Each keeps its place.
    pub fn all(&self) -> impl Iterator<Item = &'static TracedQueue> + use<> {
        std::iter::successors(self.first.get(), |queue| queue.next.get())
    }

    /// The one that the program knows by this address.
    pub fn of_handle(&self, handle: u64) -> Option<&'static TracedQueue> {
        self.all()
            .find(|queue| handle != 0 && queue.handle() == handle)
    }

    /// The one that stands in for the runtime's queue at this address.
    pub fn of_real(&self, real: u64) -> Option<&'static TracedQueue> {
        self.all().find(|queue| real != 0 && queue.real() == real)
    }

    /// Traces a new queue of `size` slots and the type `kind`, if `new_proxy` succeeds.
    pub fn open(
        &self,
        services: &'static GpuServices,
        (size, kind): (u64, u32),
        new_proxy: impl FnOnce(&'static TracedQueue) -> Option<(ProxyBox, RingWriter)>,
        inside: &Inside,
    ) -> Option<&'static TracedQueue> {
        let queue = self.take(services, size);
        let Some(proxy) = new_proxy(queue) else {
            queue.is_taken.store(false, Release);
            return None;
        };
        let serial = self.opened.fetch_add(1, Relaxed) + 1;
        queue.open(proxy, kind, serial, inside).map(|()| queue)
    }

    fn take(&self, services: &'static GpuServices, size: u64) -> &'static TracedQueue {
        let fits = |queue: &&TracedQueue| ptr::eq(queue.services, services) && queue.size == size;
        let mut fitting = self.all().filter(fits);
        let free = fitting.find(|queue| !queue.is_taken.swap(true, Acquire));
        free.unwrap_or_else(|| {
            let new = Box::leak(Box::new(TracedQueue::new(services, size)));
            let mut last = self.first.get_or_set(new);
            while !ptr::eq(last, new) {
                last = last.next.get_or_set(new);
            }
            last
        })
    }
}
