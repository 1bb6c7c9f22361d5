//! The ground-truth log: one JSON object per line, in completion order.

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
