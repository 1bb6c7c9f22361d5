//! What packets cost the GPU.

use anyhow::Result;

use super::hsa::{Barrier, Signal};
use super::ring::{Ring, SLOTS};
use crate::Finding;

/// Packets in one timed train; they must all fit into the ring.
const TRAIN: u64 = SLOTS / 2;

pub(super) fn of_barriers(ring: &Ring) -> Result<Finding> {
    let bare = time_per_packet(ring, Barrier::bare())?;
    let marker = time_per_packet(ring, Barrier::marker(ring.gpu.signal(0)?))?;
    let memory = ring.memory;
    let text = format!("in {memory}, a barrier takes {bare} ns; as a marker, {marker} ns");
    Ok(Finding::note("GPU cost", text))
}

/// The GPU's time for each packet of a train that is released at once, in ns; the least of five.
fn time_per_packet(Ring { gpu, queue, .. }: &Ring, packet: Barrier) -> Result<u64> {
    let (gate, first, last) = (gpu.signal(1)?, gpu.signal(1)?, gpu.signal(1)?);
    let mut least = u64::MAX;
    for _ in 0..5 {
        [gate, first, last].into_iter().for_each(Signal::rearm);
        queue.submit(Barrier::waiting_for(gate).completing(first));
        for _ in 0..TRAIN {
            queue.submit(packet);
        }
        queue.submit(Barrier::marker(last));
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
