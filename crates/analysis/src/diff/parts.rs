//! Launch shapes and positions in the step. A kernel's median hides what happens to the rarer ones.

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Change;
use crate::report::{KernelRow, Position, Report, ShapeRow};

/// A launch shape of both runs.
#[derive(Clone, Debug, Serialize)]
pub struct ShapeChange {
    pub kernel: String,
    pub grid: [u32; 3],
    pub workgroup: [u32; 3],
    #[serde(flatten)]
    pub change: Change,
}

/// A position in the steps of both runs, such as a node of a graph.
#[derive(Clone, Debug, Serialize)]
pub struct PositionChange {
    pub kernel: String,
    /// In B, counted from 1.
    pub position: u64,
    /// Which of the kernel's launches in a step it is, counted from 1.
    pub occurrence: u32,
    #[serde(flatten)]
    pub change: Change,
}

impl PositionChange {
    /// Such as `gemm at position 6 of the step`.
    pub fn describe(&self) -> String {
        format!("{} at position {} of the step", self.kernel, self.position)
    }
}

fn by_short_name(report: &Report) -> FxHashMap<&String, &KernelRow> {
    let rows = report.top.iter();
    rows.map(|row| (&row.name.short_name, row)).collect()
}

type ShapeKey<'a> = (&'a str, [u32; 3], [u32; 3]);

/// The shapes of the kernels that have several.
fn partial_shapes(report: &Report) -> impl Iterator<Item = (ShapeKey<'_>, &ShapeRow)> {
    let kernels = by_short_name(report);
    report.shapes.iter().filter_map(move |row| {
        let kernel = kernels
            .get(&row.kernel)
            .filter(|kernel| kernel.timed > row.calls)?;
        Some((
            (kernel.name.short_name.as_str(), row.grid, row.workgroup),
            row,
        ))
    })
}

pub(super) fn changed_shapes([a, b]: &[Report; 2]) -> Vec<ShapeChange> {
    let in_b: FxHashMap<_, _> = partial_shapes(b).collect();
    let changes = partial_shapes(a).filter_map(|(key @ (name, grid, workgroup), a)| {
        let b = in_b.get(&key)?;
        let change = Change::between([&a.times, &b.times], [a.calls, b.calls], [a.calls, b.calls]);
        change.is_clear().then(|| ShapeChange {
            kernel: name.into(),
            grid,
            workgroup,
            change,
        })
    });
    let mut changes: Vec<ShapeChange> = changes.collect();
    changes.sort_by_key(|row| row.change.importance());
    changes
}

/// The positions of each kernel.
fn positions(report: &Report) -> FxHashMap<&str, Vec<&Position>> {
    let mut positions: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for position in report.steps.iter().flat_map(|steps| &steps.positions) {
        positions
            .entry(&*position.kernel)
            .or_default()
            .push(position);
    }
    positions
}

/// A kernel's launches correspond only if both steps have equally many, and begin at the same place.
pub(super) fn changed_positions([a, b]: &[Report; 2]) -> Vec<PositionChange> {
    let beginnings = [a, b].map(|report| {
        let steps = report.steps.as_ref()?;
        Some((&steps.anchor, steps.anchor_position))
    });
    if beginnings[0] != beginnings[1] {
        return Vec::new();
    }
    let (in_b, mut changes) = (positions(b), Vec::new());
    for (name, before) in positions(a) {
        let after = in_b
            .get(name)
            .filter(|after| after.len() == before.len() && after.len() > 1);
        for (a, b) in before.iter().zip(after.into_iter().flatten()) {
            let calls = [a.calls, b.calls];
            let change = Change::between([&a.times, &b.times], calls, calls);
            changes.extend(change.is_clear().then(|| PositionChange {
                kernel: name.into(),
                position: b.position,
                occurrence: b.occurrence,
                change,
            }));
        }
    }
    changes.sort_by_key(|row| (row.change.importance(), row.position));
    changes
}
