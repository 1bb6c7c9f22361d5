//! The roctx functions of `libroctx64` and `librocprofiler-sdk-roctx`.
//!
//! Each call also goes to the real library if one is loaded, and then returns that one's result.

use super::common::{call_at, text};
use crate::config::{is_wanted, settings};
use crate::failure::{Inside, contained, unnoticed};
use crate::queue::producer;
use crate::record::ranges;
use crate::session::{Session, control};
use crate::sys::libraries::{self, Provider};
use crate::sys::{Published, clock, process};
use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// While there is no real library, the loader is asked for news at most this often.
const SEARCH_PERIOD_NS: u64 = 200_000;

/// Calls the real library's function of this name, if there is one.
macro_rules! real {
    ($name:literal($($argument:ident: $type:ty),*) -> $result:ty) => {{
        static REAL: Real = Real::new($name);
        // SAFETY: it is the real function of this name, given our caller's arguments.
        REAL.address().map(|address| unsafe { call_at!(address, ($($argument: $type),*) -> $result) })
    }};
}

struct Real {
    name: &'static str,
    found: Published<usize>,
    next_search_ns: AtomicU64,
    loads_at_last_search: AtomicU64,
}

impl Real {
    const fn new(name: &'static str) -> Self {
        Self {
            name,
            found: Published::none(),
            next_search_ns: AtomicU64::new(0),
            loads_at_last_search: AtomicU64::new(0),
        }
    }

    fn address(&self) -> Option<usize> {
        let search = || {
            let _errno = process::KeptErrno::new();
            contained(|| self.search())?
        };
        self.found.get().or_else(search).copied()
    }

    fn search(&self) -> Option<&'static usize> {
        let now_ns = clock::boot_ns();
        if now_ns < self.next_search_ns.load(Relaxed) {
            return None;
        }
        let loads = libraries::load_count();
        if loads != self.loads_at_last_search.load(Relaxed)
            && let Some(provider) = Provider::find(self.name, 0)
        {
            let address = provider.address(self.name);
            // Its users are bound to us, so the loader does not know that they need it.
            libraries::keep_loaded(address);
            return Some(self.found.get_or_init(|| address));
        }
        // Only now, so that no other thread skips a library that this search was about to find.
        self.loads_at_last_search.store(loads, Relaxed);
        self.next_search_ns
            .store(now_ns + SEARCH_PERIOD_NS, Relaxed);
        None
    }
}

fn mark_edge(label: &[u8], inside: &Inside) {
    if let Some(session) = Session::current()
        && settings().markers.ranges
        && session.recorder.is_recording()
    {
        producer::mark_range_edge(session.recorder, label, inside);
    }
}

/// # Safety
/// `message` must be null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn roctxMarkA(message: *const c_char) {
    // SAFETY: as the caller promises.
    unnoticed(|_| ranges::mark(unsafe { text(message) }));
    real!("roctxMarkA"(message: *const c_char) -> ());
}

/// # Safety
/// `message` must be null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn roctxRangePushA(message: *const c_char) -> c_int {
    // SAFETY: as the caller promises.
    let label = unsafe { text(message) };
    let depth = unnoticed(|inside| {
        let depth = ranges::push(label);
        mark_edge(label, inside);
        depth
    });
    real!("roctxRangePushA"(message: *const c_char) -> c_int).unwrap_or(depth.unwrap_or(0) as c_int)
}

#[unsafe(no_mangle)]
pub extern "C" fn roctxRangePop() -> c_int {
    let depth = unnoticed(|inside| {
        let popped = ranges::pop()?;
        if let Some(label) = popped.label {
            mark_edge(&label, inside);
        }
        Some(popped.still_open)
    });
    let depth = depth.flatten();
    real!("roctxRangePop"() -> c_int).unwrap_or(depth.map_or(-1, |depth| depth as c_int))
}

/// # Safety
/// `message` must be null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn roctxRangeStartA(message: *const c_char) -> u64 {
    static LAST_ID: AtomicU64 = AtomicU64::new(0);
    let id = real!("roctxRangeStartA"(message: *const c_char) -> u64)
        .unwrap_or_else(|| LAST_ID.fetch_add(1, Relaxed) + 1);
    // SAFETY: as the caller promises.
    let label = unsafe { text(message) };
    unnoticed(|inside| {
        if is_wanted() {
            ranges::start(id, label);
            mark_edge(label, inside);
        }
    });
    id
}

#[unsafe(no_mangle)]
pub extern "C" fn roctxRangeStop(id: u64) {
    unnoticed(|inside| ranges::stop(id).map(|label| mark_edge(&label, inside)));
    real!("roctxRangeStop"(id: u64) -> ());
}

/// Pauses recording for the whole process, whichever thread is named.
#[unsafe(no_mangle)]
pub extern "C" fn roctxProfilerPause(thread: u64) -> c_int {
    unnoticed(|_| control::pause());
    real!("roctxProfilerPause"(thread: u64) -> c_int).unwrap_or(0)
}

#[unsafe(no_mangle)]
pub extern "C" fn roctxProfilerResume(thread: u64) -> c_int {
    unnoticed(|_| control::resume());
    real!("roctxProfilerResume"(thread: u64) -> c_int).unwrap_or(0)
}

/// # Safety
/// `thread` must be null or a place for the result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn roctxGetThreadId(thread: *mut u64) -> c_int {
    // SAFETY: as the caller promises.
    let place = unsafe { thread.as_mut() };
    let status = place
        .map(|place| *place = process::thread_id())
        .map_or(-1, |()| 0);
    real!("roctxGetThreadId"(thread: *mut u64) -> c_int).unwrap_or(status)
}

/// Functions that we only forward, exported so that programs find the whole interface.
macro_rules! forwarded {
    ($($function:ident $name:literal($($argument:ident: $type:ty),*);)*) => {$(
        /// # Safety
        /// As for the real library's function of this name.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $function($($argument: $type),*) -> c_int {
            real!($name($($argument: $type),*) -> c_int).unwrap_or(0)
        }
    )*};
}

forwarded! {
    roctxNameOsThread "roctxNameOsThread"(name: *const c_char);
    roctxNameHsaAgent "roctxNameHsaAgent"(name: *const c_char, agent: *const c_void);
    roctxNameHipDevice "roctxNameHipDevice"(name: *const c_char, device: c_int);
    roctxNameHipStream "roctxNameHipStream"(name: *const c_char, stream: *const c_void);
}

#[unsafe(no_mangle)]
pub extern "C" fn roctx_version_major() -> u32 {
    real!("roctx_version_major"() -> u32).unwrap_or(4)
}

#[unsafe(no_mangle)]
pub extern "C" fn roctx_version_minor() -> u32 {
    real!("roctx_version_minor"() -> u32).unwrap_or(1)
}
