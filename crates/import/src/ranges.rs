//! Nests a process's annotations into ranges, and tells which range an instant lies in.

use crate::process::{Annotation, Reach, Set, place_in};
use anyhow::{Result, ensure};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// As deep as a trace's reader follows ranges.
const MAX_DEPTH: usize = 1024;

/// A label within its enclosing ranges.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Range {
    pub label: u32,
    /// An earlier place in [`Ranges::all`].
    pub parent: Option<u32>,
    pub is_process_wide: bool,
}

/// One pass through a range.
#[derive(Clone, Copy)]
pub struct Instance {
    /// A place in [`Ranges::all`].
    pub range: u32,
    pub tid: Option<u64>,
    pub begin: u64,
    pub end: u64,
}

/// The beginning or the end of an instance.
pub struct Edge {
    pub ns: u64,
    /// A place in [`Ranges::instances`].
    pub instance: u32,
    pub is_end: bool,
}

/// Annotations that nest in each other: a thread's, the process's or a GPU's.
type Track = (Reach, Option<u64>);

#[derive(Default)]
pub struct Ranges {
    pub all: Set<Range>,
    pub instances: Vec<Instance>,
    /// In order of time.
    pub edges: Vec<Edge>,
    pub marks: Vec<Annotation>,
    /// The times at which the innermost instance changes.
    innermost: BTreeMap<Track, Vec<(u64, Option<u32>)>>,
}

fn track(reach: Reach, tid: Option<u64>) -> Track {
    (reach, tid.filter(|_| reach == Reach::Thread))
}

impl Ranges {
    pub fn of(mut annotations: Vec<Annotation>) -> Result<Self> {
        let mut ranges = Self::default();
        let is_mark = |it: &mut Annotation| it.times.0 == it.times.1;
        ranges.marks = annotations.extract_if(.., is_mark).collect();
        ranges.marks.sort_by_key(|it| it.times);
        let (on_gpus, on_host) = annotations
            .into_iter()
            .partition(|it| matches!(it.reach, Reach::Gpu(_)));
        ranges.nest(on_host)?;
        ranges.add_steps_on_gpus(on_gpus)?;
        ranges.edges.sort_by_key(|edge| edge.ns);
        Ok(ranges)
    }

    /// The innermost instance that holds `ns`.
    pub fn at(&self, reach: Reach, tid: Option<u64>, ns: u64) -> Option<Instance> {
        let changes = self.innermost.get(&track(reach, tid))?;
        let &(_, instance) = changes[..changes.partition_point(|it| it.0 <= ns)].last()?;
        Some(self.instances[instance? as usize])
    }

    fn nest(&mut self, mut annotations: Vec<Annotation>) -> Result<()> {
        let track_of = |it: &Annotation| track(it.reach, it.tid);
        annotations.sort_by_key(|it| (track_of(it), it.times.0, Reverse(it.times.1)));
        for of_track in annotations.chunk_by(|a, b| track_of(a) == track_of(b)) {
            let (mut open, mut changes) = (Vec::new(), Vec::new());
            for it in of_track {
                self.close(&mut open, it.times.0, &mut changes);
                let around = open.iter().map(|&at| self.instances[at as usize]);
                let parent = around.rev().find(|outer| outer.end >= it.times.1);
                let instance = self.begin(it, parent.map(|outer| outer.range))?;
                open.push(instance);
                changes.push((it.times.0, Some(instance)));
                ensure!(
                    open.len() <= MAX_DEPTH,
                    "its ranges nest more than {MAX_DEPTH} deep; does each one end?"
                );
            }
            self.close(&mut open, u64::MAX, &mut changes);
            self.innermost.insert(track_of(&of_track[0]), changes);
        }
        Ok(())
    }

    /// A step's times on a GPU lead to its instance on the host, which is made if the file lacks it.
    fn add_steps_on_gpus(&mut self, annotations: Vec<Annotation>) -> Result<()> {
        let mut spans = BTreeMap::<(u32, Reach), Annotation>::new();
        for it in annotations {
            let times = &mut spans.entry((it.label, it.reach)).or_insert(it).times;
            *times = (times.0.min(it.times.0), times.1.max(it.times.1));
        }
        let labels = self
            .instances
            .iter()
            .map(|it| self.all[it.range as usize].label);
        let mut by_label = BTreeMap::from_iter(labels.zip(0..));
        let mut spans = Vec::from_iter(spans.into_values());
        spans.sort_by_key(|it| it.times);
        for it in spans {
            let instance = match by_label.get(&it.label) {
                Some(&known) => known,
                None => {
                    let new = self.begin(&it, None)?;
                    self.end(new);
                    *by_label.entry(it.label).or_insert(new)
                }
            };
            let changes = self.innermost.entry(track(it.reach, None)).or_default();
            changes.pop_if(|end| end.0 > it.times.0);
            changes.extend([(it.times.0, Some(instance)), (it.times.1, None)]);
        }
        Ok(())
    }

    fn begin(&mut self, annotation: &Annotation, parent: Option<u32>) -> Result<u32> {
        let range = Range {
            label: annotation.label,
            parent,
            is_process_wide: annotation.reach != Reach::Thread,
        };
        let ((begin, end), instance) = (annotation.times, self.instances.len() as u32);
        self.instances.push(Instance {
            range: place_in(&mut self.all, range)?,
            tid: annotation.tid,
            begin,
            end,
        });
        self.edges.push(Edge {
            ns: begin,
            instance,
            is_end: false,
        });
        Ok(instance)
    }

    fn end(&mut self, instance: u32) {
        self.edges.push(Edge {
            ns: self.instances[instance as usize].end,
            instance,
            is_end: true,
        });
    }

    /// Ends the open instances that are over by `ns`: the earliest first, and of equals the inner.
    fn close(&mut self, open: &mut Vec<u32>, ns: u64, changes: &mut Vec<(u64, Option<u32>)>) {
        loop {
            let ends = open.iter().map(|&at| self.instances[at as usize].end);
            match ends.enumerate().rev().min_by_key(|&(_, end)| end) {
                Some((place, end)) if end <= ns => {
                    self.end(open.remove(place));
                    changes.push((end, open.last().copied()));
                }
                _ => return,
            }
        }
    }
}
