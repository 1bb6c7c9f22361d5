//! The findings on work between ranks.

use hsatap_trace::text::count;
use hsatap_trace::units::{duration, percent};

use super::ranked::{Saving, matters};
use crate::model::{Report, Subject};

pub fn straggler(report: &Report) -> Option<Saving> {
    let collectives = report.collectives.as_ref()?;
    let last = collectives.stragglers.first()?;
    let who = last.rank.map_or(
        format!("GPU {} of process {} on {}", last.gpu, last.pid, last.host),
        |rank| format!("Rank {rank}"),
    );
    let cause = match &last.longest_before {
        _ if last.idle_before_ns.is_some_and(|ns| ns > last.late_ns / 2) => {
            "; its GPU is idle for most of that, so look at its host code".into()
        }
        Some(kernel) => format!("; its longest kernel since the previous one is {kernel}"),
        None => String::new(),
    };
    let text = format!(
        "{who} arrives last at {} of {} by a delay of its own, {} late on average{cause}.",
        last.times_last,
        count(collectives.matched, "collective"),
        duration(last.late_ns / last.times_last)
    );
    Some(Saving {
        ns: last.late_ns,
        text,
        subject: Subject::Straggler,
    })
}

pub fn waiting(report: &Report) -> Option<Saving> {
    let top = report.collectives.as_ref()?.operations.first()?;
    let (wait_ns, transfer_ns) = top.wait_ns.zip(top.transfer_ns)?;
    let overlap = top.overlap_ns.map(|ns| {
        format!(
            ", and {} overlaps with computing",
            percent(ns, top.total_ns)
        )
    });
    let text = format!(
        "{} in communicator {} is the costliest operation between ranks, with {}; {} of that is waiting for the last rank{}.",
        top.operation,
        top.communicator,
        duration(top.total_ns),
        percent(wait_ns, wait_ns.saturating_add(transfer_ns)),
        overlap.unwrap_or_default()
    );
    let ns = top.total_ns.saturating_sub(top.overlap_ns.unwrap_or(0));
    matters(ns, report.span_ns).then_some(Saving {
        ns,
        text,
        subject: Subject::Collectives,
    })
}
