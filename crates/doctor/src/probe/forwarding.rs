//! Whether the shim forwards what each kind of producer puts into a traced queue.

use std::fmt::Display;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use anyhow::Result;

use super::chance::Chance;
use super::hsa::{Gpu, Queue, Route, Signal};
use super::tally::{each_ran_once_in_order, markers};
use super::{Event, Reporter, Submitted, cu_mask};
use crate::Finding;

/// The smallest ring that the runtime makes, so that it is often full.
const SLOTS: u64 = 64;
const THREADS: u64 = 4;

pub(super) fn check_gpu(reporter: &Reporter, gpu: &Gpu) -> Result<()> {
    reporter.step(format!("tagging a queue on {gpu}"))?;
    if !is_traced(gpu)? {
        let text = format!("not checked, since the queues of {gpu} are not traced");
        return reporter.found(Finding::note("forwarding", text));
    }
    let run = |topic, body: fn(&Check) -> Result<()>| {
        reporter.step(format!("checking {topic} under the shim on {gpu}"))?;
        body(&Check {
            reporter,
            gpu,
            topic,
        })
    };
    run("producers", several_producers)?;
    run("tags", producers_with_tags)?;
    run("queue settings", changed_settings)?;
    run("direct stores", direct_stores)?;
    run("device enqueue", stores_by_the_gpu)?;
    if gpu.has_cooperative_queue {
        run("shared queue", cooperative_queue)?;
    }
    Ok(())
}

/// One check on one GPU.
struct Check<'a> {
    reporter: &'a Reporter,
    gpu: &'a Gpu<'a>,
    topic: &'static str,
}

impl Check<'_> {
    /// Judges the packets of a queue that has finished, and says what the trace must hold.
    fn conclude(&self, signals: &[Signal], tags: u64, circumstances: impl Display) -> Result<()> {
        let Self {
            reporter,
            gpu,
            topic,
        } = self;
        reporter.found(each_ran_once_in_order(topic, signals, circumstances))?;
        reporter.send(Event::Submitted(Submitted {
            check: format!("{topic} on {gpu}"),
            signals: signals.iter().map(|signal| signal.handle()).collect(),
            tags,
        }))
    }
}

fn is_traced(gpu: &Gpu) -> Result<bool> {
    let queue = gpu.queue(SLOTS)?;
    let is_tagged = queue.tag();
    queue.finish().map(|()| is_tagged)
}

/// Has several threads submit `count` packets between them, each calling `after_batch` as it goes.
/// Returns the packets' signals in the order of their indices, without waiting for them.
fn produce_together<'g>(
    gpu: &Gpu<'g>,
    queue: &Queue,
    count: u64,
    after_batch: impl Fn() + Sync,
) -> Result<Vec<Signal<'g>>> {
    let signals = gpu.signals(count)?;
    let produce = |seed, share: &[Signal<'g>]| {
        let (mut chance, mut indexed) = (Chance::new(seed), Vec::new());
        for batch in chance.batches(share, 7) {
            let first = queue.submit_batch(&markers(batch), || chance.stall());
            indexed.extend((first..).zip(batch.iter().copied()));
            after_batch();
        }
        indexed
    };
    let mut indexed: Vec<(u64, Signal)> = thread::scope(|scope| {
        let shares = (0..).zip(signals.chunks(count.div_ceil(THREADS) as usize));
        let threads: Vec<_> = shares
            .map(|(seed, share)| scope.spawn(move || produce(seed, share)))
            .collect();
        let results = threads.into_iter().map(|thread| thread.join());
        results
            .flat_map(|result| result.expect("a producer has panicked"))
            .collect()
    });
    indexed.sort_by_key(|&(index, _)| index);
    Ok(indexed.into_iter().map(|(_, signal)| signal).collect())
}

fn several_producers(check: &Check) -> Result<()> {
    let queue = check.gpu.queue(SLOTS)?;
    let signals = produce_together(check.gpu, &queue, 64 * SLOTS, || ())?;
    queue.finish()?;
    let how = format!("from {THREADS} stalling threads on a ring of {SLOTS}");
    check.conclude(&signals, 0, how)
}

fn producers_with_tags(check: &Check) -> Result<()> {
    let (queue, tags) = (check.gpu.queue(SLOTS)?, AtomicU64::new(0));
    // A tag that the shim refuses will be missed in the trace.
    let signals = produce_together(check.gpu, &queue, 32 * SLOTS, || {
        queue.tag();
        tags.fetch_add(1, Relaxed);
    })?;
    queue.finish()?;
    let tags = tags.into_inner();
    let how = format!("from {THREADS} threads, among {tags} tags");
    check.conclude(&signals, tags, how)
}

/// For each setting, the driver maps the real queue anew while it has work.
fn changed_settings(check: &Check) -> Result<()> {
    let queue = check.gpu.queue(SLOTS)?;
    let produce = || produce_together(check.gpu, &queue, 2 * SLOTS, || ());
    let mut signals = produce()?;
    queue.raise_priority()?;
    signals.extend(produce()?);
    cu_mask::narrow(&queue)?;
    signals.extend(produce()?);
    queue.finish()?;
    cu_mask::report(check.reporter, check.gpu, &queue)?;
    check.conclude(&signals, 0, "around changes of priority and CU mask")
}

fn direct_stores(check: &Check) -> Result<()> {
    let signals = produce_past_the_hooks(check.gpu, Route::Direct, 16 * SLOTS)?;
    check.conclude(&signals, 0, "with index and doorbell stored directly")
}

fn stores_by_the_gpu(check: &Check) -> Result<()> {
    let signals = produce_past_the_hooks(check.gpu, Route::Gpu, 3 * SLOTS)?;
    check.conclude(&signals, 0, "with index and doorbell stored by the GPU")
}

/// No hook is called until the last packet has run, so only the shim's collector can forward them.
fn produce_past_the_hooks<'g>(gpu: &'g Gpu, route: Route, count: u64) -> Result<Vec<Signal<'g>>> {
    let (mut queue, signals, mut chance) = (gpu.queue(SLOTS)?, gpu.signals(count)?, Chance::new(0));
    for batch in chance.batches(&signals, SLOTS / 4) {
        queue.publish(route, &markers(batch), || chance.stall())?;
    }
    signals[signals.len() - 1].wait();
    queue.finish().map(|()| signals)
}

/// The queue must go on working, and being traced, after one of its two users has destroyed it.
/// If they were given two queues, no queue in the trace will hold all packets.
fn cooperative_queue(check: &Check) -> Result<()> {
    let gpu = check.gpu;
    let (first, second) = (gpu.cooperative_queue()?, gpu.cooperative_queue()?);
    let mut signals = produce_together(gpu, &first, 8 * SLOTS, || ())?;
    first.finish()?;
    drop(first);
    signals.extend(produce_together(gpu, &second, 8 * SLOTS, || ())?);
    second.finish()?;
    check.conclude(&signals, 0, "from two users of the cooperative queue")
}
