//! The ground-truth log: one JSON object per line, in completion order.
//!
//! A packet's line is written before
//! its signal changes, with a single `write`, so it survives SIGKILL. That system call slows every
//! packet: keep the log off in benchmarks.
//!
//! | `event` | When | Other members |
//! |---|---|---|
//! | `queue` | An AQL queue is made. Ids are never reused. | `gpu` (from 0), `queue`, `size`, `priority` |
//! | `update` | Its priority changes, or the runtime suspends it. | `queue`, `priority` |
//! | `cu_mask` | Its compute-unit mask is set. | `queue`, `mask` (32-bit words) |
//! | `cooperative` | It is given the grid barriers. | `queue` |
//! | `destroy` | It is destroyed. | `queue` |
//! | `kernel` | A dispatch completes. | packet members, `name`, `grid`, `workgroup` |
//! | `hang` | The launch that `SOFTGPU_HANG` names begins. | `gpu`, `queue`, `index`, `name` |
//! | `barrier` | A barrier completes. | packet members, `kind` (`and`, `or`, `value`), `deps` (non-null handles) |
//! | `vendor` | A PM4 or unknown packet completes. | packet members, `format` |
//! | `copy` | An SDMA copy command completes. Large copies take several. | `gpu`, `bytes`, `start_ns`, `end_ns` |
//! | `fault` | A queue touches a bad address. | `gpu`, `queue`, `address`, `name` |
//! | `signal_event` | More signal events are live than ever before. | `live` |
//!
//! The packet members are `gpu`, `queue`, `index` (the packet's index in the hardware queue), `header`,
//! `signal`, `start_tick` and `end_tick` (as stamped into a signal), and `start_ns` and `end_ns` (the
//! `CLOCK_BOOTTIME` of those ticks). `name` is the kernel's symbol without `.kd`; it is null for the
//! runtime's own copy and fill kernels.

use std::fmt;
use std::fs::File;
use std::io::Write;
use std::sync::OnceLock;

use crate::{fatal, os};

/// The file that `SOFTGPU_LOG` names. It is opened at the first line, so that processes which
/// never use the GPU leave none.
pub struct Log {
    path: Option<String>,
    file: OnceLock<File>,
}

impl Log {
    pub fn new(path: Option<String>) -> Self {
        Self {
            path,
            file: OnceLock::new(),
        }
    }

    pub fn enabled(&self) -> bool {
        self.path.is_some()
    }

    /// Appends a line with one `write`, so it survives SIGKILL and never mixes with another.
    /// `fields` holds the object's other members, without braces.
    pub fn line(&self, event: &str, fields: fmt::Arguments) {
        let Some(path) = &self.path else { return };
        let mut file = self.file.get_or_init(|| open(path));
        let line = format!("{{\"event\":\"{event}\",{fields}}}\n");
        if let Err(error) = file.write_all(line.as_bytes()) {
            fatal(format_args!("cannot write the log {path}: {error}"));
        }
    }
}

fn open(path: &str) -> File {
    let opened = File::options().append(true).create(true).open(path);
    opened.unwrap_or_else(|error| {
        os::refuse(&format!(
            "cannot open {path}: {error}; set SOFTGPU_LOG to a file that can be written"
        ))
    })
}

/// A kernel's name as a JSON value.
pub fn quoted(name: Option<&str>) -> serde_json::Value {
    name.into()
}
