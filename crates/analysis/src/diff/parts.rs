//! Launch shapes and positions in the step. A kernel's median hides what happens to the rarer ones.

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::change::Change;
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

/// For each kernel, its launch shapes that both runs have, the greatest change first.
pub(super) struct Shapes<'a>(FxHashMap<&'a str, Common>);

#[derive(Default)]
struct Common {
    shapes: Vec<ShapeChange>,
    /// How many shapes it has in each run.
    all: [usize; 2],
}

impl<'a> Shapes<'a> {
    pub fn new(reports: &'a [Report; 2]) -> Self {
        let key = |row: &'a ShapeRow| (&*row.kernel, row.grid, row.workgroup);
        let in_b = FxHashMap::from_iter(reports[1].shapes.iter().map(|row| (key(row), row)));
        let mut kernels = FxHashMap::<&str, Common>::default();
        for (run, report) in reports.iter().enumerate() {
            for row in &report.shapes {
                kernels.entry(&row.kernel).or_default().all[run] += 1;
            }
        }
        for a in &reports[0].shapes {
            let change = |b: &&ShapeRow| ShapeChange {
                kernel: a.kernel.clone(),
                grid: a.grid,
                workgroup: a.workgroup,
                change: Change::between(
                    [&a.times, &b.times],
                    [a.calls, b.calls],
                    [a.calls, b.calls],
                ),
            };
            kernels
                .entry(&a.kernel)
                .or_default()
                .shapes
                .extend(in_b.get(&key(a)).map(change));
        }
        for kernel in kernels.values_mut() {
            kernel.shapes.sort_by_key(|row| row.change.importance());
        }
        Self(kernels)
    }

    /// Another mix of shapes moves a kernel's median although no launch has changed. The common
    /// shape with the greatest change then stands for it.
    pub fn whole(&self, a: &KernelRow, b: &KernelRow) -> Change {
        let whole = Change::between([&a.times, &b.times], [a.timed, b.timed], [a.calls, b.calls]);
        let Some(Common { shapes, all }) = self.0.get(&*a.name.short_name) else {
            return whole;
        };
        let keeps_its_share = |it: &ShapeChange| {
            let [in_a, in_b] = it.change.calls.map(u128::from);
            in_a * u128::from(b.timed) == in_b * u128::from(a.timed)
        };
        let is_same_mix = *all == [shapes.len(); 2] && shapes.iter().all(keeps_its_share);
        let standing_in = shapes.first().filter(|_| !is_same_mix);
        standing_in.map_or(whole, |it| Change {
            calls: whole.calls,
            total_ns: whole.total_ns,
            ..it.change
        })
    }

    /// Those of kernels with several that have changed beyond noise.
    pub fn changed(self) -> Vec<ShapeChange> {
        let several = self.0.into_values().filter(|it| it.all != [1, 1]);
        let mut changes = Vec::from_iter(
            several
                .flat_map(|it| it.shapes)
                .filter(|it| it.change.is_clear()),
        );
        changes.sort_by_cached_key(|row| {
            (
                row.change.importance(),
                row.kernel.clone(),
                row.grid,
                row.workgroup,
            )
        });
        changes
    }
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
