//! The thread that plays all the GPUs: it visits every queue in turn and gives each a short slice.
//!
//! The thread polls every microsecond, or every 20 while packets stream in, so as not to slow the submitter.
//! It spins for 200 µs after its last work. Then it sleeps for a 64th of the time it has been
//! idle, at most 1 ms, which is how late a doorbell or the end of a sleeping kernel can be noticed.
//!
//! At exit it waits up to 500 ms for ROCr's handler thread to go back to sleep. HIP 7.2 frees its devices
//! while that thread may still release commands that point to them, which crashes a correct program
//! after `main` has returned.
#![forbid(unsafe_code)]

mod aql;
mod backoff;
mod cursor;
mod kernels;
mod packet;
mod rccl;
mod sdma;
mod signal;
mod symbols;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::MutexGuard;

pub use packet::PACKET_BYTES;

use crate::clock::{Clock, Stamper};
use crate::config::{Config, ProcessorModel};
use crate::driver::events::FaultReport;
use crate::driver::{Device, topology};
use crate::memory::{Fault, Memory};
use crate::{log, os};
use aql::AqlProcessor;
use backoff::Backoff;
use kernels::Kernels;
use sdma::SdmaProcessor;

/// What a doorbell holds until it is rung. Zero would not do, as that is the first packet's index.
const SILENT: u64 = u64::MAX;

#[derive(Clone, Copy, PartialEq)]
pub enum QueueKind {
    Aql,
    Sdma,
}

/// Where a queue lives.
#[derive(Clone, Copy)]
pub struct Ring {
    pub id: u32,
    pub gpu: usize,
    pub base: u64,
    /// A power of two.
    pub bytes: u64,
    pub write_pointer: u64,
    pub read_pointer: u64,
    pub doorbell: &'static AtomicU64,
}

/// How a queue's slice went, from least to most urgent.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
enum Progress {
    /// Nothing happened: the queue is empty or waits.
    Idle,
    /// It did all that could be done for now.
    CaughtUp,
    /// The same, but that was several packets, so a thread is submitting without waiting.
    Streaming,
    /// It has more to do at once.
    Busy,
}

/// A memory fault, with the kernel that caused it if one did.
struct QueueFault {
    address: u64,
    kernel: Option<String>,
}

impl From<Fault> for QueueFault {
    fn from(Fault(address): Fault) -> Self {
        Self {
            address,
            kernel: None,
        }
    }
}

enum Processor {
    Aql(Box<AqlProcessor>),
    Sdma(SdmaProcessor),
}

struct Queue {
    ring: Ring,
    processor: Processor,
    paused: bool,
    faulted: bool,
}

impl Queue {
    fn run_slice(&mut self, device: &Device, hardware: &mut Hardware) -> Progress {
        if self.paused || self.faulted {
            if let Processor::Aql(processor) = &mut self.processor {
                processor.halt(&hardware.memory);
            }
            return Progress::Idle;
        }
        let outcome = match &mut self.processor {
            Processor::Aql(processor) => processor.run_slice(device, hardware),
            Processor::Sdma(processor) => processor.run_slice(device, hardware).map_err(Into::into),
        };
        outcome.unwrap_or_else(|QueueFault { address, kernel }| {
            self.faulted = true;
            let (Ring { gpu, id, .. }, name) = (self.ring, log::quoted(kernel.as_deref()));
            device.log.line(
                "fault",
                format_args!(r#""gpu":{gpu},"queue":{id},"address":{address},"name":{name}"#),
            );
            device.events.raise_fault(FaultReport {
                gpu_id: topology::gpu_id(gpu),
                address,
            });
            Progress::CaughtUp
        })
    }
}

/// What the queues share.
pub struct Hardware {
    pub memory: Memory,
    kernels: Kernels,
    /// One per GPU.
    stampers: Vec<Stamper>,
    /// The launches so far of the kernels that `SOFTGPU_HANG` names.
    hang_candidates: u64,
    /// What RCCL's kernels were waiting on in the last round.
    watched: Vec<os::Watch>,
}

/// The queues of all GPUs and what they run on.
pub struct Machine {
    pub hardware: Hardware,
    model: ProcessorModel,
    queues: Vec<Queue>,
    queues_created: u32,
    has_thread: bool,
}

impl Machine {
    pub fn new(config: &Config) -> Self {
        let stampers = (0..config.gpus)
            .map(|gpu| Stamper::new(Clock::new(gpu, config.drift_ppm)))
            .collect();
        Self {
            hardware: Hardware {
                memory: Memory::default(),
                kernels: Kernels::default(),
                stampers,
                hang_candidates: 0,
                watched: Vec::new(),
            },
            model: config.processor,
            queues: Vec::new(),
            queues_created: 0,
            has_thread: false,
        }
    }

    /// An id that no queue has had.
    pub fn new_queue_id(&mut self) -> u32 {
        self.queues_created += 1;
        self.queues_created - 1
    }

    pub fn listens_to(&self, doorbell: &AtomicU64) -> bool {
        self.queues
            .iter()
            .any(|queue| std::ptr::eq(queue.ring.doorbell, doorbell))
    }

    /// Starts serving a queue. The engine's thread exists only while there is one.
    pub fn add_queue(
        &mut self,
        device: &'static Device,
        kind: QueueKind,
        ring: Ring,
    ) -> io::Result<()> {
        if !self.has_thread {
            os::spawn_without_signals("softgpu", || run(device))?;
            self.has_thread = true;
        }
        self.attach(kind, ring);
        Ok(())
    }

    fn attach(&mut self, kind: QueueKind, ring: Ring) {
        ring.doorbell.store(SILENT, Relaxed);
        let processor = match kind {
            QueueKind::Aql => Processor::Aql(Box::new(AqlProcessor::new(ring, self.model))),
            QueueKind::Sdma => Processor::Sdma(SdmaProcessor::new(ring)),
        };
        self.queues.push(Queue {
            ring,
            processor,
            paused: false,
            faulted: false,
        });
    }

    /// Drops a queue with whatever it was running.
    pub fn remove_queue(&mut self, id: u32) -> Option<QueueKind> {
        let index = self.queues.iter().position(|queue| queue.ring.id == id)?;
        Some(match self.queues.remove(index).processor {
            Processor::Aql(_) => QueueKind::Aql,
            Processor::Sdma(_) => QueueKind::Sdma,
        })
    }

    pub fn pause_queue(&mut self, id: u32, paused: bool) {
        if let Some(queue) = self.queues.iter_mut().find(|queue| queue.ring.id == id) {
            queue.paused = paused;
        }
    }

    /// Says whether `id` is an AQL queue, as only those can be cooperative.
    pub fn make_cooperative(&mut self, id: u32) -> bool {
        let queue = self.queues.iter_mut().find(|queue| queue.ring.id == id);
        let Some(Processor::Aql(processor)) = queue.map(|queue| &mut queue.processor) else {
            return false;
        };
        processor.make_cooperative();
        true
    }

    /// Frees the allocation at `address`.
    pub fn free(&mut self, address: u64) {
        if let Some(range) = self.hardware.memory.unmap(address) {
            self.hardware.kernels.forget(range);
        }
    }

    fn run_round(&mut self, device: &Device) -> Progress {
        self.hardware.watched.clear();
        let slices = self
            .queues
            .iter_mut()
            .map(|queue| queue.run_slice(device, &mut self.hardware));
        slices.max().unwrap_or(Progress::Idle)
    }
}

fn run(device: &Device) {
    let mut backoff = Backoff::new();
    let mut machine = device.machine.lock();
    while !machine.queues.is_empty() {
        let progress = machine.run_round(device);
        let watched = std::mem::take(&mut machine.hardware.watched);
        // Fair unlocking lets a waiting ioctl in before the next round.
        MutexGuard::unlocked_fair(&mut machine, || backoff.pause(progress, &watched));
    }
    machine.has_thread = false;
}
