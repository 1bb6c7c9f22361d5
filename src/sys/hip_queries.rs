//! The questions that we ask HIP for ourselves.

use super::libraries::Provider;
use std::collections::{HashSet, VecDeque};
use std::ffi::{c_char, c_int};
use std::mem::transmute;
use std::ptr;

type CaptureInfo =
    unsafe extern "C" fn(u64, *mut c_int, *mut u64, *mut u64, *mut *const u64, *mut usize) -> c_int;
type Dependencies = unsafe extern "C" fn(u64, *mut u64, *mut usize) -> c_int;
type Device = unsafe extern "C" fn(*mut c_int) -> c_int;
type BusId = unsafe extern "C" fn(*mut c_char, c_int, c_int) -> c_int;

type OfStream = unsafe extern "C" fn(u64, *mut c_int) -> c_int;

const NON_BLOCKING: c_int = 1;
const CAPTURE_IS_ACTIVE: c_int = 1;

/// HIP's functions. It checks each handle that they are given.
#[derive(Clone, Copy)]
pub struct Queries {
    capture_info: CaptureInfo,
    dependencies: Dependencies,
    device: Device,
    bus_id: BusId,
}

/// The graph that a stream is being captured into.
#[derive(Clone, Copy)]
pub struct Capture {
    pub graph: u64,
    /// The stream's latest node, or 0.
    pub node: u64,
}

impl Queries {
    /// They may be used only within a call of HIP's or of a library that needs it.
    pub(super) fn of(hip: &Provider) -> Option<Self> {
        let find = |name| Some(hip.address(name)).filter(|&address| address != 0);
        // SAFETY: these are the types of HIP's functions of these names.
        unsafe {
            Some(Self {
                capture_info: transmute::<usize, CaptureInfo>(find("hipStreamGetCaptureInfo_v2")?),
                dependencies: transmute::<usize, Dependencies>(find(
                    "hipGraphNodeGetDependencies",
                )?),
                device: transmute::<usize, Device>(find("hipGetDevice")?),
                bus_id: transmute::<usize, BusId>(find("hipDeviceGetPCIBusId")?),
            })
        }
    }

    pub fn capture(self, stream: u64) -> Option<Capture> {
        // The default stream cannot be captured, and asking about it may be an error.
        if stream < 2 {
            return None;
        }
        let (mut state, mut id, mut graph, mut nodes, mut count) = (0, 0, 0, ptr::null(), 0);
        // SAFETY: each result has its place, and the nodes stay until the stream is next used.
        unsafe {
            let status = (self.capture_info)(
                stream, &mut state, &mut id, &mut graph, &mut nodes, &mut count,
            );
            let node = if count == 1 { *nodes } else { 0 };
            (status == 0 && state == CAPTURE_IS_ACTIVE).then_some(Capture { graph, node })
        }
    }

    /// Whether a node of a graph that is being captured can run only after an earlier one.
    pub fn follows(self, node: u64, earlier: u64) -> bool {
        let (mut seen, mut open) = (HashSet::new(), VecDeque::from([node]));
        while let Some(node) = open.pop_front().filter(|&it| it != 0) {
            let mut count = 0;
            // SAFETY: the first call only counts, and the second writes no more than that.
            let before = unsafe {
                (self.dependencies)(node, ptr::null_mut(), &mut count);
                let mut before = vec![0; count];
                if count != 0 {
                    (self.dependencies)(node, before.as_mut_ptr(), &mut count);
                }
                before
            };
            if before.contains(&earlier) {
                return true;
            }
            open.extend(before.into_iter().filter(|&it| seen.insert(it)));
        }
        false
    }

    /// That of this thread's GPU, as text.
    pub fn pci_address(self) -> Vec<u8> {
        let (mut device, mut text) = (0, [0u8; 32]);
        // SAFETY: each result has its place, and HIP is told the room for the text.
        unsafe {
            if (self.device)(&mut device) == 0 {
                (self.bus_id)(text.as_mut_ptr().cast(), text.len() as c_int, device);
            }
        }
        text.into_iter().take_while(|&byte| byte != 0).collect()
    }
}

/// HIP's functions that tell how a stream is ordered. They check the handle that they are given.
#[derive(Clone, Copy)]
pub struct StreamQueries {
    is_capturing: OfStream,
    flags: OfStream,
    device: OfStream,
}

pub struct StreamFacts {
    /// Its calls only build a graph.
    pub is_captured: bool,
    pub is_blocking: bool,
    pub device: u32,
}

impl StreamQueries {
    /// They may be used only within a call of HIP's.
    pub(super) fn of(hip: &Provider) -> Option<Self> {
        let find = |name| {
            let address = Some(hip.address(name)).filter(|&address| address != 0)?;
            // SAFETY: each of these three has that type.
            Some(unsafe { transmute::<usize, OfStream>(address) })
        };
        Some(Self {
            is_capturing: find("hipStreamIsCapturing")?,
            flags: find("hipStreamGetFlags")?,
            device: find("hipStreamGetDevice")?,
        })
    }

    /// `None` is the default stream, about which it may be an error to ask more.
    pub fn facts(self, stream: Option<u64>) -> StreamFacts {
        let ask = |function: OfStream, stream| {
            let mut answer = 0;
            // SAFETY: the result has its place.
            unsafe { function(stream, &mut answer) };
            answer
        };
        StreamFacts {
            is_captured: stream.is_some_and(|it| ask(self.is_capturing, it) != 0),
            is_blocking: stream.is_none_or(|it| ask(self.flags, it) & NON_BLOCKING == 0),
            device: ask(self.device, stream.unwrap_or(0)) as u32,
        }
    }
}
