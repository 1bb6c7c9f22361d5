//! Loading, starting and calling the runtime.

use std::ffi::{CStr, OsStr, c_void};
use std::mem::zeroed;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use hsa_abi::table::Function;
use hsa_abi::{Agent, SUCCESS, Status, agent_info, functions};
use libloading::Library;
use rustix::time::{ClockId, clock_gettime};

use super::Gpu;

/// The clock of the runtime's timestamps.
pub fn now_ns() -> u64 {
    let now = clock_gettime(ClockId::Boottime);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// A loaded runtime. It is never unloaded, and all that it makes borrows it.
pub struct Runtime(&'static Library);

impl Runtime {
    pub fn load(path: &Path) -> Result<Self> {
        // SAFETY: loading runs the library's constructors, which is why the probe is a process of its own.
        Ok(Self(Box::leak(Box::new(unsafe { Library::new(path) }?))))
    }

    /// # Safety
    /// `F` must be the type of the export `name`.
    pub(super) unsafe fn export<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: the caller vouches for the type, and the library stays loaded.
        Ok(*unsafe { self.0.get(name.as_bytes()) }?)
    }

    /// An export that every release has, with the type of its slot in the API table.
    ///
    /// # Safety
    /// `name` must be the name of that function.
    pub(super) unsafe fn function<F: Copy>(&self, name: &str, _: Function<F>) -> F {
        // SAFETY: exports and slots have the same types.
        unsafe { self.export(name) }.unwrap_or_else(|_| panic!("the runtime lacks {name}"))
    }

    pub(super) fn check(&self, call: &str, status: Status) -> Result<()> {
        if status == SUCCESS {
            return Ok(());
        }
        let mut text = c"no description".as_ptr();
        // SAFETY: the runtime either leaves the pointer alone or sets it to a static string.
        let text = unsafe {
            self.function("hsa_status_string", functions::STATUS_STRING)(status, &mut text);
            CStr::from_ptr(text)
        };
        bail!(
            "{call} failed with {status:#x} ({})",
            text.to_string_lossy()
        )
    }

    /// The file, with links resolved, since its name then holds the version.
    pub fn path(&self) -> Result<PathBuf> {
        // SAFETY: the export is only used as an address, and `dladdr` fills in the name if it succeeds.
        let name = unsafe {
            let mut found: libc::Dl_info = zeroed();
            ensure!(
                libc::dladdr(self.export("hsa_init")?, &mut found) != 0,
                "the runtime has no file"
            );
            CStr::from_ptr(found.dli_fname)
        };
        Ok(Path::new(OsStr::from_bytes(name.to_bytes())).canonicalize()?)
    }

    pub fn start(self) -> Result<Self> {
        // SAFETY: that is the export's type.
        let status = unsafe { self.export::<unsafe extern "C" fn() -> Status>("hsa_init")?() };
        self.check("hsa_init", status).map(|()| self)
    }

    pub fn shut_down(self) -> Result<()> {
        const NAME: &str = "hsa_shut_down";
        // SAFETY: that is the export's type, and nothing borrows the runtime any more.
        let status = unsafe { self.export::<unsafe extern "C" fn() -> Status>(NAME)?() };
        self.check(NAME, status)
    }

    pub fn gpus(&self) -> Result<Vec<Gpu<'_>>> {
        unsafe extern "C" fn collect(agent: Agent, all: *mut c_void) -> Status {
            // SAFETY: `all` is the vector below.
            unsafe { (*all.cast::<Vec<Agent>>()).push(agent) };
            SUCCESS
        }
        const NAME: &str = "hsa_iterate_agents";
        let mut agents: Vec<Agent> = Vec::new();
        // SAFETY: the vector outlives the call.
        let status = unsafe {
            self.function(NAME, functions::ITERATE_AGENTS)(collect, (&raw mut agents).cast())
        };
        self.check(NAME, status)?;
        // SAFETY: the agents are the runtime's, and a device type takes four bytes.
        let device = |&agent: &Agent| unsafe { self.attribute(agent, agent_info::DEVICE) };
        let is_gpu = |agent: &_| device(agent).starts_with(&agent_info::DEVICE_GPU.to_ne_bytes());
        // The runtime lists the CPUs first.
        let gpus = agents.iter().copied().filter(is_gpu).enumerate();
        // SAFETY: both agents are the runtime's.
        let describe = |(number, agent)| unsafe { Gpu::new(self, agent, agents[0], number) };
        Ok(gpus.map(describe).collect())
    }

    /// The attribute's bytes, with zeroes after them; only zeroes if the runtime does not know it.
    ///
    /// # Safety
    /// The agent must be the runtime's, and the attribute at most 64 bytes long.
    pub(super) unsafe fn attribute(&self, agent: Agent, attribute: u32) -> Vec<u8> {
        let mut value = [0u64; 9];
        // SAFETY: as the caller promises; the buffer is aligned for any attribute.
        unsafe {
            let get = self.function("hsa_agent_get_info", functions::AGENT_GET_INFO);
            get(agent, attribute, value.as_mut_ptr().cast())
        };
        value.iter().flat_map(|word| word.to_ne_bytes()).collect()
    }
}
