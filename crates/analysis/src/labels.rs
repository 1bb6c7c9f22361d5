//! What one kernel was in the user's terms, for the commands that list kernels.

use std::fmt;
use std::sync::Arc;

use hsatap_trace::{Collectives, CommunicatorId, GraphNode, Operation, Packet, Text, Trace, units};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::arguments::ArgumentLabel;
use crate::scope::Scope;
use crate::sites::{Location, Sites};

/// `None` means that the trace cannot tell, or that the kernel has no such thing.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Labels {
    pub stream: Option<u32>,
    /// The HIP function that submitted it.
    pub call: Option<Text>,
    pub graph: Option<GraphNode>,
    /// The copy that it runs, or runs a piece of.
    pub copy: Option<KernelCopy>,
    pub collective: Option<KernelCollective>,
    /// The innermost frame of the user's own code.
    pub site: Option<Arc<Location>>,
    /// Whether its range is that of another thread, which was waiting for its own.
    pub range_inferred: bool,
}

/// A copy that HIP ran as kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct KernelCopy {
    pub bytes: u64,
    /// A GPU's number, or `None` for the host.
    pub source: Option<u32>,
    pub destination: Option<u32>,
}

/// What a kernel of RCCL's runs. The fields of a group are those of its first operation, but its
/// `operation` is `Group` if they are not all of one kind, and its `bytes` are their sum.
#[derive(Clone, Debug, Serialize)]
pub struct KernelCollective {
    pub communicator: CommunicatorId,
    /// Its own in the communicator, and their number.
    pub rank: u32,
    pub ranks: Option<u32>,
    #[serde(flatten)]
    pub whole: OperationLabel,
    pub operations: Vec<OperationLabel>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct OperationLabel {
    pub operation: &'static str,
    pub sequence: u64,
    pub bytes: Option<u64>,
    #[serde(rename = "type")]
    pub element: &'static str,
    pub count: u64,
    /// The root of a collective that has one, or the peer of a send or a receive.
    pub peer: Option<u32>,
}

impl KernelCollective {
    fn new(trace: &Trace, operations: &[Operation]) -> Self {
        let label = |it: &Operation| OperationLabel {
            operation: it.function.as_str(),
            sequence: it.sequence,
            bytes: it.bytes(),
            element: it.element.as_str(),
            count: it.count,
            peer: it.partner(),
        };
        let (first, own) = (
            label(&operations[0]),
            &trace.communicators[operations[0].communicator as usize],
        );
        let operations = Vec::from_iter(operations.iter().map(label));
        let is_of_one_kind = operations.iter().all(|it| it.operation == first.operation);
        let whole = OperationLabel {
            operation: if is_of_one_kind {
                first.operation
            } else {
                "Group"
            },
            bytes: operations
                .iter()
                .try_fold(0u64, |sum, it| Some(sum.saturating_add(it.bytes?))),
            ..first
        };
        Self {
            communicator: own.id,
            rank: own.rank,
            ranks: own.size,
            whole,
            operations,
        }
    }
}

/// Such as `AllReduce 7 of 0x5c1d, 4.00 KiB`.
impl fmt::Display for KernelCollective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.operations[..] {
            [one] => write!(f, "{} {}", one.operation, one.sequence),
            all => write!(
                f,
                "a group of {} from {} {}",
                all.len(),
                all[0].operation,
                all[0].sequence
            ),
        }?;
        write!(f, " of {}", self.communicator)?;
        self.whole
            .bytes
            .iter()
            .try_for_each(|&it| write!(f, ", {}", units::bytes(it)))
    }
}

/// `process` is a place in [`Scope::processes`].
pub struct Labeller<'a> {
    scope: &'a Scope<'a>,
    sites: Sites,
    /// By process.
    collectives: FxHashMap<usize, Collectives>,
}

impl<'a> Labeller<'a> {
    pub fn new(scope: &'a Scope<'a>) -> Self {
        Self {
            scope,
            sites: Sites::default(),
            collectives: FxHashMap::default(),
        }
    }

    /// Those of a kernel of this queue.
    pub fn labels(&mut self, process: usize, queue: u32, kernel: &Packet) -> Labels {
        let trace = self.scope.processes[process].trace;
        let Some(context) = trace.context(kernel.context) else {
            return Labels::default();
        };
        let copy = (context.function != 0).then(|| trace.copy_run_by(queue, kernel));
        Labels {
            stream: context.stream,
            call: (context.function != 0).then(|| trace.text(context.function)),
            graph: (context.graph != 0)
                .then(|| trace.graph_node(queue, kernel))
                .flatten(),
            copy: copy.flatten().map(|copy| KernelCopy {
                bytes: copy.amount,
                source: copy.source,
                destination: copy.destination,
            }),
            collective: self.collective(process, queue, kernel),
            site: self.sites.of(process, trace, &context),
            range_inferred: context.inferred_from != 0,
        }
    }

    /// What a kernel of this queue runs, if it is RCCL's and RCCL has said.
    pub fn collective(
        &mut self,
        process: usize,
        queue: u32,
        kernel: &Packet,
    ) -> Option<KernelCollective> {
        let trace = self.scope.processes[process].trace;
        trace
            .kernel_of(kernel.argument)
            .filter(|it| it.is_collective)?;
        let table = self
            .collectives
            .entry(process)
            .or_insert_with(|| Collectives::of(trace));
        Some(KernelCollective::new(
            trace,
            table.of_kernel(queue, kernel.index)?.operations,
        ))
    }

    /// The innermost frame of the user's own code, for the context of any work or call.
    pub fn site(&mut self, process: usize, context: u32) -> Option<Arc<Location>> {
        let trace = self.scope.processes[process].trace;
        self.sites.of(process, trace, &trace.context(context)?)
    }

    /// Those of a kernel, if they were recorded.
    pub fn arguments(&mut self, process: usize, kernel: &Packet) -> Option<Vec<ArgumentLabel>> {
        let arguments = self.scope.processes[process]
            .trace
            .arguments(kernel.kernel_arguments)?;
        let label = |it| ArgumentLabel::new(it, |context| self.site(process, context));
        Some(arguments.list.iter().map(label).collect())
    }

    /// The whole stack of a context, from the innermost frame on. It is worked out at each call.
    pub fn stack(&mut self, process: usize, context: u32) -> Vec<Location> {
        let trace = self.scope.processes[process].trace;
        self.sites
            .symbolizer
            .stack(trace, &trace.context(context).unwrap_or_default())
    }
}
