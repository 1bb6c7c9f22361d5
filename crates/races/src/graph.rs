//! Tells which kernel of a graph's launch is which node. HIP does not say, so their arguments must.

use hsatap_trace::{Arguments, Kernel};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A graph with branches.
#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Option<Arguments>>,
    pub edges: Vec<[usize; 2]>,
}

/// For each node, the places of its kernel and of the nodes that it waits for, which come before it.
pub type Plan = Vec<(Option<usize>, Vec<usize>)>;

pub fn chain(kernels: usize) -> Plan {
    (0..kernels)
        .map(|nth| (Some(nth), Vec::from_iter(nth.checked_sub(1))))
        .collect()
}

impl Graph {
    /// Nothing if one of the program's kernels is none of the nodes, as those of a child graph are.
    pub fn plan(&self, kernels: &[Option<Arguments>]) -> Option<Plan> {
        let (mut before, mut after) = (
            vec![Vec::new(); self.nodes.len()],
            vec![Vec::new(); self.nodes.len()],
        );
        for &[from, to] in &self.edges {
            before.get_mut(to)?.push(from);
            after.get_mut(from)?.push(to);
        }
        // Of equal nodes, the earliest is submitted first.
        let mut open = sorted(&before, &after, |_| None)?;
        let mut kernel_of = vec![None; self.nodes.len()];
        for (nth, kernel) in kernels.iter().enumerate() {
            let kernel = kernel.as_ref()?;
            let find = |fits: &dyn Fn(&Arguments) -> bool| {
                open.iter()
                    .position(|&it| self.nodes[it].as_ref().is_some_and(fits))
            };
            let found = match Kernel::names_a_runtime_kernel(&kernel.symbol) {
                true => find(&|node| node.symbol.is_empty() && writes_for(kernel, node)),
                false => Some(find(&|node| is_same(kernel, node))?),
            };
            if let Some(at) = found {
                kernel_of[open.remove(at)] = Some(nth);
            }
        }
        let order = sorted(&before, &after, |node| kernel_of[node])?;
        let mut places = vec![0; order.len()];
        order
            .iter()
            .enumerate()
            .for_each(|(place, &node)| places[node] = place);
        Some(
            order
                .iter()
                .map(|&node| {
                    (
                        kernel_of[node],
                        before[node].iter().map(|&it| places[it]).collect(),
                    )
                })
                .collect(),
        )
    }
}

fn is_same(kernel: &Arguments, node: &Arguments) -> bool {
    kernel.symbol == node.symbol
        && kernel
            .list
            .iter()
            .map(|it| &it.bytes)
            .eq(node.list.iter().map(|it| &it.bytes))
}

/// Whether a kernel of the runtime's points at the destination of a copy or fill.
fn writes_for(kernel: &Arguments, node: &Arguments) -> bool {
    let destination = node
        .pointers()
        .next()
        .map(|it| it.1.address)
        .filter(|&it| it != 0);
    kernel
        .pointers()
        .any(|it| Some(it.1.address) == destination)
}

/// The nodes, each after those that it waits for and otherwise by rank. Nothing if there is a cycle.
fn sorted(
    before: &[Vec<usize>],
    after: &[Vec<usize>],
    rank: impl Fn(usize) -> Option<usize>,
) -> Option<Vec<usize>> {
    let mut waits = Vec::from_iter(before.iter().map(Vec::len));
    let ranked = |node| Reverse((rank(node), node));
    let mut ready =
        BinaryHeap::from_iter((0..waits.len()).filter(|&it| waits[it] == 0).map(ranked));
    let mut order = Vec::new();
    while let Some(Reverse((_, node))) = ready.pop() {
        order.push(node);
        for &next in &after[node] {
            waits[next] -= 1;
            ready.extend((waits[next] == 0).then(|| ranked(next)));
        }
    }
    Some(order).filter(|it| it.len() == before.len())
}
