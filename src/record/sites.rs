//! Launch sites: return addresses, and the modules that the reader needs to name them.

use super::interner::Interner;
use crate::sys::libraries;
use hsatap_trace::format::names::{Module, Site};
use hsatap_trace::write::Naming;
use std::os::unix::ffi::OsStringExt;

/// Frames kept of a stack, from the innermost.
pub const DEPTH: usize = 64;

#[derive(Default)]
pub struct Sites {
    stacks: Interner,
    modules: Interner,
}

impl Sites {
    /// The id of a stack of the calling thread's.
    pub fn id(&self, naming: &Naming, frames: &[u64]) -> u32 {
        // A library that was loaded since may lie where another did.
        let key = (frames, libraries::load_count());
        let define = || {
            let is_used =
                |it: &libraries::Module| frames.iter().any(|at| it.addresses.contains(at));
            let used = libraries::modules().into_iter().filter(is_used);
            let site = Site {
                modules: used.map(|module| self.module(naming, module)).collect(),
                return_addresses: frames.into(),
            };
            naming.define(&site).weak
        };
        self.stacks.name(naming, &key, define).id()
    }

    fn module(&self, naming: &Naming, module: libraries::Module) -> u32 {
        let define = || {
            let path = match module.path.as_os_str().is_empty() {
                true => std::env::current_exe(),
                false => module.path.canonicalize(),
            };
            let path = path.unwrap_or_else(|_| module.path.clone());
            let entry = Module {
                load_bias: module.bias,
                addresses: [module.addresses.start, module.addresses.end],
                build_id: module.build_id.clone(),
                path: path.into_os_string().into_vec(),
            };
            naming.define(&entry).weak
        };
        let key = (module.bias, &module.path, &module.build_id);
        self.modules.name(naming, &key, define).id()
    }
}
