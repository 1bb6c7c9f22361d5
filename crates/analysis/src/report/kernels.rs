//! Kernels by name, by launch shape and by launch site.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hsatap_trace::{Context, Kernel, State, Trace};
use rustc_hash::FxHashMap;

use crate::model::{KernelRow, Name, Report, Resources, ShapeRow, SiteRow};
use crate::scope::{LaunchView, Scope};
use crate::sites::Sites;
use hsatap_trace::distribution::Distribution;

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
    untimed_by_shape: Vec<u64>,
    /// By name. A kernel's only shape needs no durations of its own.
    shape_counts: Vec<u32>,
    shapes_in_use: usize,
    launches_without_shape: u64,
    /// Calls and time by process, native and Python stack, and name.
    sites: FxHashMap<(usize, [u32; 2], u32), (u64, u64)>,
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
            untimed_by_shape: vec![0; scope.shapes.values.len()],
            shapes_in_use: 0,
            launches_without_shape: 0,
            sites: FxHashMap::default(),
        }
    }

    pub fn add_untimed(&mut self, launch: LaunchView, state: State) {
        let totals = &mut self.names[launch.name as usize];
        match state.is_unfinished() {
            true => totals.unfinished += 1,
            false => {
                totals.untimed += 1;
                self.untimed_by_shape[launch.shape as usize] += 1;
            }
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

    pub fn add_site(&mut self, process: usize, context: &Context, name: u32, ns: u64) {
        let (calls, total) = self
            .sites
            .entry((process, [context.site, context.frame], name))
            .or_default();
        (*calls, *total) = (*calls + 1, total.saturating_add(ns));
    }

    pub fn finish(self, sites: &mut Sites, report: &mut Report) {
        report.shapes = self.by_shape();
        report.top = self.by_name(&report.shapes);
        report.kernel_ns = report
            .top
            .iter()
            .map(|row| row.times.total_ns)
            .fold(0, u64::saturating_add);
        report.sites = self.by_site(sites);
        if self.launches_without_shape > 0 {
            report.notes.push(format!(
                "Of the kernels with several launch shapes, only the first {MAX_SHAPES} shapes are listed, which leaves out {} launches; choose kernels with --name.",
                self.launches_without_shape
            ));
        }
    }

    /// By name, the likely time of the untimed launches. Light mode times a long kernel more often
    /// than a short one, so each gets the mean of its own shape, if that has one.
    fn untimed_ns(&self) -> Vec<u64> {
        let mut sums = vec![0u64; self.names.len()];
        let shapes = self.scope.shapes.values.iter().zip(&self.shapes);
        for ((shape, durations), &untimed) in shapes.zip(&self.untimed_by_shape) {
            let name = shape.name as usize;
            let of_name = &self.names[name].durations;
            let each_ns = durations.as_deref().unwrap_or(of_name).mean_ns();
            sums[name] = sums[name].saturating_add(each_ns.saturating_mul(untimed));
        }
        sums
    }

    fn by_name(&self, shapes: &[ShapeRow]) -> Vec<KernelRow> {
        let untimed_ns = self.untimed_ns();
        let resources =
            FxHashMap::from_iter(shapes.iter().rev().map(|it| (&*it.kernel, it.resources)));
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
                resources: resources
                    .get(self.scope.short_name(number))
                    .copied()
                    .flatten(),
                calls: totals.calls(),
                timed,
                times,
                estimated_total_ns: (untimed > 0 && timed > 0)
                    .then(|| times.total_ns.saturating_add(untimed_ns[number as usize])),
            }
        });
        let mut rows: Vec<KernelRow> = rows.collect();
        rows.sort_by_key(|row| Reverse((row.likely_total_ns(), row.calls)));
        rows
    }

    fn by_shape(&self) -> Vec<ShapeRow> {
        let shapes = self.scope.shapes.values.iter().zip(&self.shapes);
        let rows =
            shapes
                .zip(self.resources_by_shape())
                .filter_map(|((shape, durations), resources)| {
                    let durations = match self.shape_counts[shape.name as usize] {
                        1 => Some(&self.names[shape.name as usize].durations)
                            .filter(|all| all.count() > 0)?,
                        _ => durations.as_deref()?,
                    };
                    Some(ShapeRow {
                        kernel: self.scope.short_name(shape.name).into(),
                        grid: shape.grid,
                        workgroup: shape.workgroup,
                        resources,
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

    fn resources_by_shape(&self) -> Vec<Option<Resources>> {
        let mut found: Vec<Option<Resources>> = vec![None; self.shapes.len()];
        for view in &self.scope.processes {
            for (id, launch) in view.trace.launches.iter() {
                let known = &mut found[view.launch(id).shape as usize];
                if known.is_none_or(|known| known.lds_bytes < launch.group_bytes) {
                    *known = resources(view.trace, id).or(*known);
                }
            }
        }
        found
    }

    fn by_site(&self, sites: &mut Sites) -> Vec<SiteRow> {
        let mut merged = BTreeMap::new();
        for (&(process, [site, frame], name), &(calls, ns)) in &self.sites {
            let context = Context {
                site,
                frame,
                ..Context::default()
            };
            if let Some(place) = sites.of(process, self.scope.processes[process].trace, &context) {
                let sum: &mut (u64, u64) = merged.entry((name, place)).or_default();
                *sum = (sum.0 + calls, sum.1.saturating_add(ns));
            }
        }
        let rows = merged
            .into_iter()
            .map(|((name, place), (calls, total_ns))| SiteRow {
                kernel: self.scope.short_name(name).into(),
                site: (*place).clone(),
                calls,
                total_ns,
            });
        let mut rows: Vec<SiteRow> = rows.collect();
        rows.sort_by_key(|row| Reverse(row.total_ns));
        rows
    }
}

fn resources(trace: &Trace, launch: u32) -> Option<Resources> {
    let (kernel, launch) = trace.kernel_of(launch).zip(trace.launches.get(launch))?;
    let occupancy = || {
        kernel
            .registers?
            .occupancy(&trace.gpu(kernel.gpu)?.architecture, launch)
    };
    Some(Resources {
        registers: kernel.registers,
        lds_bytes: launch.group_bytes,
        scratch_bytes: launch.private_bytes,
        occupancy: occupancy(),
    })
}
