//! The `hsatap` tool and the documented fields of its JSON.

use std::process::Command;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::built::{give_tool_the_shim, tool_path};

/// The tool, with no arguments yet. [`crate::Process::output`] runs it.
pub fn command() -> Command {
    let mut command = Command::new(tool_path());
    give_tool_the_shim(&mut command);
    command
}

/// Parses one JSON value, into a `serde_json::Value` if no type here fits.
pub fn parse<T: DeserializeOwned>(text: &str) -> T {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error} in: {text}"))
}

/// A line of `hsatap order --json`.
#[derive(Clone, Debug, Deserialize)]
pub struct OrderRow {
    pub name: String,
    pub pid: u32,
    pub gpu: u32,
    pub queue: u64,
    pub dispatch: u64,
    pub submit_ns: u64,
    pub start_ns: u64,
    pub end_ns: u64,
    pub range: Option<String>,
}

impl OrderRow {
    /// The name without its parameter list.
    pub fn bare_name(&self) -> &str {
        self.name
            .split_once('(')
            .map_or(&self.name, |(bare, _)| bare)
    }

    /// Whether it is one of HIP's or OpenCL's own fills and copies.
    pub fn is_internal(&self) -> bool {
        self.name.starts_with("__amd_rocclr_")
    }

    pub fn duration_ns(&self) -> u64 {
        self.end_ns - self.start_ns
    }
}

/// `hsatap report --json`.
#[derive(Debug, Deserialize)]
pub struct Report {
    pub kernels: Accounting,
    pub injected: Injected,
    pub busy_ns: u64,
    pub top: Vec<TopKernel>,
    pub processes: Vec<ProcessRow>,
}

impl Report {
    /// The calls of the kernel with this bare name.
    pub fn calls(&self, bare_name: &str) -> u64 {
        let rows = self
            .top
            .iter()
            .filter(|row| row.name.split('(').next() == Some(bare_name));
        rows.map(|row| row.calls).sum()
    }
}

/// What became of the submitted kernels.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
pub struct Accounting {
    pub submitted: u64,
    pub timed: u64,
    pub untimed: u64,
    pub filtered: u64,
    pub unfinished: u64,
    pub overwritten: u64,
}

impl Accounting {
    /// This many kernels, all of them timed.
    pub fn all_timed(count: u64) -> Self {
        Accounting {
            submitted: count,
            timed: count,
            ..Self::default()
        }
    }
}

/// The packets that the shim added.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
pub struct Injected {
    pub markers: u64,
    pub barriers: u64,
}

/// A kernel's totals.
#[derive(Debug, Deserialize)]
pub struct TopKernel {
    pub name: String,
    pub calls: u64,
    pub total_ns: u64,
}

/// A traced process.
#[derive(Debug, Deserialize)]
pub struct ProcessRow {
    pub pid: u32,
    pub rank: Option<u32>,
    pub state: String,
}
