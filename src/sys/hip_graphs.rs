//! Asking HIP for a graph's nodes and edges.

use super::libraries::Provider;
use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_int};
use std::mem::transmute;
use std::ptr::null_mut;

type Nodes = unsafe extern "C" fn(u64, *mut u64, *mut usize) -> c_int;
type Edges = unsafe extern "C" fn(u64, *mut u64, *mut u64, *mut usize) -> c_int;
/// The room is more than any of the structures that are asked for.
type OfNode = unsafe extern "C" fn(u64, *mut [u64; 32]) -> c_int;
/// The second argument is a stream, which only one of them takes.
type Name = unsafe extern "C" fn(u64, u64) -> *const c_char;

/// HIP's functions. It checks each graph and node that they are given.
#[derive(Clone, Copy)]
pub struct GraphQueries {
    nodes: Nodes,
    edges: Edges,
    kind: OfNode,
    /// By `hipGraphNodeType`: kernel, copy and fill.
    parameters: [OfNode; 3],
    /// Of a function in the program, and of one from a module.
    names: [Name; 2],
}

pub enum Node {
    /// Its arguments are either behind the `list` of pointers, or in a buffer that `extra` names.
    Kernel {
        symbol: Vec<u8>,
        list: u64,
        extra: u64,
    },
    /// A copy or a fill.
    Write {
        destination: u64,
    },
    Other,
}

impl GraphQueries {
    /// They may be used only within a call of HIP's.
    pub(super) fn of(hip: &Provider) -> Option<Self> {
        let find = |name| Some(hip.address(name)).filter(|&address| address != 0);
        // SAFETY: these are the types of HIP's functions of these names.
        unsafe {
            let of_node = |name| Some(transmute::<usize, OfNode>(find(name)?));
            let name = |name| Some(transmute::<usize, Name>(find(name)?));
            Some(Self {
                nodes: transmute::<usize, Nodes>(find("hipGraphGetNodes")?),
                edges: transmute::<usize, Edges>(find("hipGraphGetEdges")?),
                kind: of_node("hipGraphNodeGetType")?,
                parameters: [
                    of_node("hipGraphKernelNodeGetParams")?,
                    of_node("hipGraphMemcpyNodeGetParams")?,
                    of_node("hipGraphMemsetNodeGetParams")?,
                ],
                names: [name("hipKernelNameRefByPtr")?, name("hipKernelNameRef")?],
            })
        }
    }

    /// The handles of its nodes, and its edges as places among those.
    pub fn shape(self, graph: u64) -> (Vec<u64>, Vec<[u32; 2]>) {
        let (mut node_count, mut edge_count) = (0, 0);
        // SAFETY: the first calls only count, and the second write no more than that.
        let (nodes, [from, to]) = unsafe {
            (self.nodes)(graph, null_mut(), &mut node_count);
            (self.edges)(graph, null_mut(), null_mut(), &mut edge_count);
            let (mut nodes, mut ends) = (
                vec![0; node_count],
                [vec![0; edge_count], vec![0; edge_count]],
            );
            if node_count != 0 {
                (self.nodes)(graph, nodes.as_mut_ptr(), &mut node_count);
            }
            if edge_count != 0 {
                (self.edges)(
                    graph,
                    ends[0].as_mut_ptr(),
                    ends[1].as_mut_ptr(),
                    &mut edge_count,
                );
            }
            (nodes, ends)
        };
        let places: HashMap<_, _> = nodes.iter().zip(0..).collect();
        let edge = |(from, to)| Some([*places.get(from)?, *places.get(to)?]);
        let edges = from.iter().zip(&to).filter_map(edge).collect();
        (nodes, edges)
    }

    pub fn node(self, node: u64) -> Node {
        let ask = |function: OfNode| {
            let mut words = [0; 32];
            // SAFETY: the result has its place.
            (unsafe { function(node, &mut words) } == 0).then_some(words)
        };
        let kind = ask(self.kind).map_or(usize::MAX, |words| words[0] as usize);
        match (kind, self.parameters.get(kind).and_then(|&it| ask(it))) {
            (0, Some([_, _, extra, function, _, _, list, ..])) => {
                // SAFETY: HIP has accepted the function, so it is of one of the two kinds. Its
                // name lasts as long as its module.
                let symbol = unsafe {
                    let name = self
                        .names
                        .iter()
                        .map(|it| it(function, 0))
                        .find(|it| !it.is_null());
                    name.map(|it| CStr::from_ptr(it).to_bytes().to_vec())
                };
                symbol.map_or(Node::Other, |symbol| Node::Kernel {
                    symbol,
                    list,
                    extra,
                })
            }
            (1, Some(copy)) => Node::Write {
                destination: copy[12],
            },
            (2, Some(fill)) => Node::Write {
                destination: fill[0],
            },
            _ => Node::Other,
        }
    }
}
