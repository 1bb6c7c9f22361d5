//! An executable's machine code, whose hash tells kernels of one name apart, and its metadata.

use hsa_abi::{Executable, LoaderTable, SUCCESS, Status, code_object_info};
use std::ffi::c_void;
use xxhash_rust::xxh3::Xxh3;

const NT_AMDGPU_METADATA: usize = 32;

/// The ELF images of an executable, each as loaded at address 0. Nothing if the runtime does not
/// show them.
///
/// # Safety
/// The executable must be frozen and outlive the result, and the table be that of its runtime.
pub(super) unsafe fn images<'a>(
    loader: &LoaderTable,
    executable: Executable,
) -> Option<Vec<&'a [u8]>> {
    unsafe extern "C" fn add(_: Executable, object: u64, all: *mut c_void) -> Status {
        // SAFETY: `all` is the vector passed below.
        unsafe { (*all.cast::<Vec<u64>>()).push(object) };
        SUCCESS
    }
    let mut objects = Vec::<u64>::new();
    let (get_info, host_address) = (loader.code_object_info?, loader.host_address?);
    // SAFETY: `add` uses `objects` only during the call, and each attribute is one word. The
    // loader keeps a copy of all that it loaded on the host, in one piece.
    unsafe {
        loader.iterate_code_objects?(executable, add, (&raw mut objects).cast());
        let image = |object| {
            let [base, bytes] =
                [code_object_info::LOAD_BASE, code_object_info::LOAD_SIZE].map(|attribute| {
                    let mut value = 0;
                    (get_info(object, attribute, &mut value) == SUCCESS).then_some(value)
                });
            let mut image = std::ptr::null();
            if host_address(base?, &mut image) != SUCCESS || image.is_null() {
                return None;
            }
            Some(std::slice::from_raw_parts(image.cast(), bytes? as usize))
        };
        objects.into_iter().map(image).collect()
    }
}

/// The rest of a module is left out, since it has addresses and the compiler's random ids.
pub(super) fn hash(images: &[&[u8]]) -> Option<u64> {
    let mut hasher = Xxh3::new();
    for image in images {
        hasher.update(segments(image, libc::PT_LOAD, libc::PF_X).next()?);
    }
    (!images.is_empty()).then(|| hasher.digest())
}

/// The MessagePack documents that describe an image's kernels.
pub(super) fn metadata(image: &[u8]) -> impl Iterator<Item = &[u8]> {
    let notes = segments(image, libc::PT_NOTE, 0).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let (start, bytes) = (
                12 + number(rest, 0, 4)?.next_multiple_of(4),
                number(rest, 4, 4)?,
            );
            let note = (number(rest, 8, 4)?, rest.get(start..start + bytes)?);
            rest = rest
                .get(start + bytes.next_multiple_of(4)..)
                .unwrap_or_default();
            Some(note)
        })
    });
    notes.filter(|it| it.0 == NT_AMDGPU_METADATA).map(|it| it.1)
}

/// The segments of this kind that have these flags.
fn segments(image: &[u8], kind: u32, flags: u32) -> impl Iterator<Item = &[u8]> {
    const HEADER_BYTES: usize = 56;
    let headers = || {
        image.strip_prefix(b"\x7fELF")?;
        let headers = image
            .get(number(image, 32, 8)?..)?
            .chunks_exact(HEADER_BYTES);
        Some(headers.take(number(image, 56, 2)?))
    };
    headers().into_iter().flatten().filter_map(move |header| {
        let is_wanted =
            number(header, 0, 4)? as u32 == kind && number(header, 4, 4)? as u32 & flags == flags;
        image
            .get(number(header, 16, 8)?..)?
            .get(..number(header, 32, 8)?)
            .filter(|_| is_wanted)
    })
}

fn number(bytes: &[u8], at: usize, width: usize) -> Option<usize> {
    let bytes = bytes.get(at..at + width)?.iter().rev();
    Some(bytes.fold(0, |number, &byte| number << 8 | usize::from(byte)))
}
