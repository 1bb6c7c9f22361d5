//! The HSA calls that the shim makes for itself. They bypass our own hooks.

use hsa_abi::table::{ApiTable, SavedFunctions};
use hsa_abi::*;
use std::ffi::{CStr, c_void};
use std::ptr;

/// The runtime's functions, or those of the tools that were loaded before us.
pub static NEXT: SavedFunctions = SavedFunctions::empty();

/// Calls a function of [`NEXT`]. Use it inside an `unsafe` block that justifies the arguments.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::sys::runtime::NEXT.get(hsa_abi::functions::$function)($($argument),*)
    };
}
pub(crate) use call;

/// Proof that [`NEXT`] holds a runtime's functions. The runtime checks handles itself, and
/// answers with an error once it has shut down.
#[derive(Clone, Copy)]
pub struct Runtime {
    address: usize,
}

/// A kernel in a loaded executable.
#[derive(Clone, Copy, Default)]
pub struct KernelSymbol {
    pub symbol: Symbol,
    pub object: u64,
    pub descriptor: KernelDescriptor,
}

pub fn until_nul(bytes: &[u8]) -> &[u8] {
    CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes)
}

impl Runtime {
    pub fn attach(table: &ApiTable) -> Self {
        NEXT.save(table);
        Self {
            address: table.address(),
        }
    }

    /// An address in the runtime's library.
    pub fn address(self) -> usize {
        self.address
    }

    /// The GPUs, in the runtime's order.
    pub fn gpus(self) -> Vec<Agent> {
        unsafe extern "C" fn add(agent: Agent, agents: *mut c_void) -> Status {
            // SAFETY: `agents` is the vector passed below.
            unsafe { (*agents.cast::<Vec<Agent>>()).push(agent) };
            SUCCESS
        }
        let mut agents = Vec::new();
        // SAFETY: `add` uses `agents` only during this call.
        unsafe { call!(ITERATE_AGENTS(add, (&raw mut agents).cast())) };
        agents.retain(|&agent| {
            self.agent_number(agent, agent_info::DEVICE) == agent_info::DEVICE_GPU.into()
        });
        agents
    }

    /// An integer attribute of [`agent_info`], or 0 if the runtime lacks it.
    pub fn agent_number(self, agent: Agent, attribute: u32) -> u64 {
        self.agent_info(agent, attribute)[0]
    }

    /// A text attribute of [`agent_info`].
    pub fn agent_text(self, agent: Agent, attribute: u32) -> Vec<u8> {
        until_nul(
            self.agent_info(agent, attribute)
                .map(u64::to_le_bytes)
                .as_flattened(),
        )
        .to_vec()
    }

    fn agent_info(self, agent: Agent, attribute: u32) -> [u64; 8] {
        let mut value = [0; 8];
        // SAFETY: no attribute that we ask for takes more than 64 bytes.
        unsafe { call!(AGENT_GET_INFO(agent, attribute, value.as_mut_ptr().cast())) };
        value
    }

    /// A new signal of value 1 that takes no driver event. It lives until [`Self::destroy_signal`].
    pub fn create_signal(self) -> Option<&'static AmdSignal> {
        let mut handle = 0;
        // SAFETY: there are no consumers to read, and a signal's handle is its address.
        unsafe {
            let status = call!(AMD_SIGNAL_CREATE(
                1,
                0,
                ptr::null(),
                SIGNAL_GPU_ONLY,
                &mut handle
            ));
            (handle as *const AmdSignal)
                .as_ref()
                .filter(|_| status == SUCCESS)
        }
    }

    /// Only for the end of a session, after which nothing looks at its signals.
    pub fn destroy_signal(self, signal: &'static AmdSignal) {
        // SAFETY: the handle is that of a signal from `create_signal`.
        unsafe { call!(SIGNAL_DESTROY(ptr::from_ref(signal) as SignalHandle)) };
    }

    /// A GPU tick in `CLOCK_BOOTTIME` ns. It takes a lock, and may ask the driver.
    pub fn tick_to_ns(self, agent: Agent, tick: u64) -> Option<u64> {
        let mut ns = 0;
        // SAFETY: `ns` is a valid place for the result.
        (unsafe { call!(CONVERT_TICK(agent, tick, &mut ns)) } == SUCCESS).then_some(ns)
    }

    /// Makes the runtime time asynchronous copies.
    pub fn enable_copy_times(self) {
        // SAFETY: a plain flag is passed.
        unsafe { call!(ASYNC_COPY_ENABLE(true)) };
    }

    /// The start and end, in ns, of the copy that last completed `signal`; zeroes if unknown.
    pub fn copy_times(self, signal: &AmdSignal) -> (u64, u64) {
        let mut times = [0; 2];
        // SAFETY: the signal exists, and `times` has the layout of the result.
        unsafe {
            call!(GET_ASYNC_COPY_TIME(
                ptr::from_ref(signal) as SignalHandle,
                &mut times
            ))
        };
        times.into()
    }

    /// The kernels of a frozen executable.
    pub fn kernels(self, executable: Executable) -> Vec<KernelSymbol> {
        unsafe extern "C" fn add(_: Executable, symbol: Symbol, symbols: *mut c_void) -> Status {
            // SAFETY: `symbols` is the vector passed below.
            unsafe { (*symbols.cast::<Vec<Symbol>>()).push(symbol) };
            SUCCESS
        }
        let mut symbols = Vec::new();
        let mut query = None::<QueryHostAddress>;
        // SAFETY: `add` uses `symbols` only during the call, and we ask for one function's room.
        unsafe {
            call!(ITERATE_SYMBOLS(executable, add, (&raw mut symbols).cast()));
            call!(GET_MAJOR_EXTENSION_TABLE(
                EXTENSION_AMD_LOADER,
                1,
                size_of_val(&query),
                (&raw mut query).cast()
            ));
        }
        symbols.retain(|&symbol| {
            self.symbol_number(symbol, symbol_info::TYPE) == symbol_info::TYPE_KERNEL.into()
        });
        let describe = |symbol| {
            let object = self.symbol_number(symbol, symbol_info::KERNEL_OBJECT);
            let mut host = ptr::null();
            // SAFETY: on success the loader points to its host copy of the kernel's descriptor.
            let read = |query: QueryHostAddress| unsafe {
                (query(object, &mut host) == SUCCESS && !host.is_null())
                    .then(|| host.read_unaligned())
            };
            KernelSymbol {
                symbol,
                object,
                descriptor: query.and_then(read).unwrap_or_default(),
            }
        };
        symbols.into_iter().map(describe).collect()
    }

    /// The name of a symbol whose executable is still loaded, without `.kd`.
    pub fn kernel_name(self, symbol: Symbol) -> Vec<u8> {
        let length = self.symbol_number(symbol, symbol_info::NAME_LENGTH) as usize;
        let mut name = vec![0u8; length + 1];
        // SAFETY: the buffer has the length that the runtime gave, and room for a terminator.
        unsafe {
            call!(SYMBOL_GET_INFO(
                symbol,
                symbol_info::NAME,
                name.as_mut_ptr().cast()
            ))
        };
        let name = until_nul(&name);
        name.strip_suffix(b".kd").unwrap_or(name).to_vec()
    }

    fn symbol_number(self, symbol: Symbol, attribute: u32) -> u64 {
        let mut value = 0u64;
        // SAFETY: the integer attributes take at most 8 bytes.
        unsafe { call!(SYMBOL_GET_INFO(symbol, attribute, (&raw mut value).cast())) };
        value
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

/// The memory of a signal that the program has named. A handle is its address.
///
/// The result is only for a `Watch`, which stops reading when the program destroys the signal.
pub fn signal_at(handle: SignalHandle) -> &'static AmdSignal {
    // SAFETY: the program has given this handle to the runtime or the GPU as a signal, and they
    // read it just as we do. All fields that we read are atomic.
    unsafe { &*(handle as *const AmdSignal) }
}
