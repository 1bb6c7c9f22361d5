//! The libraries that the process has loaded. Nothing here ever loads another.

use super::forks::NoFork;
use libloading::os::unix::{Library, RTLD_LAZY};
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A loaded program or library.
pub struct Module {
    /// Empty for the program itself.
    pub path: PathBuf,
    pub bias: u64,
    pub addresses: Range<u64>,
    pub build_id: Vec<u8>,
}

/// All loaded modules. This does not take the lock that `dlopen` holds around constructors.
pub fn modules() -> Vec<Module> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: `found` is the vector passed below, and the loader describes a loaded module.
        unsafe { (*found.cast::<Vec<Module>>()).push(Module::describe(&*info)) };
        0
    }
    let (mut found, _no_fork) = (Vec::new(), NoFork::begin());
    // SAFETY: `add` uses `found` only during this call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut found).cast()) };
    found
}

/// How many modules have ever been loaded: a cheap way to notice a new one. While another thread
/// forks, it is the last known count.
pub fn load_count() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(1);
    match NoFork::try_begin().map(ask_load_count) {
        Some(count) => LAST.fetch_max(count, Relaxed).max(count),
        None => LAST.load(Relaxed),
    }
}

fn ask_load_count(_: NoFork) -> u64 {
    unsafe extern "C" fn read(
        info: *mut libc::dl_phdr_info,
        _: usize,
        count: *mut c_void,
    ) -> c_int {
        // SAFETY: `count` is the integer passed below, and `info` is the loader's.
        unsafe { *count.cast::<u64>() = (*info).dlpi_adds };
        1
    }
    let mut count = 0u64;
    // SAFETY: `read` uses `count` only during this call.
    unsafe { libc::dl_iterate_phdr(Some(read), (&raw mut count).cast()) };
    count
}

pub fn module_at(address: usize) -> Option<Module> {
    modules()
        .into_iter()
        .find(|module| module.contains(address))
}

/// The module that this code is in.
pub fn own_module() -> Option<Module> {
    module_at(own_module as fn() -> _ as usize)
}

/// Keeps the module that holds `address` from ever being unloaded.
pub fn keep_loaded(address: usize) {
    std::mem::forget(module_at(address).and_then(|module| module.open()));
}

/// Where symbols are looked up.
pub struct Provider(Option<Library>);

impl Provider {
    /// Where the functions that we export would have been found without us:
    /// the next libraries in the global scope if they define `probe`. Otherwise the privately
    /// loaded library that does, since its users are bound to our exports all the same; of several,
    /// the one that holds the address `preferred`.
    pub fn find(probe: &str, preferred: usize) -> Option<Self> {
        if Self(None).address(probe) != 0 {
            return Some(Self(None));
        }
        let mut candidates = modules();
        candidates.retain(|module| {
            !module.path.as_os_str().is_empty()
                && !module.contains(own_module as fn() -> _ as usize)
        });
        candidates.sort_by_key(|module| !module.contains(preferred));
        candidates.iter().find_map(|module| {
            Self::of(module).filter(|provider| module.contains(provider.address(probe)))
        })
    }

    pub fn of(module: &Module) -> Option<Self> {
        Some(Self(Some(module.open()?)))
    }

    /// The program, and all libraries in the global scope.
    pub fn global() -> Self {
        Self(Some(Library::this()))
    }

    /// The address of a function, or 0. It is valid while the program keeps the library loaded.
    pub fn address(&self, name: &str) -> usize {
        // SAFETY: the symbol is only looked at as an address, and `RTLD_NEXT` is never closed.
        let lookup = |library: &Library| unsafe { library.get::<*mut c_void>(name.as_bytes()) };
        let symbol = match &self.0 {
            Some(library) => lookup(library),
            // SAFETY: as above.
            None => lookup(&std::mem::ManuallyDrop::new(unsafe {
                Library::from_raw(libc::RTLD_NEXT)
            })),
        };
        symbol.map_or(0, |symbol| symbol.into_raw() as usize)
    }
}

impl Module {
    pub fn contains(&self, address: usize) -> bool {
        self.addresses.contains(&(address as u64))
    }

    /// Whether the name of its file contains any of `parts`.
    pub fn is_named_like(&self, parts: &[&str]) -> bool {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        parts.iter().any(|part| name.contains(part))
    }

    /// A further reference to it, unless it has been unloaded meanwhile.
    fn open(&self) -> Option<Library> {
        // SAFETY: with `RTLD_NOLOAD` nothing is loaded and no constructor runs.
        unsafe { Library::open(Some(&self.path), RTLD_LAZY | libc::RTLD_NOLOAD) }.ok()
    }

    /// # Safety
    /// `info` must describe a module that stays loaded during the call.
    unsafe fn describe(info: &libc::dl_phdr_info) -> Self {
        // SAFETY: the loader's name and program headers are valid, as the caller promises.
        let (name, headers) = unsafe {
            (
                CStr::from_ptr(info.dlpi_name),
                std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            )
        };
        let segments = |kind| {
            let start = |header: &libc::Elf64_Phdr| info.dlpi_addr.wrapping_add(header.p_vaddr);
            let of_kind = headers.iter().filter(move |header| header.p_type == kind);
            of_kind.map(move |header| start(header)..start(header) + header.p_memsz)
        };
        let is_loaded = |notes: &Range<u64>| {
            segments(libc::PT_LOAD)
                .any(|loaded| loaded.start <= notes.start && notes.end <= loaded.end)
        };
        let build_id = segments(libc::PT_NOTE).filter(is_loaded).find_map(|notes| {
            // SAFETY: the notes lie within a loaded segment.
            build_id(unsafe {
                std::slice::from_raw_parts(
                    notes.start as *const u8,
                    (notes.end - notes.start) as usize,
                )
            })
        });
        let all = segments(libc::PT_LOAD)
            .reduce(|all, next| all.start.min(next.start)..all.end.max(next.end));
        Self {
            path: OsStr::from_bytes(name.to_bytes()).into(),
            bias: info.dlpi_addr,
            addresses: all.unwrap_or_default(),
            build_id: build_id.unwrap_or_default().to_vec(),
        }
    }
}

fn build_id(mut notes: &[u8]) -> Option<&[u8]> {
    const GNU_BUILD_ID: usize = 3;
    loop {
        let mut field =
            || Some(u32::from_le_bytes(notes.split_off(..4)?.try_into().ok()?) as usize);
        let (name_bytes, value_bytes, kind) = (field()?, field()?, field()?);
        let name = notes.split_off(..name_bytes.next_multiple_of(4))?;
        let value = notes.split_off(..value_bytes.next_multiple_of(4))?;
        if kind == GNU_BUILD_ID && name == b"GNU\0" {
            return Some(&value[..value_bytes]);
        }
    }
}
