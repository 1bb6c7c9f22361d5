//! A barrier across the queues of one GPU: later work waits until earlier work has drained.

use crate::Signal;
use crate::sync::{Mutex, lock};
use hsa_abi::Packet;
use log::trace;
use std::collections::{HashMap, HashSet};

type Callback = Box<dyn FnOnce() + Send>;

/// Holds back every queue until the packets that were in flight when it was set have completed.
///
/// Its signal is the only record of being complete. The owner may reuse the signal only after
/// every packet from [`CrossQueueBarrier::blocking_packet`] has retired.
pub struct CrossQueueBarrier<S: Signal> {
    signal: &'static S,
    state: Mutex<State>,
}

struct State {
    /// Packets still to complete, for each queue that has any.
    awaited: HashMap<u32, usize>,
    /// Queues that have had their blocking packet.
    served: HashSet<u32>,
    on_complete: Option<Callback>,
}

impl<S: Signal> CrossQueueBarrier<S> {
    /// Notes how many packets each queue has in flight. With none, it is complete at once.
    ///
    /// `on_complete` runs exactly once, and must not call this barrier.
    pub fn set(
        signal: &'static S,
        in_flight: impl IntoIterator<Item = (u32, usize)>,
        on_complete: impl FnOnce() + Send + 'static,
    ) -> Self {
        let awaited: HashMap<_, _> = in_flight
            .into_iter()
            .filter(|&(_, count)| count > 0)
            .collect();
        trace!("barrier {:#x}: set, awaiting {awaited:?}", signal.handle());
        signal.set_value(1);
        let state = State {
            awaited,
            served: HashSet::new(),
            on_complete: Some(Box::new(on_complete)),
        };
        let barrier = Self {
            signal,
            state: Mutex::new(state),
        };
        barrier.lift_if_drained(&mut lock(&barrier.state));
        barrier
    }

    pub fn is_complete(&self) -> bool {
        self.signal.value() == 0
    }

    /// The packet that holds `queue` back: once for each queue, and never when complete, since
    /// the signal of a complete barrier may be armed again for another.
    pub fn blocking_packet(&self, queue: u32) -> Option<Packet> {
        let mut state = lock(&self.state);
        let blocks = !self.is_complete() && state.served.insert(queue);
        trace!(
            "barrier {:#x}: queue {queue} asks for its packet: {blocks}",
            self.signal.handle()
        );
        blocks.then(|| Packet::barrier(false, self.signal.handle()))
    }

    /// Counts one completed packet of `queue`, and says whether that queue was awaited.
    pub fn packet_completed(&self, queue: u32) -> bool {
        let mut state = lock(&self.state);
        let left = state.awaited.get_mut(&queue).map(|count| {
            *count -= 1;
            *count
        });
        trace!(
            "barrier {:#x}: queue {queue} completed a packet, {left:?} left",
            self.signal.handle()
        );
        if left == Some(0) {
            state.awaited.remove(&queue);
            self.lift_if_drained(&mut state);
        }
        left.is_some()
    }

    /// Stops waiting for a queue that is gone.
    pub fn remove_queue(&self, queue: u32) {
        let mut state = lock(&self.state);
        trace!("barrier {:#x}: queue {queue} removed", self.signal.handle());
        state.awaited.remove(&queue);
        self.lift_if_drained(&mut state);
    }

    /// Lets every queue go on without waiting any longer.
    pub fn lift(&self) {
        let mut state = lock(&self.state);
        state.awaited.clear();
        self.lift_if_drained(&mut state);
    }

    fn lift_if_drained(&self, state: &mut State) {
        if state.awaited.is_empty()
            && let Some(on_complete) = state.on_complete.take()
        {
            trace!("barrier {:#x}: lifted", self.signal.handle());
            on_complete();
            self.signal.set_value(0);
        }
    }
}

impl<S: Signal> Drop for CrossQueueBarrier<S> {
    fn drop(&mut self) {
        self.lift();
    }
}
