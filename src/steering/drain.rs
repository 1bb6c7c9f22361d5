//! Draining a GPU when serialising is switched, so that work under the old rule never overlaps
//! work under the new one.

use hsa_abi::{AmdSignal, Packet};
use hsatap_protocol::barrier::CrossQueueBarrier;
use hsatap_protocol::tracker::Ticket;

/// The tracked packets of each queue, oldest first, with the queue's serial number.
pub type InFlight = Vec<(u32, Vec<Ticket<AmdSignal>>)>;

pub struct Drain {
    barrier: CrossQueueBarrier<AmdSignal>,
    signal: &'static AmdSignal,
    /// When it began to hold a queue, or an awaited packet last ended.
    progress_ns: u64,
    /// The awaited packets of each queue, newest first.
    awaited: InFlight,
    /// The blocking packets that name the signal.
    blocking: Vec<Ticket<AmdSignal>>,
}

impl Drain {
    pub fn set(gpu: u32, mut awaited: InFlight, signal: &'static AmdSignal, now_ns: u64) -> Self {
        awaited
            .iter_mut()
            .for_each(|(_, tickets)| tickets.reverse());
        let counts = awaited
            .iter()
            .map(|(queue, tickets)| (*queue, tickets.len()));
        let barrier =
            CrossQueueBarrier::set(signal, counts, move || log::debug!("GPU {gpu} has drained"));
        Self {
            barrier,
            signal,
            progress_ns: now_ns,
            awaited,
            blocking: Vec::new(),
        }
    }

    pub fn is_complete(&self) -> bool {
        self.barrier.is_complete()
    }

    /// Has `send` submit the queue's blocking packet, if it is to get one.
    pub fn join(&mut self, queue: u32, send: impl FnOnce(Packet) -> Option<Ticket<AmdSignal>>) {
        self.blocking
            .extend(self.barrier.blocking_packet(queue).and_then(send));
    }

    /// Counts the packets that have ended, and says whether there were any.
    pub fn poll(&mut self, now_ns: u64) -> bool {
        let mut progressed = false;
        for (queue, tickets) in &mut self.awaited {
            while tickets.pop_if(|oldest| oldest.has_ended()).is_some() {
                progressed |= self.barrier.packet_completed(*queue);
            }
        }
        if progressed || self.blocking.is_empty() {
            self.progress_ns = now_ns;
        }
        progressed
    }

    /// Gives up after `timeout_ns` without progress, since awaited work may depend on what is held
    /// back. Says whether it has just done so.
    pub fn time_out(&mut self, now_ns: u64, timeout_ns: u64) -> bool {
        let is_overdue =
            !self.is_complete() && now_ns.saturating_sub(self.progress_ns) >= timeout_ns;
        if is_overdue {
            self.barrier.lift();
        }
        is_overdue
    }

    /// A later drain takes over, so no further queue will join this one.
    pub fn supersede(&self) {
        if self.blocking.is_empty() {
            self.barrier.lift();
        }
    }

    pub fn remove_queue(&mut self, queue: u32) {
        self.barrier.remove_queue(queue);
    }

    /// The signal, once it is complete and every packet that names it has retired.
    pub fn free_signal(&mut self) -> Option<&'static AmdSignal> {
        self.blocking.retain(|packet| !packet.has_ended());
        (self.is_complete() && self.blocking.is_empty()).then_some(self.signal)
    }
}
