//! Where two runs' orders of completion part.

use serde::Serialize;

use crate::model::Name;
use crate::order::{Completion, Completions, Reason};
use crate::scope::Scope;

/// The first place at which two corresponding processes completed different kernels.
#[derive(Clone, Debug, Serialize)]
pub struct OrderDifference {
    /// These three are those of the process in A.
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    /// Whether A has other processes with kernels.
    #[serde(skip)]
    pub is_one_of_many: bool,
    /// Counted from 1 among the process's completions.
    pub position: u64,
    /// What completed there, or `None` if the run had ended.
    pub a: Option<Completed>,
    pub b: Option<Completed>,
}

/// A kernel at the place where the order differs.
#[derive(Clone, Debug, Serialize)]
pub struct Completed {
    #[serde(flatten)]
    pub name: Name,
    pub queue: u32,
    pub dispatch: u64,
    pub end_ns: u64,
    /// Why the run's next kernel completed after this one.
    pub next_order: Option<Reason>,
}

/// The processes with timed kernels, in an order in which those of two runs correspond: by rank,
/// host, GPU and start. Workers without a rank start in any order.
pub(super) fn with_kernels(scope: &Scope) -> Vec<usize> {
    let has_kernels = |&at: &usize| scope.processes[at].trace.accounting.timed > 0;
    let mut places = Vec::from_iter((0..scope.processes.len()).filter(has_kernels));
    places.sort_by_cached_key(|&at| {
        let trace = scope.processes[at].trace;
        let used = trace.all_queues().filter(|it| it.accounting.timed > 0);
        let (rank, gpu) = (trace.process.rank, used.map(|queue| queue.gpu).min());
        (rank.is_none(), rank, &trace.process.host, gpu)
    });
    places
}

pub(super) fn first_difference([a, b]: &[Scope; 2]) -> Option<OrderDifference> {
    let completed = |kernel: Option<Completion>, rest: &mut Completions| {
        kernel.map(|kernel| Completed {
            name: Name {
                name: kernel.name.into(),
                short_name: kernel.short_name.into(),
            },
            queue: kernel.queue,
            dispatch: kernel.dispatch,
            end_ns: kernel.end_ns,
            next_order: rest.next().and_then(|next| next.order),
        })
    };
    let in_a = with_kernels(a);
    let is_one_of_many = in_a.len() > 1;
    in_a.into_iter()
        .zip(with_kernels(b))
        .find_map(|(process_a, process_b)| {
            let mut rest_a = Completions::of_processes(a, [process_a]);
            let mut rest_b = Completions::of_processes(b, [process_b]);
            let pairs = std::iter::repeat_with(|| (rest_a.next(), rest_b.next()));
            let mut pairs = (1..).zip(pairs.take_while(|(a, b)| a.is_some() || b.is_some()));
            let (position, (in_a, in_b)) = pairs.find(|(_, (a, b))| {
                a.as_ref().map(|a| a.short_name) != b.as_ref().map(|b| b.short_name)
            })?;
            let process = &a.processes[process_a].trace.process;
            Some(OrderDifference {
                host: process.host.to_string(),
                pid: process.pid,
                rank: process.rank,
                is_one_of_many,
                position,
                a: completed(in_a, &mut rest_a),
                b: completed(in_b, &mut rest_b),
            })
        })
}
