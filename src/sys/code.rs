//! A hash of an executable's machine code, which tells kernels of one name apart.

use hsa_abi::{Executable, LoaderTable, SUCCESS, Status, code_object_info};
use std::ffi::c_void;
use xxhash_rust::xxh3::Xxh3;

/// Nothing if the runtime does not show the code. The rest of a module is left out, since it has
/// addresses and the compiler's random ids.
///
/// # Safety
/// The executable must be frozen, and the table that of its runtime.
pub(super) unsafe fn hash(loader: &LoaderTable, executable: Executable) -> Option<u64> {
    unsafe extern "C" fn add(_: Executable, object: u64, all: *mut c_void) -> Status {
        // SAFETY: `all` is the vector passed below.
        unsafe { (*all.cast::<Vec<u64>>()).push(object) };
        SUCCESS
    }
    let (mut objects, mut hasher) = (Vec::<u64>::new(), Xxh3::new());
    let (get_info, host_address) = (loader.code_object_info?, loader.host_address?);
    // SAFETY: `add` uses `objects` only during the call, and each attribute is one word. The
    // loader keeps a copy of all that it loaded on the host, in one piece.
    unsafe {
        loader.iterate_code_objects?(executable, add, (&raw mut objects).cast());
        for &object in &objects {
            let [base, bytes] =
                [code_object_info::LOAD_BASE, code_object_info::LOAD_SIZE].map(|attribute| {
                    let mut value = 0;
                    (get_info(object, attribute, &mut value) == SUCCESS).then_some(value)
                });
            let mut image = std::ptr::null();
            if host_address(base?, &mut image) != SUCCESS || image.is_null() {
                return None;
            }
            hasher.update(machine_code(std::slice::from_raw_parts(
                image.cast(),
                bytes? as usize,
            ))?);
        }
    }
    (!objects.is_empty()).then(|| hasher.digest())
}

/// The executable segment of an ELF image that is loaded at address 0.
fn machine_code(image: &[u8]) -> Option<&[u8]> {
    const HEADER_BYTES: usize = 56;
    let number = |bytes: &[u8], at: usize, width: usize| {
        let bytes = bytes.get(at..at + width)?.iter().rev();
        Some(bytes.fold(0, |number, &byte| number << 8 | usize::from(byte)))
    };
    image.strip_prefix(b"\x7fELF")?;
    let headers = image
        .get(number(image, 32, 8)?..)?
        .chunks_exact(HEADER_BYTES);
    headers.take(number(image, 56, 2)?).find_map(|header| {
        let (kind, flags) = (number(header, 0, 4)? as u32, number(header, 4, 4)? as u32);
        let code = image
            .get(number(header, 16, 8)?..)?
            .get(..number(header, 32, 8)?);
        code.filter(|_| kind == libc::PT_LOAD && flags & libc::PF_X != 0)
    })
}
