//! The order of a process's kernels, within each queue and across them.

use crate::process::{Kernel, Process, Queues};
use anyhow::{Result, bail};
use hsatap_trace::format::record::MAX_ID;
use itertools::Itertools;
use std::collections::BTreeSet;

/// Puts each queue in dispatch order. Without dispatch ids, that is the order of the starts.
pub fn sort(process: &mut Process) -> Result<()> {
    for (&(queue, _), kernels) in &mut process.queues {
        if process.is_unnumbered {
            kernels.sort_unstable_by_key(|it| (it.start, it.end, it.call, it.launch));
        } else {
            kernels.sort_unstable_by_key(|it| it.dispatch);
        }
        if process.dialect.repeats_rows {
            kernels.dedup_by(|later, earlier| later.is(earlier));
        }
        if process.is_unnumbered {
            (kernels.iter_mut().zip(1..)).for_each(|(kernel, place)| kernel.dispatch = place);
        }
        let mut pairs = kernels.windows(2);
        if let Some(pair) = pairs.find(|pair| pair[0].dispatch == pair[1].dispatch) {
            bail!(
                "the dispatch id {} stands twice on queue {queue}; remove repeated rows, and \
                 keep each process in a file of its own",
                pair[0].dispatch
            );
        }
    }
    Ok(())
}

/// Gives the queues ids that a trace can hold, and says so unless that is usual for the format.
pub fn settle_ids(process: &mut Process) -> Option<String> {
    let ids = BTreeSet::from_iter(process.queues.keys().map(|&(queue, _)| queue));
    let raise = u64::from(ids.contains(&0));
    let fit = ids.len() == process.queues.len() && ids.last() <= Some(&(u64::from(MAX_ID) - raise));
    let keeps_ids = fit && !process.dialect.lacks_queues;
    let queues = std::mem::take(&mut process.queues).into_iter().zip(1..);
    let numbered = queues.map(|(((own, gpu), kernels), place)| {
        let id = if keeps_ids { own + raise } else { place };
        ((id, gpu), kernels)
    });
    process.queues = numbered.collect();
    (!fit && !process.dialect.lacks_queues).then(|| {
        format!(
            "queues are numbered anew from 1, because a queue's id is above {MAX_ID} or used on \
             two GPUs"
        )
    })
}

/// Merges the queues by correlation id. A graph's kernels share one, so next come dispatch ids,
/// if they count the whole process and not each queue, and last the starts.
pub fn in_submission_order(queues: &mut Queues) -> impl Iterator<Item = (u32, &mut Kernel)> {
    let ids = queues.values();
    let ids = ids.map(|kernels| kernels.iter().map(|kernel| kernel.dispatch));
    let ids_are_shared = ids.kmerge().tuple_windows().all(|(a, b)| a != b);
    let key = move |it: &Kernel| (it.call, ids_are_shared.then_some(it.dispatch), it.start);
    let each = queues.iter_mut();
    each.map(|(&(id, _), kernels)| kernels.iter_mut().map(move |it| (id as u32, it)))
        .kmerge_by(move |a, b| key(a.1) < key(b.1))
}
