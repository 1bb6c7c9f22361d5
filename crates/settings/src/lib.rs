//! hsatap's environment variables, shared by the shim and the tool.
//!
//! [`VARIABLES`] is the one list from which parsing, the flags of `hsatap run` and the manual
//! follow. This crate is linked into traced programs, so it stays small and starts nothing.
#![deny(missing_docs, unsafe_code)]

mod launcher;
pub mod news;
mod output;
mod pattern;
mod problem;
mod selection;
#[allow(unsafe_code)]
mod system;
mod text;
mod values;
mod variables;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

pub use launcher::{Attempt, Launcher, run_id};
pub use output::expand_output;
pub use pattern::Pattern;
pub use problem::{Invalid, Problem};
pub use selection::Selection;
pub use text::{parse_duration, parse_size};
pub use values::{Markers, Mode, Serialize, Sources, Start, Writer};
pub use variables::{RUN_VARIABLE, RUNTIME_VARIABLES, VARIABLES, Variable};

/// What the user asked the shim to do. [`VARIABLES`] describes each field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The trace folder, before [`expand_output`].
    pub output: PathBuf,
    /// How much is timed.
    pub mode: Mode,
    /// Where timestamp markers are injected.
    pub markers: Markers,
    /// Which kernels run alone on their GPU.
    pub serialize: Serialize,
    /// How long serialising may hold a queue back without progress.
    pub serialize_timeout: Duration,
    /// The seed of random delays between queues.
    pub shuffle: Option<u64>,
    /// The GPUs to record.
    pub devices: Selection,
    /// The ranks to record.
    pub ranks: Selection,
    /// Only kernels that match are recorded.
    pub include: Option<Pattern>,
    /// Kernels that match are not recorded.
    pub exclude: Option<Pattern>,
    /// When recording is on.
    pub start: Start,
    /// The size limit of one process's trace, in bytes.
    pub max_size: u64,
    /// How the trace reaches its file.
    pub writer: Writer,
    /// The time without progress after which a hang is explained.
    pub watchdog: Option<Duration>,
    /// Whether launch sites are recorded.
    pub stacks: bool,
    /// Whether kernels' arguments are recorded.
    pub arguments: bool,
    /// What labels the packets.
    pub context: Sources,
    /// An `env_logger` filter.
    pub log: String,
    /// The run's id, if one was given; see [`run_id`].
    pub run: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            output: "hsatap.out".into(),
            mode: Mode::Full,
            markers: Markers::default(),
            serialize: Serialize::None,
            serialize_timeout: Duration::from_secs(2),
            shuffle: None,
            devices: Selection::default(),
            ranks: Selection::default(),
            include: None,
            exclude: None,
            start: Start::On,
            max_size: 1 << 30,
            writer: Writer::Auto,
            watchdog: None,
            stacks: false,
            arguments: false,
            context: Sources::ALL,
            log: "warn".into(),
            run: None,
        }
    }
}

impl Settings {
    /// Reads this process's environment; see [`Settings::from_vars`].
    pub fn from_env() -> (Self, Vec<Problem>) {
        Self::from_vars(std::env::vars_os())
    }

    /// Reads the `HSATAP_` variables among `vars`. An empty value means unset. A bad value or an
    /// unknown name leaves the default in place and is reported.
    pub fn from_vars(vars: impl IntoIterator<Item = (OsString, OsString)>) -> (Self, Vec<Problem>) {
        let mut settings = Self::default();
        let mut problems = Vec::new();
        for (name, value) in vars {
            let name = name.to_string_lossy();
            // A name in the wrong case is reported too, unless it is none of ours in any case.
            let is_ours = name.starts_with(variables::PREFIX)
                || VARIABLES
                    .iter()
                    .any(|known| known.name.eq_ignore_ascii_case(&name));
            if !is_ours || text::unwrapped(&value).is_empty() {
                continue;
            }
            match Variable::named(&name) {
                Some(variable) => problems.extend(variable.apply(&mut settings, &value).err()),
                None => problems.push(Problem::unknown_name(&name, &value)),
            }
        }
        (settings, problems)
    }
}
