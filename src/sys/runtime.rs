//! The HSA calls that the shim makes for itself. They bypass our own hooks.
//!
//! The runtime follows any handle that it is given, so each is wrapped in a type that only the
//! runtime's own answers, or an `unsafe` function, can make.

use super::process::until_nul;
use super::sanitizers::LEAK_CHECKS;
use super::{clock, code, driver, libraries, memory};
use hsa_abi::table::{ApiTable, SavedFunctions};
use hsa_abi::*;
use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};

/// The runtime's functions, or those of the tools that were loaded before us.
pub static NEXT: SavedFunctions = SavedFunctions::empty();

/// Calls a function of [`NEXT`]. Use it inside an `unsafe` block that justifies the arguments.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::sys::runtime::NEXT.get(hsa_abi::functions::$function)($($argument),*)
    };
}
pub(crate) use call;

/// Proof that [`NEXT`] holds a running runtime's functions.
#[derive(Clone, Copy)]
pub struct Runtime {
    address: usize,
    /// Whether a tool below us has hooked the calls that we would make for a real queue's indices.
    pub(super) are_indices_hooked: bool,
    /// See [`driver::clock_offset_ns`].
    pub clock_offset_ns: i64,
}

/// One of that runtime's GPUs.
#[derive(Clone, Copy)]
pub struct GpuAgent(Agent);

/// A kernel in a loaded executable.
pub struct KernelSymbol {
    symbol: Symbol,
    pub executable: Executable,
    pub object: u64,
    pub descriptor: KernelDescriptor,
    /// A hash of its executable's machine code, or 0.
    pub code: u64,
}

/// A callback for the runtime's iterators.
///
/// # Safety
/// `all` must point to a `Vec<u64>`.
unsafe extern "C" fn collect(handle: u64, all: *mut c_void) -> Status {
    // SAFETY: as the caller promises.
    unsafe { (*all.cast::<Vec<u64>>()).push(handle) };
    SUCCESS
}

impl Runtime {
    /// # Safety
    /// Neither the result nor anything had through it may be used once the runtime has shut down.
    /// That includes the signals, whose `'static` stands for the runtime's life.
    pub unsafe fn attach(table: &ApiTable) -> Self {
        NEXT.save(table);
        let runtime = libraries::module_at(table.address());
        let is_own = |function| runtime.as_ref().is_some_and(|it| it.contains(function));
        Self {
            address: table.address(),
            clock_offset_ns: driver::clock_offset_ns().unwrap_or(0),
            are_indices_hooked: !is_own(NEXT.address(functions::LOAD_READ_INDEX_SCACQUIRE))
                || !is_own(NEXT.address(functions::STORE_WRITE_INDEX_SCRELEASE)),
        }
    }

    /// An address in the runtime's library.
    pub fn address(self) -> usize {
        self.address
    }

    /// The GPUs, in the runtime's order.
    pub fn gpus(self) -> Vec<GpuAgent> {
        let mut agents = Vec::<Agent>::new();
        // SAFETY: `collect` uses `agents` only during this call.
        unsafe { call!(ITERATE_AGENTS(collect, (&raw mut agents).cast())) };
        let is_gpu =
            |agent: &GpuAgent| agent.number(agent_info::DEVICE) == agent_info::DEVICE_GPU.into();
        agents.into_iter().map(GpuAgent).filter(is_gpu).collect()
    }

    /// A new signal that takes no driver event.
    pub fn create_signal(self, value: i64) -> Option<&'static AmdSignal> {
        let mut handle = 0;
        // SAFETY: there are no consumers to read, and a signal's handle is its address.
        unsafe {
            let create = || {
                call!(AMD_SIGNAL_CREATE(
                    value,
                    0,
                    ptr::null(),
                    SIGNAL_GPU_ONLY,
                    &mut handle
                ))
            };
            let status = LEAK_CHECKS.suspended(create);
            (handle as *const AmdSignal)
                .as_ref()
                .filter(|_| status == SUCCESS)
        }
    }

    /// # Safety
    /// The signal must be from [`Self::create_signal`], and nothing may use it afterwards.
    pub unsafe fn destroy_signal(self, signal: &'static AmdSignal) {
        // SAFETY: as the caller promises.
        unsafe { call!(SIGNAL_DESTROY(ptr::from_ref(signal) as SignalHandle)) };
    }

    /// Makes the runtime time asynchronous copies.
    pub fn enable_copy_times(self) {
        // SAFETY: a plain flag is passed.
        unsafe { call!(ASYNC_COPY_ENABLE(true)) };
    }

    /// The start and end, in ns, of the copy that last completed `signal`; zeroes if unknown.
    pub fn copy_times(self, signal: &AmdSignal) -> (u64, u64) {
        let mut times = [0; 2];
        // SAFETY: the runtime checks a word within the signal before it trusts the rest, and
        // `times` has the layout of the result.
        unsafe {
            call!(GET_ASYNC_COPY_TIME(
                ptr::from_ref(signal) as SignalHandle,
                &mut times
            ))
        };
        let now_ns = (self.clock_offset_ns != 0).then(clock::boot_ns);
        let [start, end] = times.map(|ns| ns.wrapping_add_signed(self.clock_offset_ns));
        // A copy by the host is timed on the process's clock already.
        let is_drivers = |now: u64| times[1] != 0 && now.abs_diff(end) < now.abs_diff(times[1]);
        match now_ns.is_some_and(is_drivers) {
            true => (start, end),
            false => times.into(),
        }
    }

    /// One of a GPU's ticks in `CLOCK_BOOTTIME` ns. It takes a lock, and may ask the driver.
    pub fn tick_to_ns(self, gpu: GpuAgent, tick: u64) -> Option<u64> {
        let mut ns = 0u64;
        // SAFETY: the agent is the runtime's, and `ns` is a valid place for the result.
        let status = unsafe { call!(CONVERT_TICK(gpu.0, tick, &mut ns)) };
        (status == SUCCESS).then(|| ns.wrapping_add_signed(self.clock_offset_ns))
    }

    /// The agent whose memory an address lies in, if the runtime knows it.
    pub fn owner_of(self, address: u64) -> Option<Agent> {
        let mut info = PointerInfo {
            size: size_of::<PointerInfo>() as u32,
            ..PointerInfo::default()
        };
        let (address, none) = (address as *mut c_void, ptr::null_mut());
        // SAFETY: the address is only looked up, and no more than `info.size` bytes are written.
        let status = unsafe { call!(POINTER_INFO(address, &mut info, none, none, none)) };
        (status == SUCCESS && info.kind != 0 && info.owner != 0).then_some(info.owner)
    }

    /// The functions of the loader's extension that this runtime has.
    fn loader(self) -> LoaderTable {
        let mut table = LoaderTable::default();
        let (bytes, place) = (size_of::<LoaderTable>(), (&raw mut table).cast());
        // SAFETY: no more than the table's size is written.
        unsafe {
            call!(GET_MAJOR_EXTENSION_TABLE(
                EXTENSION_AMD_LOADER,
                1,
                bytes,
                place
            ))
        };
        table
    }

    /// The kernels of an executable.
    ///
    /// # Safety
    /// It must be frozen, and the results may only be used until it is destroyed.
    pub unsafe fn kernels(self, executable: Executable) -> Vec<KernelSymbol> {
        unsafe extern "C" fn add(_: Executable, symbol: Symbol, all: *mut c_void) -> Status {
            // SAFETY: `all` is the vector passed below.
            unsafe { collect(symbol, all) }
        }
        let mut symbols = Vec::<Symbol>::new();
        // SAFETY: `add` uses `symbols` only during the call; the rest is as the caller promises.
        let (query, code) = unsafe {
            call!(ITERATE_SYMBOLS(executable, add, (&raw mut symbols).cast()));
            let loader = self.loader();
            let images = code::images(&loader, executable);
            (loader.host_address, images.and_then(|it| code::hash(&it)))
        };
        let describe = |symbol| {
            let mut kernel = KernelSymbol {
                symbol,
                executable,
                object: 0,
                descriptor: KernelDescriptor::default(),
                code: code.unwrap_or(0),
            };
            if kernel.number(symbol_info::TYPE) != symbol_info::TYPE_KERNEL.into() {
                return None;
            }
            kernel.object = kernel.number(symbol_info::KERNEL_OBJECT);
            let mut host = ptr::null::<c_void>();
            // SAFETY: on success the loader points to its host copy of the kernel's descriptor.
            let read = |query: unsafe extern "C" fn(_, _) -> Status| unsafe {
                (query(kernel.object, &raw mut host) == SUCCESS && !host.is_null())
                    .then(|| host.cast::<KernelDescriptor>().read_unaligned())
            };
            kernel.descriptor = query.and_then(read).unwrap_or_default();
            Some(kernel)
        };
        symbols.into_iter().filter_map(describe).collect()
    }

    /// The documents that describe the kernels of an executable.
    ///
    /// # Safety
    /// It must be frozen.
    pub unsafe fn metadata(self, executable: Executable) -> Vec<Vec<u8>> {
        // SAFETY: as the caller promises; what is needed of the images is copied here.
        let images = unsafe { code::images(&self.loader(), executable) };
        images
            .into_iter()
            .flatten()
            .flat_map(code::metadata)
            .map(Vec::from)
            .collect()
    }

    /// A copy of memory that a GPU or the host holds, unless it cannot be had.
    pub fn read(self, address: u64, bytes: usize) -> Option<Vec<u8>> {
        let owners = [
            address,
            address.checked_add((bytes as u64).checked_sub(1)?)?,
        ]
        .map(|it| self.owner_of(it));
        let is_on_gpu =
            owners[0] == owners[1] && self.gpus().iter().any(|it| Some(it.0) == owners[0]);
        if !is_on_gpu {
            return memory::read(address, bytes);
        }
        let mut copy = vec![0u8; bytes];
        // SAFETY: the copy has room, and the runtime has just shown that it knows the source.
        let status = unsafe {
            call!(MEMORY_COPY(
                copy.as_mut_ptr().cast(),
                address as *mut c_void,
                bytes
            ))
        };
        (status == SUCCESS).then_some(copy)
    }

    /// The runtime's own words for a status.
    pub fn status_text(self, status: Status) -> String {
        let mut text = ptr::null();
        // SAFETY: on success the runtime points to a constant C string.
        unsafe {
            if call!(STATUS_STRING(status, &mut text)) == SUCCESS && !text.is_null() {
                return CStr::from_ptr(text).to_string_lossy().into_owned();
            }
        }
        format!("status {status:#x}")
    }
}

/// What the runtime says of a GPU. Numbers that it does not know are 0.
pub struct GpuFacts {
    pub architecture: Vec<u8>,
    pub product: Vec<u8>,
    pub pci_domain: u64,
    pub pci_address: u64,
    pub compute_units: u64,
    pub ticks_per_second: u64,
}

impl GpuAgent {
    pub fn handle(self) -> Agent {
        self.0
    }

    pub fn facts(self) -> GpuFacts {
        let text = |attribute| {
            let words = self.info(attribute).map(u64::to_le_bytes);
            until_nul(words.as_flattened()).to_vec()
        };
        GpuFacts {
            architecture: text(agent_info::NAME),
            product: text(agent_info::PRODUCT_NAME),
            pci_domain: self.number(agent_info::PCI_DOMAIN),
            pci_address: self.number(agent_info::PCI_BDF),
            compute_units: self.number(agent_info::COMPUTE_UNITS),
            ticks_per_second: self.number(agent_info::TICKS_PER_SECOND),
        }
    }

    /// Whole pages of the host's memory for kernel arguments, which the runtime maps to all GPUs.
    pub(super) fn allocate_shared(self, bytes: usize) -> Option<NonNull<c_void>> {
        let (mut regions, mut memory) = (Vec::<Region>::new(), ptr::null_mut());
        // SAFETY: the handles are the runtime's, and each call gets a place for its result.
        unsafe {
            call!(ITERATE_REGIONS(self.0, collect, (&raw mut regions).cast()));
            let region = regions.into_iter().find(|&region| {
                let mut flags = 0u32;
                let place = (&raw mut flags).cast();
                call!(REGION_GET_INFO(region, region_info::GLOBAL_FLAGS, place));
                flags & region_info::FLAG_KERNARG != 0
            })?;
            let status = call!(MEMORY_ALLOCATE(region, bytes, &mut memory));
            NonNull::new(memory).filter(|_| status == SUCCESS)
        }
    }

    fn number(self, attribute: u32) -> u64 {
        self.info(attribute)[0]
    }

    fn info(self, attribute: u32) -> [u64; 8] {
        let mut value = [0; 8];
        // SAFETY: the agent is the runtime's, and no attribute that this file asks for takes more
        // than 64 bytes.
        unsafe { call!(AGENT_GET_INFO(self.0, attribute, value.as_mut_ptr().cast())) };
        value
    }
}

impl KernelSymbol {
    /// Its name, without `.kd`.
    pub fn name(&self) -> Vec<u8> {
        let mut name = vec![0u8; self.number(symbol_info::NAME_LENGTH) as usize + 1];
        let place = name.as_mut_ptr().cast();
        // SAFETY: the buffer has the length that the runtime gave, and room for a terminator.
        unsafe { call!(SYMBOL_GET_INFO(self.symbol, symbol_info::NAME, place)) };
        let name = until_nul(&name);
        name.strip_suffix(b".kd").unwrap_or(name).to_vec()
    }

    fn number(&self, attribute: u32) -> u64 {
        let mut value = 0u64;
        let place = (&raw mut value).cast();
        // SAFETY: its executable is loaded, and the attributes that this file asks for fit.
        unsafe { call!(SYMBOL_GET_INFO(self.symbol, attribute, place)) };
        value
    }
}
