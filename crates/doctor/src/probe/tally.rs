//! Telling from their signals whether packets ran once each, and in order.

use std::fmt::Display;

use super::hsa::{Barrier, Signal};
use crate::Finding;

/// A packet for each signal.
pub(super) fn markers(signals: &[Signal]) -> Vec<Barrier> {
    signals.iter().copied().map(Barrier::marker).collect()
}

/// Judges a queue that has finished. `signals` began at 1, and are in the order of their packets.
pub(super) fn each_ran_once_in_order(
    topic: &str,
    signals: &[Signal],
    circumstances: impl Display,
) -> Finding {
    let lost = signals.iter().filter(|done| done.value() > 0).count();
    let repeated = signals.iter().filter(|done| done.value() < 0).count();
    let ended = signals.iter().filter(|done| done.has_ended());
    let ticks: Vec<_> = ended.map(|done| done.end_tick()).collect();
    let early = ticks.windows(2).filter(|pair| pair[1] < pair[0]).count();
    let holds = lost + repeated + early == 0;
    let outcome = match holds {
        true => "each ran once, in order".into(),
        false => format!("{lost} never ran, {repeated} ran twice, {early} ran out of order"),
    };
    let text = format!("{} packets {circumstances}: {outcome}", signals.len());
    Finding::assumption(holds, topic, text)
}
