//! Launch sites: return addresses, and the modules that the reader needs to name them.

use super::interner::{self, Interner};
use crate::failure::lock;
use crate::sys::{libraries, stack};
use hsatap_trace::format::names::Kind;
use hsatap_trace::write::{Priority, TraceFile};
use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Mutex;

/// Frames kept of a stack, from the innermost.
const DEPTH: usize = 64;

#[derive(Default)]
pub struct Sites {
    stacks: Interner<u64>,
    modules: Mutex<HashSet<(u64, PathBuf)>>,
}

impl Sites {
    /// The id of the calling thread's stack.
    pub fn current(&self, file: &TraceFile) -> u32 {
        let mut buffer = [0; DEPTH];
        let frames = stack::capture(&mut buffer);
        self.stacks.id(interner::hash(frames), || {
            self.define_modules(file, frames);
            file.define(Kind::Site, frames, Priority::Detail)
        })
    }

    fn define_modules(&self, file: &TraceFile, frames: &[u64]) {
        for module in libraries::modules() {
            let is_used = frames.iter().any(|frame| module.addresses.contains(frame));
            if is_used && lock(&self.modules).insert((module.bias, module.path.clone())) {
                let is_program = module.path.as_os_str().is_empty();
                let path = if is_program {
                    std::env::current_exe()
                } else {
                    module.path.canonicalize()
                };
                let text = |bytes: &[u8]| u64::from(file.define_text(bytes, Priority::Normal));
                let path = text(path.unwrap_or(module.path).as_os_str().as_bytes());
                let words = [
                    path,
                    module.bias,
                    module.addresses.start,
                    module.addresses.end,
                    text(&module.build_id),
                ];
                file.define(Kind::Module, &words, Priority::Normal);
            }
        }
    }
}
