//! What hsatap assumes of a GPU's timestamps, as far as barrier packets can show it.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use super::Reporter;
use super::hsa::{Barrier, Gpu, Signal, now_ns};
use crate::Finding;

const SLOTS: u64 = 1024;
const ROUNDS: usize = 200;
const HOLD: Duration = Duration::from_millis(50);
/// How far a GPU's time may lie outside what the host saw. Translation aims at a few microseconds.
const CLOCK_SLACK_NS: u64 = 1_000_000;
/// Other GPUs may halt a queue that is given a barrier-value packet.
const WITH_BARRIER_VALUE: [&str; 3] = ["gfx90a", "gfx94", "gfx95"];

pub(super) fn check_gpu(reporter: &Reporter, gpu: &Gpu) -> Result<()> {
    reporter.check(gpu, "reading stamps", stamps_come_first)?;
    reporter.check(gpu, "holding a barrier", |gpu| {
        held(gpu, "barrier", Barrier::waiting_for)
    })?;
    if WITH_BARRIER_VALUE
        .iter()
        .any(|family| gpu.architecture.starts_with(family))
    {
        reporter.check(gpu, "holding a barrier-value packet", |gpu| {
            held(gpu, "barrier-value", Barrier::waiting_by_value_for)
        })?;
    }
    reporter.check(gpu, "comparing queues' ticks", ticks_agree_between_queues)?;
    reporter.check(
        gpu,
        "comparing with the host's clock",
        clock_follows_the_host,
    )
}

/// Whether a marker comes back with a likely time.
pub(super) fn marker(gpu: &Gpu) -> Result<Finding> {
    let (queue, done) = (gpu.queue(SLOTS)?, gpu.signal(1)?);
    let submitted = now_ns();
    queue.submit(Barrier::marker(done));
    done.wait();
    let seen = now_ns();
    if done.end_tick() == 0 {
        return Ok(Finding::assumption(
            false,
            "marker",
            format!("on {gpu} it came back without a timestamp"),
        ));
    }
    let stamped = gpu.to_host_ns(done.end_tick())?;
    let holds = (submitted - CLOCK_SLACK_NS..seen + CLOCK_SLACK_NS).contains(&stamped);
    let microseconds = |time: u64| (time as i64 - submitted as i64) / 1000;
    let (stamped, seen) = (microseconds(stamped), microseconds(seen));
    let text = format!(
        "on {gpu} it was stamped {stamped} us after its submission, and seen after {seen} us"
    );
    Ok(Finding::assumption(holds, "marker", text))
}

/// The shim reads a signal's stamps once its value or its end stamp has changed.
fn stamps_come_first(gpu: &Gpu) -> Result<Finding> {
    let (queue, done) = (gpu.queue(SLOTS)?, gpu.signal(1)?);
    let mut late = 0;
    for round in 0..3 * ROUNDS as u64 {
        done.rearm();
        queue.submit(Barrier::marker(done).fenced(round % 3));
        // Yielding all the time would hide a short delay; never yielding would starve a busy host.
        let has_ended = || (0..10_000).any(|_| done.has_ended() || done.end_tick() != 0);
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
fn held(gpu: &Gpu, kind: &str, waiting_for: fn(Signal) -> Barrier) -> Result<Finding> {
    let (queue, gate, done) = (gpu.queue(SLOTS)?, gpu.signal(1)?, gpu.signal(1)?);
    queue.submit(waiting_for(gate).completing(done));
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
    let queues = [
        gpu.queue(SLOTS)?,
        gpu.queue(SLOTS)?,
        gpu.queue(SLOTS)?,
        gpu.queue(SLOTS)?,
    ];
    let chain = gpu.signals(ROUNDS as u64 + 1)?;
    for (link, queue) in chain.windows(2).zip(queues.iter().cycle()) {
        queue.submit(Barrier::waiting_for(link[0]).completing(link[1]));
    }
    chain[0].set(0);
    chain.iter().copied().for_each(Signal::wait);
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
    let (queue, done) = (gpu.queue(SLOTS)?, gpu.signal(1)?);
    let mut worst = 0;
    for _ in 0..ROUNDS {
        done.rearm();
        let submitted = now_ns();
        queue.submit(Barrier::marker(done));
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
