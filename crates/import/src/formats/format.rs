//! The formats that are imported.

use super::{csv, kineto, rocpd, rocprof_json, rpd};
use crate::process::Process;
use anyhow::Result;
use std::fmt;
use std::path::Path;

/// Of the formats in one folder, the first is preferred.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    Rocpd,
    RocprofJson,
    Kineto,
    Rpd,
    KernelCsv,
    CounterCsv,
}

impl Format {
    pub fn read(self, path: &Path, warnings: &mut Vec<String>) -> Result<Vec<Process>> {
        match self {
            Self::Rocpd => rocpd::read(path),
            Self::RocprofJson => rocprof_json::read(path),
            Self::Kineto => kineto::read(path),
            Self::Rpd => rpd::read(path),
            Self::KernelCsv | Self::CounterCsv => csv::read(path, warnings),
        }
    }

    pub fn why_no_kernels(self) -> String {
        let fix = match self {
            Self::Rocpd | Self::RocprofJson => "give rocprofv3 the flag `--kernel-trace`",
            Self::Kineto => {
                "profile with `ProfilerActivity.CUDA`, which covers AMD GPUs too; of rocprof v1, \
                 give the CSV file"
            }
            Self::Rpd | Self::KernelCsv | Self::CounterCsv => {
                "see that the program used a GPU and ended normally"
            }
        };
        format!("it is {self} with no kernels; {fix}")
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Rocpd => "rocprofv3's database",
            Self::RocprofJson => "rocprofv3's JSON",
            Self::Kineto => "Chrome JSON",
            Self::Rpd => "an rpd database",
            Self::KernelCsv => "a CSV kernel trace",
            Self::CounterCsv => "a CSV file of counters",
        })
    }
}
