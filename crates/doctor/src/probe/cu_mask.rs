//! Whether a CU mask that is set through the shim's copy of a queue's record takes.
//!
//! ROCm 7.2 goes on showing the old mask, so the standard is what an untraced queue shows.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::hsa::{Gpu, Queue};
use super::{Event, Outcome, Reporter};
use crate::Finding;

/// The mask that a queue showed after [`narrow`].
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct ShownMask {
    gpu: String,
    words: Vec<u32>,
}

/// Switches two compute units off. Newer GPUs refuse a mask that splits such a pair.
pub(super) fn narrow(queue: &Queue) -> Result<()> {
    let mut mask = queue.cu_mask()?;
    if let Some(word) = mask.iter_mut().find(|word| word.count_ones() > 2) {
        *word &= !(0b11 << (word.trailing_zeros() & !1));
    }
    queue.set_cu_mask(&mask)
}

pub(super) fn report(reporter: &Reporter, gpu: &Gpu, queue: &Queue) -> Result<()> {
    let (gpu, words) = (gpu.to_string(), queue.cu_mask()?.into());
    reporter.send(Event::Mask(ShownMask { gpu, words }))
}

pub(super) fn report_untraced(reporter: &Reporter, gpu: &Gpu) -> Result<()> {
    reporter.step(format!("setting a CU mask on {gpu}"))?;
    let queue = gpu.queue(64)?;
    narrow(&queue)?;
    report(reporter, gpu, &queue)
}

/// A finding for each GPU on which both probes got this far.
pub(crate) fn compare(traced: &Outcome, untraced: &Outcome) -> Vec<Finding> {
    let judge = |traced: &ShownMask| {
        let gpu = &traced.gpu;
        let holds = traced == untraced.masks.iter().find(|mask| mask.gpu == *gpu)?;
        let verdict = if holds { "equals" } else { "differs from" };
        let text = format!("on {gpu}, a traced queue's {verdict} an untraced queue's");
        Some(Finding::assumption(holds, "CU mask", text))
    };
    traced.masks.iter().filter_map(judge).collect()
}
