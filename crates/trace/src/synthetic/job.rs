//! A made-up job of many ranks, played by RCCL's rules and written as one trace for each rank.

use super::{Synthetic, Work};
use crate::format::names::Activity;
use crate::format::operation::{Function, Tie};
use crate::{Comparison, Context};
use std::collections::HashMap;
use std::io;
use std::path::Path;

const LAUNCH_NS: u64 = 5_000;
/// A transfer takes this long, and a nanosecond for each element.
pub const LATENCY_NS: u64 = 20_000;
const RANKS_PER_HOST: usize = 8;
const STREAM_SIGNAL: u64 = 0xA0;

/// What a rank's program does next. Each rank has one stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Launches a kernel that takes this long, or with `u64::MAX` never ends.
    Compute(u64),
    Call(Call),
    /// Waits for the stream.
    Sync,
    /// Stays in host code for this long, or with `u64::MAX` for ever.
    Host(u64),
    /// Is killed.
    Die,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// A place in [`Job::communicators`].
    pub communicator: usize,
    pub function: Function,
    /// A rank of the job, for a send or a receive.
    pub peer: usize,
    pub count: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Job {
    /// The ranks of each, rising.
    pub communicators: Vec<Vec<usize>>,
    pub programs: Vec<Vec<Step>>,
}

/// How a job is traced.
#[derive(Clone, Copy, Debug, Default)]
pub struct Recording {
    /// Whether RCCL reports its operations.
    pub has_identity: bool,
    pub is_light: bool,
    /// How far the clock of each further host is ahead; with nothing, there is one host.
    pub host_skew_ns: Option<u64>,
    /// When the ranks that have not finished are killed.
    pub until_ns: u64,
}

#[derive(Clone, Copy)]
struct Launch {
    step: Step,
    submit_ns: u64,
    times: Option<(u64, u64)>,
}

#[derive(Clone, Default)]
struct Rank {
    next_step: usize,
    host_ns: u64,
    launches: Vec<Launch>,
    finished: usize,
    /// The meeting that its first unfinished launch has entered.
    inside: Option<Key>,
    sequences: HashMap<Route, u64>,
}

type Route = (usize, Option<(usize, usize)>);
type Key = (Route, u64);

struct Meeting {
    terms: (bool, Function, u64),
    missing: usize,
    last_ns: u64,
}

impl Job {
    /// Steps of a pipeline whose stages have layers with tensor collectives, then a data collective,
    /// and at last one of all ranks. With `is_eager`, the host waits for each operation.
    pub fn grid(
        [tensor, data, stages]: [usize; 3],
        steps: usize,
        layers: usize,
        is_eager: bool,
    ) -> Self {
        let ranks = tensor * data * stages;
        let mut job = Self {
            communicators: vec![(0..ranks).collect()],
            programs: Vec::new(),
        };
        let mut places = HashMap::new();
        for rank in 0..ranks {
            let (stage, stride) = (rank / (tensor * data), tensor * data);
            let groups = [(1, tensor), (tensor, data), (stride, stages)].map(|(stride, size)| {
                let first = rank - rank / stride % size * stride;
                let new = || {
                    job.communicators
                        .push((0..size).map(|it| first + it * stride).collect());
                    job.communicators.len() - 1
                };
                (size > 1).then(|| *places.entry((first, stride)).or_insert_with(new))
            });
            let call = |communicator: Option<usize>, function, peer, count| {
                let call = communicator.map(|communicator| {
                    Step::Call(Call {
                        communicator,
                        function,
                        peer,
                        count,
                    })
                });
                call.into_iter()
                    .chain(call.and(is_eager.then_some(Step::Sync)))
            };
            let mut step = Vec::from_iter(call(
                groups[2].filter(|_| stage > 0),
                Function::Recv,
                rank.wrapping_sub(stride),
                4096,
            ));
            for _ in 0..layers {
                step.push(Step::Compute(1_000_000));
                step.extend(call(groups[0], Function::AllReduce, 0, 8192));
            }
            step.extend(call(
                groups[2].filter(|_| stage + 1 < stages),
                Function::Send,
                rank + stride,
                4096,
            ));
            step.extend(call(groups[1], Function::ReduceScatter, 0, 65_536));
            step.extend(call(Some(0), Function::AllReduce, 0, 16));
            step.push(Step::Sync);
            job.programs.push(step.repeat(steps));
        }
        job
    }

    /// Plays the job as far as it gets and writes its traces. Returns whether every rank finished.
    pub fn write(&self, folder: &Path, recording: Recording) -> io::Result<bool> {
        let start = Rank {
            host_ns: LAUNCH_NS,
            ..Rank::default()
        };

        let (mut ranks, mut meetings) = (vec![start; self.programs.len()], HashMap::new());
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) {
            for (number, rank) in ranks.iter_mut().enumerate() {
                while rank.run_host(&self.programs[number])
                    || self.run_gpu(number, rank, &mut meetings)
                {
                    has_moved = true;
                }
            }
        }
        let mut is_over = true;
        for (number, rank) in ranks.iter().enumerate() {
            is_over &= self.write_rank(folder, recording, number, rank)?;
        }
        Ok(is_over)
    }

    fn run_gpu(
        &self,
        number: usize,
        rank: &mut Rank,
        meetings: &mut HashMap<Key, Meeting>,
    ) -> bool {
        let is_dead = self.programs[number].get(rank.next_step) == Some(&Step::Die);
        let Some(&launch) = rank.launches.get(rank.finished).filter(|_| !is_dead) else {
            return false;
        };
        let start_ns = launch.submit_ns.max(rank.gpu_ns()) + 1000;
        let end_ns = match (launch.step, rank.inside) {
            (Step::Compute(ns), _) => start_ns.checked_add(ns),
            (_, Some(key)) => Some(&meetings[&key])
                .filter(|it| it.missing == 0)
                .map(|it| it.last_ns + LATENCY_NS + it.terms.2),
            (Step::Call(call), None) => {
                let route = match call.function {
                    Function::Send => Some((number, call.peer)),
                    Function::Recv => Some((call.peer, number)),
                    _ => None,
                };
                let sequence = rank
                    .sequences
                    .entry((call.communicator, route))
                    .or_default();
                *sequence += 1;
                let key = *rank.inside.insert(((call.communicator, route), *sequence));
                let terms = (
                    route.is_some(),
                    route.map_or(call.function, |_| Function::Send),
                    call.count,
                );
                let missing = route.map_or(self.communicators[call.communicator].len(), |_| 2);
                let meeting = meetings.entry(key).or_insert(Meeting {
                    terms,
                    missing,
                    last_ns: 0,
                });
                meeting.missing -= usize::from(meeting.terms == terms);
                meeting.last_ns = meeting.last_ns.max(start_ns);
                return true;
            }
            _ => None,
        };
        let Some(end_ns) = end_ns else { return false };
        rank.launches[rank.finished].times = Some((start_ns, end_ns));
        (rank.finished, rank.inside) = (rank.finished + 1, None);
        true
    }

    fn write_rank(
        &self,
        folder: &Path,
        recording: Recording,
        number: usize,
        rank: &Rank,
    ) -> io::Result<bool> {
        let (host, gpu) = match recording.host_skew_ns {
            Some(_) => (number / RANKS_PER_HOST, number % RANKS_PER_HOST),
            None => (0, number),
        };
        let (name, skew) = (
            format!("node{host}"),
            host as u64 * recording.host_skew_ns.unwrap_or(0),
        );
        let [own, size] = [number, self.programs.len()].map(|it| it.to_string());
        let mode = if recording.is_light { "light" } else { "full" };
        let properties = [
            ("rank", &*own),
            ("world_size", &size),
            ("host", &name),
            ("boot_id", &name),
            ("mode", mode),
        ];
        let (path, bytes) = (
            folder.join(format!("{number}.hsatap")),
            (4 << 20) + 128 * rank.launches.len() as u64,
        );
        let mut trace = Synthetic::create_with(path, &properties, bytes, Default::default())?;
        let gpu = (0..=gpu).map(|_| trace.gpu()).last().unwrap_or(0);
        let (queue, thread) = (trace.queue(gpu), trace.thread(1, "main"));
        let context = trace.context(Context {
            thread,
            stream: Some(1),
            ..Context::default()
        });
        let [layer, collective] =
            ["layer", "ncclDevKernel_Generic"].map(|it| Work::kernel(trace.kernel(it)));
        let seat = |communicator: usize, rank| {
            self.communicators[communicator]
                .binary_search(&rank)
                .map(|it| it as u32)
        };
        let mut members = HashMap::new();
        for (place, ranks) in self
            .communicators
            .iter()
            .enumerate()
            .filter(|_| recording.has_identity)
        {
            if let Ok(own) = seat(place, number) {
                members.insert(
                    place,
                    trace.communicator(0xC000 + place as u64, own, ranks.len() as u32, gpu),
                );
            }
        }
        for &Launch {
            step,
            submit_ns,
            times,
        } in &rank.launches
        {
            let work = if let Step::Call(_) = step {
                collective
            } else {
                layer
            };
            let work = work.context(context).at(submit_ns + skew);
            trace.submit(
                queue,
                match times {
                    _ if recording.is_light && matches!(step, Step::Compute(_)) => work.untracked(),
                    Some((start, end)) => work.ran(start + skew, end + skew),
                    None => work,
                },
            );
            if let Step::Call(call) = step
                && let Some(member) = members.get_mut(&call.communicator)
            {
                let peer = seat(call.communicator, call.peer)
                    .ok()
                    .filter(|_| call.function.is_point_to_point());
                trace.operation(
                    member,
                    (call.function, peer.unwrap_or(0), call.count),
                    (thread, Tie::Last, submit_ns + skew + 100),
                );
            }
        }
        let (next, now_ns) = (
            self.programs[number].get(rank.next_step),
            rank.host_ns + skew,
        );
        if next == Some(&Step::Sync) {
            trace.submit(
                queue,
                Work::barrier_and(&[]).signal(STREAM_SIGNAL).at(now_ns),
            );
            trace.wait(thread, STREAM_SIGNAL, Comparison::ZERO, now_ns);
            let (function, activity) = (
                trace.text("hipStreamSynchronize"),
                Some(Activity::Synchronizing),
            );
            let call = trace.context(Context {
                thread,
                function,
                activity,
                stream: Some(1),
                ..Context::default()
            });
            trace.enter_call(thread, call, now_ns);
        }
        let file = trace.file();
        match next {
            None => trace.exit(now_ns),
            Some(Step::Die) => trace.kill(now_ns),
            Some(_) => trace.kill(recording.until_ns + skew),
        }
        // Thousands of them would use up the descriptors.
        file.leave_to_parent();
        Ok(next.is_none() && rank.finished == rank.launches.len())
    }
}

impl Rank {
    fn gpu_ns(&self) -> u64 {
        let last = self.launches[..self.finished].last();
        last.and_then(|it| it.times).map_or(0, |it| it.1)
    }

    fn run_host(&mut self, program: &[Step]) -> bool {
        match program.get(self.next_step) {
            None | Some(Step::Die | Step::Host(u64::MAX)) => return false,
            Some(Step::Sync) if self.finished < self.launches.len() => return false,
            Some(Step::Sync) => self.host_ns = self.host_ns.max(self.gpu_ns()),
            Some(Step::Host(ns)) => self.host_ns += ns,
            Some(&step) => {
                self.launches.push(Launch {
                    step,
                    submit_ns: self.host_ns,
                    times: None,
                });
                self.host_ns += LAUNCH_NS;
            }
        }
        self.next_step += 1;
        true
    }
}
