//! What one kernel was in the user's terms, for the commands that list kernels.

use std::sync::Arc;

use hsatap_trace::{GraphNode, Packet, Text};
use serde::Serialize;

use crate::Scope;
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

/// `process` is a place in [`Scope::processes`].
pub struct Labeller<'a> {
    scope: &'a Scope<'a>,
    sites: Sites,
}

impl<'a> Labeller<'a> {
    pub fn new(scope: &'a Scope<'a>) -> Self {
        let sites = Sites::default();
        Self { scope, sites }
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
            site: self.sites.of(process, trace, &context),
            range_inferred: context.inferred_from != 0,
        }
    }

    /// The innermost frame of the user's own code, for the context of any work or call.
    pub fn site(&mut self, process: usize, context: u32) -> Option<Arc<Location>> {
        let trace = self.scope.processes[process].trace;
        self.sites.of(process, trace, &trace.context(context)?)
    }

    /// The whole stack of a context, from the innermost frame on. It is worked out at each call.
    pub fn stack(&mut self, process: usize, context: u32) -> Vec<Location> {
        let trace = self.scope.processes[process].trace;
        self.sites
            .symbolizer
            .stack(trace, &trace.context(context).unwrap_or_default())
    }
}
