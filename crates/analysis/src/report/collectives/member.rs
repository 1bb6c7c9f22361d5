//! One GPU of one process: its collective kernels, and what it did around them.

use crate::busy::Busy;
use crate::timeline::Call;

#[derive(Default)]
pub struct Member {
    pub process: usize,
    pub gpu: u32,
    /// Its timed collective kernels, in the order of their starts.
    pub visits: Vec<Visit>,
    /// Those of them of which RCCL has not said what they run.
    pub unnamed: Vec<u32>,
    /// Whether one of that kind is missing from these.
    pub lacks_unnamed: bool,
    busy: Busy,
    computing: Busy,
    approach: Approach,
    /// The visits that a kernel to come may overlap.
    open: Vec<u32>,
    /// The latest end of a visit.
    left_ns: u64,
}

/// What a member did between two collectives.
#[derive(Clone, Copy, Default)]
pub struct Approach {
    pub previous: Option<u32>,
    /// The duration and name of its longest kernel.
    pub longest: Option<(u64, u32)>,
    pub idle_ns: u64,
}

#[derive(Clone, Copy)]
pub struct Visit {
    pub start_ns: u64,
    pub end_ns: u64,
    /// The time that the member has spent in no collective, from its first one up to this.
    pub own_ns: u64,
    /// How much of it other kernels ran beside. While it is open, their time before its start.
    pub overlap_ns: u64,
    /// Until the last of its partners came, if they are all on record.
    pub wait_ns: Option<u64>,
    pub lacks_a_partner: bool,
    pub is_covered: bool,
    pub approach: Approach,
}

/// A visit's share in a meeting. Those of one meeting have the same channel and sequence number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part {
    pub channel: u32,
    pub sequence: u64,
    pub member: u32,
    pub visit: u32,
}

impl Member {
    pub fn new(process: usize, gpu: u32) -> Self {
        Self {
            process,
            gpu,
            ..Self::default()
        }
    }

    #[inline]
    pub fn add_computing(&mut self, call: &Call) {
        self.approach.previous = Some(call.launch.name);
        if call.is_timed() {
            self.note_start(call);
            self.computing.add(call.start_ns, call.end_ns);
            self.approach.longest = self
                .approach
                .longest
                .max(Some((call.duration_ns(), call.launch.name)));
        }
    }

    /// Returns the visit's place. The call must be timed.
    pub fn add_visit(&mut self, call: &Call) -> u32 {
        self.note_start(call);
        let own_ns = self.visits.last().map_or(0, |last| {
            last.own_ns + call.start_ns.saturating_sub(self.left_ns)
        });
        self.left_ns = self.left_ns.max(call.end_ns);
        self.open.push(self.visits.len() as u32);
        self.visits.push(Visit {
            start_ns: call.start_ns,
            end_ns: call.end_ns,
            own_ns,
            overlap_ns: computed_by(&self.computing, call.start_ns),
            wait_ns: None,
            lacks_a_partner: false,
            is_covered: call.covered,
            approach: std::mem::take(&mut self.approach),
        });
        self.visits.len() as u32 - 1
    }

    #[inline]
    fn note_start(&mut self, call: &Call) {
        if self.busy.until != 0 {
            self.approach.idle_ns += call.start_ns.saturating_sub(self.busy.until);
        }
        self.busy.add(call.start_ns, call.end_ns);
        if !self.open.is_empty() {
            self.close_visits(call.start_ns);
        }
    }

    /// Nothing that is still to come starts before `ns`.
    pub fn close_visits(&mut self, ns: u64) {
        self.open.retain(|&place| {
            let visit = &mut self.visits[place as usize];
            if visit.end_ns <= ns {
                visit.overlap_ns =
                    computed_by(&self.computing, visit.end_ns).saturating_sub(visit.overlap_ns);
            }
            visit.end_ns > ns
        });
    }
}

/// The time covered up to an instant that no interval starts after.
fn computed_by(computing: &Busy, ns: u64) -> u64 {
    computing
        .total_ns
        .saturating_sub(computing.until.saturating_sub(ns))
}

impl Visit {
    pub fn duration_ns(&self) -> u64 {
        self.end_ns.saturating_sub(self.start_ns)
    }
}
