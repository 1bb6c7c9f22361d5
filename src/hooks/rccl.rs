//! RCCL's profiler plugin, in each version of that interface from ROCm 7.0 on.
//!
//! RCCL reports a *group* for each of its kernels, and within that the kernel's operations. It turns
//! its profiler off for good if a call fails, so none does.

use super::common::text;
use crate::failure::{has_failed, lock, unnoticed};
use crate::objects::collectives::{Graphs, Plan};
use crate::record::Recorder;
use crate::record::communicator::{Communicator, Request};
use crate::sys::{Published, leak};
use hsatap_trace::format::names;
use hsatap_trace::{Element, Function};
use std::ffi::{c_char, c_int, c_void};
use std::ptr;
use std::sync::Mutex;

const GROUP: u8 = 1;
const COLLECTIVE: u8 = 2;
const POINT_TO_POINT: u8 = 4;
const SUCCESS: c_int = 0;

/// What RCCL keeps for us with each communicator.
#[derive(Default)]
struct Context {
    /// Version 3 describes it only in each operation.
    communicator: Published<Communicator>,
    pci_address: Vec<u8>,
    /// The handles of groups that have ended. A callback's group may be open beside the program's.
    #[expect(clippy::vec_box, reason = "RCCL holds their addresses")]
    spare: Mutex<Vec<Box<Group>>>,
}

struct Group {
    context: &'static Context,
    plan: Plan,
}

/// The fields with which each version's event begins.
#[repr(C)]
struct Event {
    /// From version 5 on this is the low byte of a word.
    kind: u8,
    parent: *mut Group,
    rank: c_int,
}

/// In version 3 this comes before an operation.
#[repr(C)]
struct Owner {
    name: *const c_char,
    hash: u64,
}

#[repr(C)]
struct Collective {
    sequence: u64,
    function: *const c_char,
    buffers: [usize; 2],
    count: u64,
    root: c_int,
    element: *const c_char,
    /// Channels, warps, algorithm and protocol.
    tuning: [usize; 3],
    /// From version 5 on. The parent is then the call, which we do not follow.
    group: *mut Group,
}

#[repr(C)]
struct PointToPoint {
    function: *const c_char,
    buffer: usize,
    element: *const c_char,
    count: u64,
    peer: c_int,
    channels: u8,
    /// From version 5 on.
    group: *mut Group,
}

#[repr(C)]
pub struct Plugin<Init> {
    name: &'static c_char,
    init: Init,
    start: unsafe extern "C" fn(*const c_void, *mut *mut c_void, *const c_void) -> c_int,
    stop: unsafe extern "C" fn(*mut c_void) -> c_int,
    record_state: extern "C" fn() -> c_int,
    finalize: unsafe extern "C" fn(*const c_void) -> c_int,
}

type Out = *mut *const c_void;
type Init3 = unsafe extern "C" fn(Out, *mut c_int) -> c_int;
type Init4 =
    unsafe extern "C" fn(Out, *mut c_int, *const c_char, u64, c_int, c_int, c_int) -> c_int;
type Init5 =
    unsafe extern "C" fn(Out, u64, *mut c_int, *const c_char, c_int, c_int, c_int) -> c_int;

/// RCCL passes some of these functions further arguments, which they may ignore.
macro_rules! plugins {
    ($($name:ident: $version:literal, $type:ty = $init:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub static $name: Plugin<$type> = Plugin {
            // SAFETY: it is the first letter of a constant text.
            name: unsafe { &*c"hsatap".as_ptr() },
            init: $init,
            start: start::<$version>,
            stop,
            record_state,
            finalize,
        };
    )*};
}

plugins! {
    ncclProfiler_v3: 3, Init3 = init_3;
    ncclProfiler_v4: 4, Init4 = init_4;
    ncclProfiler_v5: 5, Init5 = init_5;
    ncclProfiler_v6: 6, Init5 = init_5;
    ncclProfiler_v7: 7, Init5 = init_5;
    ncclProfiler_v8: 8, Init5 = init_5;
}

unsafe extern "C" fn init_3(out: Out, mask: *mut c_int) -> c_int {
    // SAFETY: RCCL gives places for both.
    unsafe { init(out, mask, None) }
}

unsafe extern "C" fn init_4(
    out: Out,
    mask: *mut c_int,
    name: *const c_char,
    hash: u64,
    hosts: c_int,
    size: c_int,
    rank: c_int,
) -> c_int {
    // SAFETY: only the order differs.
    unsafe { init_5(out, hash, mask, name, hosts, size, rank) }
}

unsafe extern "C" fn init_5(
    out: Out,
    hash: u64,
    mask: *mut c_int,
    name: *const c_char,
    _hosts: c_int,
    size: c_int,
    rank: c_int,
) -> c_int {
    // SAFETY: RCCL gives places for the results, and a name or null.
    unsafe { init(out, mask, Some((Owner { name, hash }, rank, size))) }
}

/// # Safety
/// `out` and `mask` must be places for the results, and the name null or a C string.
unsafe fn init(out: Out, mask: *mut c_int, member: Option<(Owner, c_int, c_int)>) -> c_int {
    let context = unnoticed(|_| {
        Recorder::current()?;
        let context = leak(Context {
            pci_address: Graphs::current().map_or(Vec::new(), |it| it.queries().pci_address()),
            ..Context::default()
        });
        // SAFETY: as the caller promises.
        member.map(|(owner, rank, size)| unsafe { context.describe(&owner, rank, size) });
        Some(context)
    });
    // SAFETY: as the caller promises.
    unsafe {
        *out = context
            .flatten()
            .map_or(ptr::null(), |it| ptr::from_ref(it).cast());
        *mask = (GROUP | COLLECTIVE | POINT_TO_POINT).into();
    }
    SUCCESS
}

impl Context {
    /// # Safety
    /// The name must be null or a C string.
    unsafe fn describe(
        &self,
        owner: &Owner,
        rank: c_int,
        size: c_int,
    ) -> Option<&'static Communicator> {
        self.communicator.get().or_else(|| {
            let entry = names::Communicator {
                hash: owner.hash,
                rank: rank as u32,
                size: size as u32,
                pci_address: self.pci_address.clone(),
                // SAFETY: as the caller promises.
                name: unsafe { text(owner.name) }.into(),
            };
            Some(
                self.communicator
                    .get_or_set(Communicator::new(Recorder::current()?, &entry)),
            )
        })
    }
}

unsafe extern "C" fn start<const VERSION: u32>(
    context: *const c_void,
    handle: *mut *mut c_void,
    event: *const c_void,
) -> c_int {
    // SAFETY: the context is from `init`, and the event has this version's layout. RCCL gives a
    // group's handle back to `stop` once, and until then uses it on one thread.
    unsafe {
        *handle = ptr::null_mut();
        let Some(context) = context.cast::<Context>().as_ref().filter(|_| !has_failed()) else {
            return SUCCESS;
        };
        let event = event.cast::<Event>();
        unnoticed(|_| match (*event).kind {
            GROUP => {
                let new = || {
                    Box::new(Group {
                        context,
                        plan: Plan::default(),
                    })
                };
                *handle = Box::into_raw(lock(&context.spare).pop().unwrap_or_else(new)).cast();
            }
            COLLECTIVE | POINT_TO_POINT => _ = add::<VERSION>(context, event),
            _ => {}
        });
    }
    SUCCESS
}

/// # Safety
/// The event must be an operation, in this version's layout, whose group is open.
unsafe fn add<const VERSION: u32>(context: &Context, event: *const Event) -> Option<()> {
    // Version 8 has two words of time here.
    let skipped = if VERSION == 3 || VERSION == 8 { 16 } else { 0 };
    // SAFETY: as the caller promises; no field is read that the version lacks.
    unsafe {
        let communicator = match VERSION {
            3 => context.describe(&*event.add(1).cast(), (*event).rank, 0)?,
            _ => context.communicator.get()?,
        };
        let details = event.add(1).byte_add(skipped);
        let (function, element, count, peer, group) = if (*event).kind == COLLECTIVE {
            let it = details.cast::<Collective>();
            (
                (*it).function,
                (*it).element,
                (*it).count,
                (*it).root,
                &raw const (*it).group,
            )
        } else {
            let it = details.cast::<PointToPoint>();
            (
                (*it).function,
                (*it).element,
                (*it).count,
                (*it).peer,
                &raw const (*it).group,
            )
        };
        let group = if VERSION < 5 { (*event).parent } else { *group };
        let function = Function::named(text(function));
        let has_peer = function.has_root() || function.is_point_to_point();
        group.as_mut()?.plan.add(Request {
            communicator,
            function,
            element: element_named(text(element)),
            count,
            peer: if has_peer { peer as u32 } else { 0 },
        });
    }
    Some(())
}

fn element_named(name: &[u8]) -> Element {
    match name {
        // The one type that RCCL has no name for.
        b"Unknown" => Element::Uint8,
        _ => Element::named(name.strip_prefix(b"nccl").unwrap_or(name)),
    }
}

unsafe extern "C" fn stop(handle: *mut c_void) -> c_int {
    if !handle.is_null() {
        // SAFETY: only groups have a handle, and each is stopped once.
        let mut group = unsafe { Box::from_raw(handle.cast::<Group>()) };
        unnoticed(|_| {
            group.plan.finish();
            lock(&group.context.spare).push(group);
        });
    }
    SUCCESS
}

extern "C" fn record_state() -> c_int {
    SUCCESS
}

unsafe extern "C" fn finalize(context: *const c_void) -> c_int {
    // SAFETY: it is from `init`, and is never freed.
    if let Some(context) = unsafe { context.cast::<Context>().as_ref() } {
        unnoticed(|_| {
            lock(&context.spare).clear();
            if let Some(communicator) = context.communicator.get() {
                communicator.destroyed();
            }
        });
    }
    SUCCESS
}
