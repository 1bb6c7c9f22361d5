//! What each HIP function means for the order of work, and for the memory of pools.

use super::description::{Description, StreamIs, Subject};
use hsatap_trace::{Activity, Ask};

/// Numbers are the places of words among the arguments.
#[derive(Clone, Copy)]
pub enum Meaning {
    Nothing,
    /// It may record an event after the kernel.
    Launch {
        stop_event: Option<usize>,
    },
    /// With the places of its destination, source and size, if it is of one piece, and the size's unit.
    Copy {
        piece: Option<(usize, Option<usize>, usize, u64)>,
        is_fill: bool,
        is_asynchronous: bool,
    },
    /// The first word points to where the address goes, and the second is the size.
    PoolAllocate,
    PoolFree,
    /// It waits for all work, and may return memory to a pool.
    Free,
    NewGraph,
    GraphUpdate,
    /// All that it does is this, about the handle in that word.
    Plain(Ask, Option<usize>),
}

pub fn of(description: &Description) -> Meaning {
    use Meaning::*;
    let name = description.function.name;
    let name = name.strip_suffix("_spt").unwrap_or(name);
    let is_asynchronous = name.ends_with("Async");
    let fill = |unit: Option<u64>| Copy {
        piece: unit.map(|unit| (0, None, 2, unit)),
        is_fill: true,
        is_asynchronous,
    };
    match (name, description.subject) {
        (_, Subject::NewGraph) => NewGraph,
        (_, Subject::GraphUpdate) => GraphUpdate,
        (_, Subject::GraphLaunch) => Plain(Ask::GraphLaunch, Some(0)),
        (
            _,
            Subject::Copy {
                to: Some(to),
                from: Some(from),
                size: &[size],
            },
        ) => Copy {
            piece: Some((to, Some(from), size, 1)),
            is_fill: false,
            is_asynchronous,
        },
        ("hipMallocAsync" | "hipMallocFromPoolAsync", _) => PoolAllocate,
        ("hipFreeAsync", _) => PoolFree,
        ("hipFree" | "hipHostFree" | "hipFreeHost" | "hipFreeArray" | "hipHostUnregister", _) => {
            Free
        }
        ("hipEventRecord" | "hipEventRecordWithFlags", _) => Plain(Ask::Record, Some(0)),
        ("hipStreamWaitEvent" | "hipStreamWaitValue32" | "hipStreamWaitValue64", _) => {
            Plain(Ask::Wait, Some(1))
        }
        ("hipStreamWriteValue32" | "hipStreamWriteValue64", _) => Plain(Ask::WriteValue, Some(1)),
        ("hipEventQuery" | "hipEventSynchronize", _) => Plain(Ask::EventEnded, Some(0)),
        ("hipStreamQuery" | "hipStreamSynchronize", _) => Plain(Ask::StreamEnded, None),
        ("hipDeviceSynchronize" | "hipCtxSynchronize" | "hipDeviceReset", _) => {
            Plain(Ask::GpuEnded, None)
        }
        ("hipExtLaunchKernel", _) => Launch {
            stop_event: Some(9),
        },
        ("hipExtModuleLaunchKernel" | "hipHccModuleLaunchKernel", _) => Launch {
            stop_event: Some(12),
        },
        ("hipMemset" | "hipMemsetAsync" | "hipMemsetD8" | "hipMemsetD8Async", _) => fill(Some(1)),
        ("hipMemsetD16" | "hipMemsetD16Async", _) => fill(Some(2)),
        ("hipMemsetD32" | "hipMemsetD32Async", _) => fill(Some(4)),
        _ if matches!(description.stream, StreamIs::Unknown) => Nothing,
        _ if name.contains("Memset") => fill(None),
        _ if name.contains("Memcpy") => Copy {
            piece: None,
            is_fill: false,
            is_asynchronous,
        },
        _ if name.contains("Kernel") && description.function.activity == Activity::Launching => {
            Launch { stop_event: None }
        }
        _ => Nothing,
    }
}

impl Meaning {
    /// What it asks of its stream, if that is work.
    pub fn work(self) -> Option<Ask> {
        match self {
            Self::Launch { .. } => Some(Ask::Launch),
            Self::Copy { .. } => Some(Ask::Copy),
            Self::PoolFree => Some(Ask::Free),
            Self::Plain(ask, _) => Some(ask).filter(|it| it.is_work()),
            _ => None,
        }
    }
}
