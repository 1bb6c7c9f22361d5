//! The packet processor of one AQL queue.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::backoff::WAKE_AHEAD;
use super::cursor::Cursor;
use super::kernels::Kernel;
use super::packet::{INVALID, Kind, PACKET_BYTES, Packet, QueueError};
use super::rccl::Exchange;
use super::signal::Signal;
use super::{Hardware, Progress, QueueFault, Ring};
use crate::clock::ticks_in;
use crate::config::ProcessorModel;
use crate::driver::Device;
use crate::isa::{Dispatch, Environment, Launch, Pause, Stop, WaveSync};
use crate::memory::{Fault, Memory};
use crate::plan::Timing;
use crate::{fatal, log};

// Offsets in the runtime's `amd_queue_t`.
const READ_INDEX: u64 = 128;
const PROPERTIES: u64 = 180;
const INACTIVE_SIGNAL: u64 = 192;
const PROFILING_PROPERTY: u64 = 8;

/// A slice launches this many packets that need no interpreting.
const SLICE_PACKETS: u32 = 256;
/// How many of those an interpreted kernel counts for.
const KERNEL_WEIGHT: u32 = 32;
const MAX_RUNNING_KERNELS: usize = 256;

/// A packet that has left the ring.
#[derive(Clone, Copy)]
struct Launched {
    packet: Packet,
    kind: Kind,
    index: u64,
    /// Whether its signal gets timestamps.
    profiled: bool,
    /// Absent if nobody will look at it.
    start: Option<u64>,
}

/// What ends a running kernel.
#[expect(
    clippy::large_enum_variant,
    reason = "a box would cost each launch an allocation"
)]
enum Execution {
    Interpreted(Dispatch),
    Timed {
        end_tick: u64,
    },
    /// Becomes `Timed` once its peers have arrived.
    Exchanging(Exchange),
    Hung,
}

struct RunningKernel {
    launched: Launched,
    kernel: Arc<Kernel>,
    execution: Execution,
}

struct WaitingBarrier {
    launched: Launched,
    /// One bit per dependency. Once met, a dependency is not read again.
    met: u32,
}

impl WaitingBarrier {
    fn is_released(&mut self, memory: &Memory) -> Result<bool, Fault> {
        let Launched { packet, kind, .. } = &self.launched;
        let mut all = 0;
        for (index, signal) in packet.dependencies(*kind).enumerate() {
            let bit = 1 << index;
            all |= bit;
            if self.met & bit == 0 && packet.is_met_by(*kind, Signal::at(memory, signal)?.value()) {
                self.met |= bit;
            }
        }
        Ok(if *kind == Kind::BarrierOr {
            self.met != 0
        } else {
            self.met == all
        })
    }
}

pub struct AqlProcessor {
    ring: Ring,
    cursor: Cursor,
    running: Vec<RunningKernel>,
    barrier: Option<WaitingBarrier>,
    wave_sync: Option<Box<WaveSync>>,
    /// A queue error was reported, so nothing more is launched.
    stopped: bool,
}

impl AqlProcessor {
    pub fn new(ring: Ring, model: ProcessorModel) -> Self {
        Self {
            ring,
            cursor: Cursor::new(ring, model),
            running: Vec::new(),
            barrier: None,
            wave_sync: None,
            stopped: false,
        }
    }

    /// Gives the queue's kernels barriers that span a whole grid.
    pub fn make_cooperative(&mut self) {
        self.wave_sync.get_or_insert_default();
    }

    /// Continues what is in flight, then launches what may be launched.
    pub(super) fn run_slice(
        &mut self,
        device: &Device,
        hardware: &mut Hardware,
    ) -> Result<Progress, QueueFault> {
        let mut progress = self.run_kernels(0, device, hardware)?;
        if self.release_barrier(device, hardware)? {
            progress = progress.max(Progress::CaughtUp);
        }
        self.cursor.poll(device, &hardware.memory)?;
        let mut spent = 0;
        while let Some(launched) = self.take_packet(device, hardware)? {
            let already_running = self.running.len();
            self.begin(launched, device, hardware)?;
            progress = progress.max(Progress::CaughtUp);
            spent += 1;
            if self.running.len() > already_running {
                progress = progress.max(self.run_kernels(already_running, device, hardware)?);
                spent += KERNEL_WEIGHT;
            }
            if spent >= SLICE_PACKETS {
                return Ok(Progress::Busy);
            }
        }
        if spent > 2 && self.running.is_empty() && self.barrier.is_none() {
            progress = progress.max(Progress::Streaming);
        }
        Ok(progress)
    }

    /// Leaves the read index exact, as a queue that is taken off the hardware does.
    pub fn halt(&mut self, memory: &Memory) {
        // With its record freed, the queue has nobody left to tell.
        let _ = self.cursor.catch_up(memory);
    }

    /// The address of a field of the runtime's record of this queue.
    fn field(&self, offset: u64) -> u64 {
        self.ring.read_pointer - READ_INDEX + offset
    }

    /// Takes the next packet off the ring if it may start now.
    #[inline]
    fn take_packet(
        &mut self,
        device: &Device,
        hardware: &mut Hardware,
    ) -> Result<Option<Launched>, Fault> {
        let blocked =
            self.stopped || self.barrier.is_some() || self.running.len() >= MAX_RUNNING_KERNELS;
        let Some(index) = self.cursor.fetchable().filter(|_| !blocked) else {
            return Ok(None);
        };
        let memory = &hardware.memory;
        let slot: &[AtomicU64; 8] = memory
            .cell(self.ring.base + (index.wrapping_mul(PACKET_BYTES) & (self.ring.bytes - 1)))?;
        // The header comes first, and pairs with the release that published the packet.
        let packet = Packet(std::array::from_fn(|word| slot[word].load(Acquire)));
        if packet.header() as u8 == INVALID
            || (packet.has_barrier_bit() && !self.running.is_empty())
        {
            return Ok(None);
        }
        let kind = match packet.kind(device.config.accept_unknown) {
            Ok(kind) => kind,
            Err(error) => return self.report(error, device, memory).map(|()| None),
        };
        slot[0].store(packet.0[0] & !0xff | u64::from(INVALID), Release);
        self.cursor.advance(memory)?;
        let profiled = packet.completion_signal() != 0
            && memory.load(self.field(PROPERTIES), 4)? & PROFILING_PROPERTY != 0;
        let start =
            (profiled || device.log.enabled()).then(|| hardware.stampers[self.ring.gpu].stamp());
        Ok(Some(Launched {
            packet,
            kind,
            index,
            profiled,
            start,
        }))
    }

    /// Stops the queue and tells the runtime, which calls the queue's error callback.
    #[cold]
    fn report(&mut self, error: QueueError, device: &Device, memory: &Memory) -> Result<(), Fault> {
        self.stopped = true;
        self.halt(memory);
        let inactive = memory.load(self.field(INACTIVE_SIGNAL), 8)?;
        Signal::at(memory, inactive)?.store(error as u64, &device.events)
    }

    #[inline]
    fn begin(
        &mut self,
        launched: Launched,
        device: &Device,
        hardware: &mut Hardware,
    ) -> Result<(), Fault> {
        let Hardware {
            memory,
            kernels,
            stampers,
            ..
        } = hardware;
        let kernel = match launched.kind {
            Kind::BarrierAnd | Kind::BarrierOr | Kind::BarrierValue => {
                self.barrier = Some(WaitingBarrier { launched, met: 0 });
                return self.release_barrier(device, hardware).map(drop);
            }
            Kind::Dispatch => {
                let object = launched.packet.kernel_object();
                Some(kernels.get(memory, object, &device.config.kernels)?)
            }
            Kind::CacheFlush => {
                kernels.forget_all();
                None
            }
            Kind::UnknownVendor => None,
        };
        if let Some(kernel) = kernel.filter(|kernel| !kernel.takes_no_time()) {
            let kernel = Arc::clone(kernel);
            let execution = self.start_kernel(&launched, &kernel, device, hardware)?;
            self.running.push(RunningKernel {
                launched,
                kernel,
                execution,
            });
            return Ok(());
        }
        let stamper = &mut stampers[self.ring.gpu];
        let ticks = launched.start.map(|start| (start, stamper.next_tick()));
        self.complete(&launched, kernel.map(Arc::as_ref), ticks, device, memory)
    }

    fn start_kernel(
        &mut self,
        launched: &Launched,
        kernel: &Kernel,
        device: &Device,
        hardware: &mut Hardware,
    ) -> Result<Execution, Fault> {
        let (Ring { gpu, id, .. }, packet) = (self.ring, &launched.packet);
        if let Some(hang) = &device.config.kernels.hang
            && kernel.treatment.may_hang
        {
            hardware.hang_candidates += 1;
            if hardware.hang_candidates == hang.launch {
                let (index, name) = (launched.index, log::quoted(kernel.name(&hardware.memory)));
                device.log.line(
                    "hang",
                    format_args!(r#""gpu":{gpu},"queue":{id},"index":{index},"name":{name}"#),
                );
                return Ok(Execution::Hung);
            }
        }
        let start = || launched.start.unwrap_or_else(|| device.clock(gpu).now());
        if kernel.treatment.timing == Timing::ByPeers {
            let start_ns = device.clock(gpu).ns_at(start());
            return Exchange::begin(&hardware.memory, packet.arguments(), start_ns)
                .map(Execution::Exchanging);
        }
        if let Some(time) = kernel.treatment.timing.time(packet.grid()) {
            return Ok(Execution::Timed {
                end_tick: start() + ticks_in(time),
            });
        }
        Ok(Execution::Interpreted(Dispatch::new(Launch {
            descriptor: kernel.descriptor,
            packet: packet.0,
            grid: packet.grid(),
            workgroup: packet.workgroup(),
            group_bytes: packet.group_bytes(),
            arguments: packet.arguments(),
            queue: self.field(0),
            index: launched.index,
        })))
    }

    /// Gives a turn to each running kernel from the `first`.
    fn run_kernels(
        &mut self,
        first: usize,
        device: &Device,
        hardware: &mut Hardware,
    ) -> Result<Progress, QueueFault> {
        let (mut next, mut progress) = (first, Progress::Idle);
        while let Some(RunningKernel {
            kernel, execution, ..
        }) = self.running.get_mut(next)
        {
            let memory = &hardware.memory;
            let clock = hardware.stampers[self.ring.gpu].clock;
            let outcome = match execution {
                Execution::Interpreted(dispatch) => dispatch.run(&Environment {
                    memory,
                    clock,
                    interrupt: &|id| device.events.set(id),
                    wave_sync: self.wave_sync.as_deref(),
                }),
                Execution::Timed { end_tick } => match end_tick.saturating_sub(clock.now()) {
                    0 => Ok(Pause::Finished),
                    ticks_left => {
                        if ticks_left <= ticks_in(WAKE_AHEAD) {
                            progress = progress.max(Progress::CaughtUp);
                        }
                        Ok(Pause::Waiting)
                    }
                },
                Execution::Exchanging(exchange) => {
                    match exchange.end_ns(memory, &mut hardware.watched) {
                        Ok(Some(end_ns)) => {
                            let end_tick = clock.tick_at(end_ns);
                            *execution = Execution::Timed { end_tick };
                            continue;
                        }
                        Ok(None) => Ok(Pause::Waiting),
                        Err(fault) => Err(Stop::Fault(fault)),
                    }
                }
                Execution::Hung => Ok(Pause::Waiting),
            };
            match outcome {
                Ok(Pause::Finished) => {
                    let finished = self.running.remove(next);
                    self.complete_kernel(&finished, device, hardware)?;
                    progress = progress.max(Progress::CaughtUp);
                    continue;
                }
                Ok(Pause::Waiting) => {}
                Ok(Pause::OutOfBudget) => progress = Progress::Busy,
                Err(Stop::Fault(Fault(address))) => {
                    return Err(QueueFault {
                        address,
                        kernel: kernel.name(memory).map(str::to_owned),
                    });
                }
                Err(Stop::Trap) => {
                    self.running.clear();
                    self.barrier = None;
                    self.report(QueueError::Trap, device, memory)?;
                }
                Err(Stop::Unknown(instruction)) => {
                    let name = kernel.name(memory).unwrap_or("(nameless)");
                    fatal(format_args!("kernel {name}: {instruction}"));
                }
            }
            next += 1;
        }
        Ok(progress)
    }

    /// Completes the waiting barrier if its dependencies are met, and says whether it did.
    fn release_barrier(&mut self, device: &Device, hardware: &mut Hardware) -> Result<bool, Fault> {
        let Some(barrier) = &mut self.barrier else {
            return Ok(false);
        };
        if !barrier.is_released(&hardware.memory)? {
            return Ok(false);
        }
        let launched = barrier.launched;
        self.barrier = None;
        let stamper = &mut hardware.stampers[self.ring.gpu];
        let ticks = launched.start.map(|start| (start, stamper.stamp()));
        self.complete(&launched, None, ticks, device, &hardware.memory)
            .map(|()| true)
    }

    /// A timed kernel is stamped with the end it was due, however late this thread comes by.
    fn complete_kernel(
        &self,
        RunningKernel {
            launched,
            kernel,
            execution,
        }: &RunningKernel,
        device: &Device,
        hardware: &mut Hardware,
    ) -> Result<(), Fault> {
        let stamper = &mut hardware.stampers[self.ring.gpu];
        let ticks = launched.start.map(|start| match execution {
            Execution::Timed { end_tick } => (start, stamper.stamp_at(*end_tick)),
            _ => (start, stamper.stamp()),
        });
        self.complete(launched, Some(kernel), ticks, device, &hardware.memory)
    }

    /// Logs first, so that the log already holds whatever the host has seen finish.
    #[inline]
    fn complete(
        &self,
        launched: &Launched,
        kernel: Option<&Kernel>,
        ticks: Option<(u64, u64)>,
        device: &Device,
        memory: &Memory,
    ) -> Result<(), Fault> {
        if let Some(ticks) = ticks.filter(|_| device.log.enabled()) {
            self.log(
                launched,
                kernel.and_then(|kernel| kernel.name(memory)),
                ticks,
                device,
            );
        }
        let handle = launched.packet.completion_signal();
        if handle == 0 {
            return Ok(());
        }
        let signal = Signal::at(memory, handle)?;
        if let Some((start, end)) = ticks.filter(|_| launched.profiled) {
            signal.stamp(start, end);
        }
        signal.decrement(&device.events)
    }

    #[cold]
    fn log(
        &self,
        launched: &Launched,
        name: Option<&str>,
        (start, end): (u64, u64),
        device: &Device,
    ) {
        let Launched {
            packet,
            kind,
            index,
            ..
        } = launched;
        let (Ring { gpu, id, .. }, clock) = (self.ring, device.clock(self.ring.gpu));
        let (header, signal) = (packet.header(), packet.completion_signal());
        let (start_ns, end_ns) = (clock.ns_at(start), clock.ns_at(end));
        let line = |event, details: fmt::Arguments| {
            let ids = format_args!(
                r#""gpu":{gpu},"queue":{id},"index":{index},"header":{header},"signal":{signal}"#
            );
            let times = format_args!(
                r#""start_tick":{start},"end_tick":{end},"start_ns":{start_ns},"end_ns":{end_ns}"#
            );
            device
                .log
                .line(event, format_args!("{ids},{details},{times}"));
        };
        let barrier = |word| {
            let deps: serde_json::Value = packet.dependencies(*kind).collect();
            line("barrier", format_args!(r#""kind":"{word}","deps":{deps}"#));
        };
        match kind {
            Kind::Dispatch => {
                let [grid, workgroup] =
                    [packet.grid(), packet.workgroup()].map(serde_json::Value::from);
                let name = log::quoted(name);
                line(
                    "kernel",
                    format_args!(r#""name":{name},"grid":{grid},"workgroup":{workgroup}"#),
                );
            }
            Kind::BarrierAnd => barrier("and"),
            Kind::BarrierOr => barrier("or"),
            Kind::BarrierValue => barrier("value"),
            Kind::CacheFlush | Kind::UnknownVendor => line(
                "vendor",
                format_args!(r#""format":{}"#, packet.vendor_format()),
            ),
        }
    }
}
