//! What hsatap assumes of a GPU, as far as barrier packets can show it.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use hsa_abi::Packet;

use super::Reporter;
use super::checks::{CLOCK_SLACK_NS, check};
use super::hsa::{Gpu, QUEUE_SLOTS, Queue, Signal, now_ns};
use crate::Finding;

const ROUNDS: usize = 200;
/// Packets in one timed train; they must all fit into the ring.
const TRAIN: u64 = QUEUE_SLOTS / 2;
const HOLD: Duration = Duration::from_millis(50);
/// Other GPUs may halt a queue that is given a barrier-value packet.
const WITH_BARRIER_VALUE: [&str; 3] = ["gfx90a", "gfx94", "gfx95"];

pub(super) fn check_gpu(reporter: &Reporter, gpu: &Gpu) -> Result<()> {
    check(reporter, gpu, "reading stamps", stamps_come_first)?;
    check(reporter, gpu, "holding a barrier", |gpu| {
        held(gpu, "barrier", |gate| Packet::barrier(true, gate))
    })?;
    if WITH_BARRIER_VALUE
        .iter()
        .any(|family| gpu.architecture.starts_with(family))
    {
        check(reporter, gpu, "holding a barrier-value packet", |gpu| {
            held(gpu, "barrier-value", until_zero)
        })?;
    }
    check(
        reporter,
        gpu,
        "comparing two queues' ticks",
        ticks_agree_between_queues,
    )?;
    check(
        reporter,
        gpu,
        "comparing the clock with the host's",
        clock_follows_the_host,
    )?;
    check(
        reporter,
        gpu,
        "watching the read index",
        read_index_keeps_up,
    )?;
    check(reporter, gpu, "timing packets", packet_costs)?;
    check(
        reporter,
        gpu,
        "timing a ring in device memory",
        device_ring_cost,
    )
}

pub(super) fn name_unchecked(reporter: &Reporter) -> Result<()> {
    let text = "stamps and costs of kernels, clocks across preemption and suspend, signals and arguments in device \
                memory, AMD's profiler SDK, and the trace after a GPU fault";
    reporter.found(Finding::note("not checked", text))
}

/// A barrier-value packet that waits until the signal is 0.
fn until_zero(signal: u64) -> Packet {
    const ORDERED_BARRIER_VALUE: u64 = 1 << 8 | 2 << 16;
    Packet([ORDERED_BARRIER_VALUE, signal, 0, u64::MAX, 0, 0, 0, 0])
}

/// The shim reads a signal's stamps once its value or its end stamp has changed.
fn stamps_come_first(gpu: &Gpu) -> Result<Finding> {
    let (queue, done) = (gpu.queue()?, gpu.signal(1)?);
    let mut late = 0;
    for round in 0..3 * ROUNDS as u64 {
        let (mut marker, scope) = (done.marker(), round % 3);
        marker.0[0] |= scope << 9 | scope << 11;
        done.rearm();
        queue.submit(marker);
        // Yielding all the time would hide a short delay; never yielding would starve a busy host.
        let has_ended = || (0..10_000).any(|_| done.is_zero() || done.end_tick() != 0);
        while !has_ended() {
            std::thread::yield_now();
        }
        late += usize::from(
            done.end_tick() == 0 || !(1..=done.end_tick()).contains(&done.start_tick()),
        );
        done.wait();
    }
    let text = format!(
        "{late} of {} were missing or reversed when first seen, with no, agent and system fences",
        3 * ROUNDS
    );
    Ok(Finding::assumption(late == 0, "stamps", text))
}

/// A marker's time is its end stamp, which must not precede what it waited for.
fn held(gpu: &Gpu, kind: &str, waiting_for: impl Fn(u64) -> Packet) -> Result<Finding> {
    let (queue, gate, done) = (gpu.queue()?, gpu.signal(1)?, gpu.signal(1)?);
    queue.submit(waiting_for(gate.handle()).with_signal(done.handle()));
    sleep(HOLD);
    let released = now_ns();
    gate.set(0);
    done.wait();
    let is_late = |tick| {
        Ok::<_, anyhow::Error>(tick != 0 && gpu.to_host_ns(tick)? > released - CLOCK_SLACK_NS)
    };
    let side = |late| if late { "after" } else { "before" };
    let (start, end) = (is_late(done.start_tick())?, is_late(done.end_tick())?);
    let text = format!(
        "its start is stamped {} its wait, its end {} it",
        side(start),
        side(end)
    );
    Ok(Finding::assumption(end, kind, text))
}

/// Completion order is by raw tick, so all of a GPU's queues must stamp from one counter.
fn ticks_agree_between_queues(gpu: &Gpu) -> Result<Finding> {
    let queues = [gpu.queue()?, gpu.queue()?, gpu.queue()?, gpu.queue()?];
    let chain: Vec<_> = (0..=ROUNDS).map(|_| gpu.signal(1)).collect::<Result<_>>()?;
    for (link, queue) in chain.windows(2).zip(queues.iter().cycle()) {
        queue.submit(Packet::barrier(true, link[0].handle()).with_signal(link[1].handle()));
    }
    chain[0].set(0);
    chain.iter().for_each(Signal::wait);
    let backwards = chain[1..]
        .windows(2)
        .filter(|pair| pair[1].end_tick() < pair[0].end_tick())
        .count();
    let text = format!(
        "{backwards} of {ROUNDS} packets ended before the one on another queue that they waited for"
    );
    Ok(Finding::assumption(backwards == 0, "tick order", text))
}

/// GPUs are compared through the host's clock, so this bounds the error between them too.
fn clock_follows_the_host(gpu: &Gpu) -> Result<Finding> {
    let (queue, done) = (gpu.queue()?, gpu.signal(1)?);
    let mut worst = 0;
    for _ in 0..ROUNDS {
        done.rearm();
        let submitted = now_ns();
        queue.submit(done.marker());
        done.wait();
        let (seen, stamped) = (now_ns(), gpu.to_host_ns(done.end_tick())?);
        worst = worst.max(stamped.abs_diff(stamped.clamp(submitted, seen)));
        sleep(Duration::from_millis(1));
    }
    let text = format!(
        "{ROUNDS} stamps lay at most {worst} ns outside the time in which the host saw them made"
    );
    Ok(Finding::assumption(worst < CLOCK_SLACK_NS, "clock", text))
}

/// The shim takes a packet's end as proof that the slots before it are free.
fn read_index_keeps_up(gpu: &Gpu) -> Result<Finding> {
    let (queue, done) = (gpu.queue()?, gpu.signal(1)?);
    let mut worst = 0;
    for round in 0..ROUNDS {
        done.rearm();
        for _ in 0..round % 32 {
            queue.submit(Packet::barrier(false, 0));
        }
        let index = queue.submit(done.marker());
        done.wait();
        worst = worst.max(index.saturating_sub(queue.read_index()));
    }
    let text = format!("it was at most {worst} slots behind a packet that had ended");
    Ok(Finding::assumption(worst == 0, "read index", text))
}

/// The GPU's time for each packet of a train that is released at once, in ns; the least of five.
fn time_per_packet(gpu: &Gpu, queue: &Queue, packet: Packet) -> Result<u64> {
    let (gate, first, last) = (gpu.signal(1)?, gpu.signal(1)?, gpu.signal(1)?);
    let mut least = u64::MAX;
    for _ in 0..5 {
        [&gate, &first, &last].into_iter().for_each(Signal::rearm);
        queue.submit(Packet::barrier(true, gate.handle()).with_signal(first.handle()));
        for _ in 0..TRAIN {
            queue.submit(packet);
        }
        queue.submit(last.marker());
        gate.set(0);
        last.wait();
        let (start, end) = (
            gpu.to_host_ns(first.end_tick())?,
            gpu.to_host_ns(last.end_tick())?,
        );
        least = least.min(end.saturating_sub(start) / TRAIN);
    }
    Ok(least)
}

fn packet_costs(gpu: &Gpu) -> Result<Finding> {
    let (queue, signal) = (gpu.queue()?, gpu.signal(0)?);
    let bare = time_per_packet(gpu, &queue, Packet::barrier(true, 0))?;
    let marker = time_per_packet(gpu, &queue, signal.marker())?;
    Ok(Finding::note(
        "GPU cost",
        format!("a barrier takes {bare} ns; with a signal, as a marker, {marker} ns"),
    ))
}

/// The newest HIP puts rings in device memory; a traced queue's ring is in host memory.
fn device_ring_cost(gpu: &Gpu) -> Result<Finding> {
    let Some(in_device) = gpu.queue_in_device_memory() else {
        return Ok(Finding::note(
            "device ring",
            "this runtime or GPU has none, so tracing loses none",
        ));
    };
    let device = time_per_packet(gpu, &in_device, Packet::barrier(true, 0))?;
    let host = time_per_packet(gpu, &gpu.queue()?, Packet::barrier(true, 0))?;
    Ok(Finding::note(
        "device ring",
        format!(
            "a barrier takes {device} ns there, and {host} ns from host memory, as when traced"
        ),
    ))
}
