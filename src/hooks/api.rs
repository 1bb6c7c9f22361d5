//! The functions behind `hsatap.h`, which documents them.

use super::common::text;
use crate::failure::{Inside, has_failed, unnoticed};
use crate::session::{Session, control, tags};
use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int, c_void};

const OK: c_int = 0;
const NOT_READY: c_int = 1;
const ERROR: c_int = -1;

thread_local!(static LAST_ERROR: RefCell<CString> = RefCell::default());

/// Runs a call, and keeps the reason if it fails.
#[cfg_attr(feature = "planted-panics", track_caller)]
fn attempt<T>(call: impl FnOnce(&Inside) -> Result<T, String>) -> Option<T> {
    let result = unnoticed(call).unwrap_or_else(|| Err("hsatap has failed internally".into()));
    result
        .map_err(|reason| {
            LAST_ERROR.try_with(|last| last.replace(CString::new(reason).unwrap_or_default()))
        })
        .ok()
}

fn session() -> Result<&'static Session, &'static str> {
    let session = Session::current().filter(|_| !has_failed());
    session.ok_or(
        "no HSA runtime is being traced: it has not started yet, or tracing is off in this process",
    )
}

/// # Safety
/// `label` must be null or a C string. `queue` is only compared.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hsatap_tag(queue: *const c_void, label: *const c_char) -> i64 {
    // SAFETY: as the caller promises.
    let label = unsafe { text(label) };
    let address = (!queue.is_null()).then_some(queue as u64);
    attempt(|inside| Ok(tags::submit(session()?, address, label, inside)?))
        .map_or(ERROR.into(), |id| id as i64)
}

/// # Safety
/// `ns` must be null or a place for the result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hsatap_tag_time(tag: i64, ns: *mut u64) -> c_int {
    match attempt(|_| Ok(tags::time(session()?, tag as u64)?)) {
        Some(Some(time)) => {
            // SAFETY: as the caller promises.
            unsafe { ns.as_mut() }.into_iter().for_each(|ns| *ns = time);
            OK
        }
        Some(None) => NOT_READY,
        None => ERROR,
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn hsatap_start(device_mask: u64) -> c_int {
    attempt(|_| control::start(device_mask)).map_or(ERROR, |()| OK)
}

#[unsafe(no_mangle)]
pub extern "C" fn hsatap_stop(device_mask: u64) -> c_int {
    attempt(|_| control::stop(device_mask)).map_or(ERROR, |()| OK)
}

#[unsafe(no_mangle)]
pub extern "C" fn hsatap_last_error() -> *const c_char {
    LAST_ERROR
        .try_with(|last| last.borrow().as_ptr())
        .unwrap_or(c"".as_ptr())
}
