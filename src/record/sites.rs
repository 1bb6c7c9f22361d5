//! Stacks: Python's lines, and return addresses with the modules that the reader needs to name them.

use super::interner::Interner;
use crate::sys::libraries;
use crate::sys::python::Python;
use hsatap_trace::format::entry::Weak;
use hsatap_trace::format::names::{Frame, Module, Site};
use hsatap_trace::write::Naming;
use std::os::unix::ffi::OsStringExt;

/// Frames kept of a stack, from the innermost.
pub const DEPTH: usize = 64;
const MOST_PYTHON_NAMES: usize = 50_000;

#[derive(Default)]
pub struct Sites {
    stacks: Interner,
    modules: Interner,
    python_stacks: Interner<MOST_PYTHON_NAMES>,
    frames: Interner<MOST_PYTHON_NAMES>,
    texts: Interner,
}

impl Sites {
    /// The id of the innermost frame of this thread's Python stack, which has this fingerprint.
    pub fn python_id(&self, naming: &Naming, fingerprint: u64) -> u32 {
        let Some(python) = Python::current().filter(|_| fingerprint != 0) else {
            return 0;
        };
        let text = |text: &str| {
            self.texts
                .name(naming, text, || naming.text(text.as_bytes()))
                .id()
        };
        let define = || {
            python
                .stack()
                .iter()
                .rfold(Weak::default(), |caller, frame| {
                    let entry = Frame {
                        caller: caller.id(),
                        function: text(&frame.function),
                        file: text(&frame.file),
                        line: frame.line,
                    };
                    let key = [entry.caller, entry.function, entry.file, entry.line];
                    self.frames
                        .name(naming, &key, || naming.define(&entry).weak)
                })
        };
        self.python_stacks.name(naming, &fingerprint, define).id()
    }

    /// The id of a native stack of the calling thread's, which `key` stands for.
    pub fn id(&self, naming: &Naming, key: u64, frames: &[u64]) -> u32 {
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
