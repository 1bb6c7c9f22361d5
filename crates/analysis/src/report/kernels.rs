//! Kernels by name, by launch shape and by launch site, and copies by direction.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hsatap_trace::{Kernel, State};
use rustc_hash::FxHashMap;

use super::{CopyRow, KernelRow, Name, Report, ShapeRow, SiteRow};
use crate::Scope;
use crate::distribution::Distribution;
use crate::scope::LaunchView;
use crate::sites::Symbolizer;

/// How many launch shapes get percentiles. Programs with dynamic sizes have no end of them.
const MAX_SHAPES: usize = 10_000;

#[derive(Clone, Default)]
struct NameTotals {
    untimed: u64,
    unfinished: u64,
    durations: Distribution,
}

impl NameTotals {
    fn calls(&self) -> u64 {
        self.untimed + self.unfinished + self.durations.count()
    }
}

pub(super) struct KernelTotals<'a> {
    scope: &'a Scope<'a>,
    names: Vec<NameTotals>,
    shapes: Vec<Option<Box<Distribution>>>,
    /// By name. A kernel's only shape needs no durations of its own.
    shape_counts: Vec<u32>,
    shapes_in_use: usize,
    launches_without_shape: u64,
    /// Calls and time by process, site and name.
    sites: FxHashMap<(usize, u32, u32), (u64, u64)>,
}

impl<'a> KernelTotals<'a> {
    pub fn new(scope: &'a Scope<'a>) -> Self {
        let mut shape_counts = vec![0; scope.names.values.len()];
        for shape in &scope.shapes.values {
            shape_counts[shape.name as usize] += 1;
        }
        Self {
            scope,
            shape_counts,
            names: vec![Default::default(); scope.names.values.len()],
            shapes: vec![None; scope.shapes.values.len()],
            shapes_in_use: 0,
            launches_without_shape: 0,
            sites: FxHashMap::default(),
        }
    }

    pub fn add_untimed(&mut self, launch: LaunchView, state: State) {
        let totals = &mut self.names[launch.name as usize];
        match state.is_unfinished() {
            true => totals.unfinished += 1,
            false => totals.untimed += 1,
        }
    }

    #[inline]
    pub fn add(&mut self, launch: LaunchView, ns: u64) {
        self.names[launch.name as usize].durations.add(ns);
        if self.shape_counts[launch.name as usize] == 1 {
            return;
        }
        match &mut self.shapes[launch.shape as usize] {
            Some(shape) => shape.add(ns),
            None if self.shapes_in_use == MAX_SHAPES => self.launches_without_shape += 1,
            unused => {
                self.shapes_in_use += 1;
                unused.insert(Box::default()).add(ns);
            }
        }
    }

    pub fn add_site(&mut self, process: usize, site: u32, name: u32, ns: u64) {
        let (calls, total) = self.sites.entry((process, site, name)).or_default();
        (*calls, *total) = (*calls + 1, total.saturating_add(ns));
    }

    pub fn finish(self, report: &mut Report) {
        report.top = self.by_name();
        report.kernel_ns = report
            .top
            .iter()
            .map(|row| row.times.total_ns)
            .fold(0, u64::saturating_add);
        report.shapes = self.by_shape();
        report.sites = self.by_site();
        if self.launches_without_shape > 0 {
            report.notes.push(format!(
                "Of the kernels with several launch shapes, only the first {MAX_SHAPES} shapes are listed, which leaves out {} launches; choose kernels with --name.",
                self.launches_without_shape
            ));
        }
    }

    fn by_name(&self) -> Vec<KernelRow> {
        let used = (0..)
            .zip(&self.names)
            .filter(|(_, totals)| totals.calls() > 0);
        let rows = used.map(|(number, totals)| {
            let (untimed, durations) = (totals.untimed, &totals.durations);
            let (name, times, timed) = (
                self.scope.name(number),
                durations.times(),
                durations.count(),
            );
            KernelRow {
                name: Name {
                    name: name.into(),
                    short_name: self.scope.short_name(number).into(),
                },
                runtime: Kernel::names_a_runtime_kernel(name),
                calls: totals.calls(),
                timed,
                times,
                estimated_total_ns: (untimed > 0 && timed > 0).then(|| {
                    times
                        .total_ns
                        .saturating_add(times.mean_ns.saturating_mul(untimed))
                }),
            }
        });
        let mut rows: Vec<KernelRow> = rows.collect();
        rows.sort_by_key(|row| Reverse((row.likely_total_ns(), row.calls)));
        rows
    }

    fn by_shape(&self) -> Vec<ShapeRow> {
        let shapes = self.scope.shapes.values.iter().zip(&self.shapes);
        let rows = shapes.filter_map(|(shape, durations)| {
            let durations = match self.shape_counts[shape.name as usize] {
                1 => Some(&self.names[shape.name as usize].durations)
                    .filter(|all| all.count() > 0)?,
                _ => durations.as_deref()?,
            };
            Some(ShapeRow {
                kernel: self.scope.short_name(shape.name).into(),
                grid: shape.grid,
                workgroup: shape.workgroup,
                calls: durations.count(),
                times: durations.times(),
            })
        });
        let mut rows: Vec<ShapeRow> = rows.collect();
        // Shapes are numbered by their ids, which are in no order once a trace has wrapped.
        rows.sort_by_cached_key(|it| {
            (
                Reverse(it.times.total_ns),
                it.kernel.clone(),
                it.grid,
                it.workgroup,
            )
        });
        rows
    }

    fn by_site(&self) -> Vec<SiteRow> {
        let mut symbolizer = Symbolizer::default();
        let mut merged = BTreeMap::new();
        for (&(process, site, name), &(calls, ns)) in &self.sites {
            if let Some(place) = symbolizer.locate(self.scope.processes[process].trace, site) {
                let sum: &mut (u64, u64) = merged.entry((name, place)).or_default();
                *sum = (sum.0 + calls, sum.1.saturating_add(ns));
            }
        }
        let rows = merged
            .into_iter()
            .map(|((name, place), (calls, total_ns))| SiteRow {
                kernel: self.scope.short_name(name).into(),
                function: place.function,
                file: place.file,
                line: place.line,
                module: place.module,
                address: place.address,
                calls,
                total_ns,
            });
        let mut rows: Vec<SiteRow> = rows.collect();
        rows.sort_by_key(|row| Reverse(row.total_ns));
        rows
    }
}

/// The copies in one direction.
#[derive(Default)]
struct Direction {
    bytes: u64,
    durations: Distribution,
    untimed: u64,
    unfinished: u64,
}

pub(super) fn copies(scope: &Scope) -> Vec<CopyRow> {
    let mut directions: BTreeMap<_, Direction> = BTreeMap::new();
    for view in &scope.processes {
        for copy in view.trace.copies().filter(|copy| view.keeps_copy(copy)) {
            let direction = directions
                .entry((copy.source, copy.destination))
                .or_default();
            if copy.state == State::Timed {
                direction.bytes = direction.bytes.saturating_add(copy.bytes);
                direction
                    .durations
                    .add(copy.end_ns.saturating_sub(copy.start_ns));
            } else if copy.state.is_unfinished() {
                direction.unfinished += 1;
            } else {
                direction.untimed += 1;
            }
        }
    }
    let rows = directions.into_iter().map(|((source, destination), all)| {
        let times = all.durations.times();
        let rate = (u128::from(all.bytes) * 1_000_000_000).checked_div(times.total_ns.into());
        CopyRow {
            source,
            destination,
            calls: all.durations.count(),
            bytes: all.bytes,
            bytes_per_second: rate.and_then(|rate| rate.try_into().ok()),
            untimed: all.untimed,
            unfinished: all.unfinished,
            times,
        }
    });
    rows.collect()
}
