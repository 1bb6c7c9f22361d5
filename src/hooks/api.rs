//! The functions behind `hsatap.h`, which documents them.

use crate::failure::{has_failed, unnoticed};
use crate::queue::tags;
use crate::session::Session;
use crate::steering::control;
use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int, c_void};

const OK: c_int = 0;
const NOT_READY: c_int = 1;
const ERROR: c_int = -1;

thread_local!(static LAST_ERROR: RefCell<CString> = RefCell::default());

/// # Safety
/// `string` must be null or a C string that outlives the result.
pub(super) unsafe fn text<'a>(string: *const c_char) -> &'a [u8] {
    if string.is_null() {
        b""
    } else {
        // SAFETY: as the caller promises.
        unsafe { CStr::from_ptr(string) }.to_bytes()
    }
}

/// Runs a call, and keeps the reason if it fails.
fn attempt<T>(call: impl FnOnce() -> Result<T, String>) -> Option<T> {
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
    attempt(|| Ok(tags::tag(session()?, address, label)?)).map_or(ERROR.into(), |id| id as i64)
}

/// # Safety
/// `ns` must be null or a place for the result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hsatap_tag_time(tag: i64, ns: *mut u64) -> c_int {
    match attempt(|| Ok(tags::time(session()?, tag as u64)?)) {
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
    attempt(|| control::start(device_mask)).map_or(ERROR, |()| OK)
}

#[unsafe(no_mangle)]
pub extern "C" fn hsatap_stop(device_mask: u64) -> c_int {
    attempt(|| control::stop(device_mask)).map_or(ERROR, |()| OK)
}

#[unsafe(no_mangle)]
pub extern "C" fn hsatap_last_error() -> *const c_char {
    LAST_ERROR
        .try_with(|last| last.borrow().as_ptr())
        .unwrap_or(c"".as_ptr())
}
