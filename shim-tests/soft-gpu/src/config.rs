//! The `SOFTGPU_*` environment variables.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `SOFTGPU_GPUS` | The number of GPUs, 1 (default) to 8. |
//! | `SOFTGPU_LOG` | The file to append the log to. `%p` becomes the process id. |
//! | `SOFTGPU_PROCESSOR` | The command processor: `sampling` (default), `bounded`, `polling`, `eager` or `lagging`. |
//! | `SOFTGPU_MODEL` | `1` models every kernel, as `--model` does. |
//! | `SOFTGPU_KERNEL_TIMES` | The values of `--time`, joined by commas: `scan=20ms,*gemm*=50us`. |
//! | `SOFTGPU_HANG` | The value of `--hang`: `scan` or `scan:3`. |
//! | `SOFTGPU_DRIFT_PPM` | How much faster the GPU clocks run than the host's, in parts per million: -100000 to 100000. |
//! | `SOFTGPU_CLOCK_OFFSET_S` | How many seconds the process's clock is ahead of the driver's, as in a time namespace. |
//! | `SOFTGPU_ACCEPT_UNKNOWN` | `1` logs and completes vendor packets of unknown format instead of reporting an error. |
//!
//! A wrong value ends the program with status 2.
//!
//! # Command processors
//!
//! All five stop at an invalid header, and invalidate a slot before the read index passes it.
//!
//! | Value | Fetches | Exposes a producer that |
//! |---|---|---|
//! | `sampling` (default) | up to the write index as it was at a doorbell | does not ring |
//! | `bounded` | up to the highest value rung, even beyond the write index | rings too low, which hangs, or too high |
//! | `polling` | up to the write index, without a doorbell | edits a packet before ringing |
//! | `eager` | every valid header | writes a header before its body, or edits before moving the write index |
//! | `lagging` | like `sampling`, but publishes the read index 128 visits late, or once the queue stops | takes the read index for progress |
//!
//! A doorbell is polled, so one thread's low value can hide another's high one. Once the program has
//! started a thread, `bounded` therefore also fetches up to the write index at each ring: **a low value
//! hangs only a program with one thread.** The threads of ROCr and of the tracer do not count.

use std::ops::RangeInclusive;

use crate::plan::{ChosenTime, Hang, KernelPlan};

/// The most GPUs that can be offered.
pub const MAX_GPUS: usize = 8;

/// How the packet processors find packets and report their progress. Accounts of the hardware
/// differ, so a producer has to work with all of these.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ProcessorModel {
    /// Fetches up to the write index as it was when the doorbell rang.
    #[default]
    Sampling,
    /// Fetches up to the doorbell's value.
    Bounded,
    /// Fetches up to the write index, and needs no doorbell.
    Polling,
    /// Fetches every valid packet, whatever the write index and the doorbell say.
    Eager,
    /// Fetches like `Sampling`, and publishes the read index late.
    Lagging,
}

impl ProcessorModel {
    pub fn parse(value: &str) -> Result<Self, String> {
        Ok(match value.trim() {
            "sampling" => Self::Sampling,
            "bounded" => Self::Bounded,
            "polling" => Self::Polling,
            "eager" => Self::Eager,
            "lagging" => Self::Lagging,
            _ => {
                return Err(format!(
                    "SOFTGPU_PROCESSOR is {value:?}; set it to sampling, bounded, polling, eager or lagging"
                ));
            }
        })
    }
}

/// Every setting, read once when the runtime first looks for a device.
#[derive(Debug, PartialEq)]
pub struct Config {
    pub gpus: usize,
    /// How much faster than the host's clock the GPU clocks run, in parts per million.
    pub drift_ppm: i64,
    /// How far the process's clock is ahead of the driver's, as in a time namespace.
    pub clock_offset_s: i64,
    /// Complete vendor packets of unknown format instead of reporting a queue error.
    pub accept_unknown: bool,
    pub processor: ProcessorModel,
    pub kernels: KernelPlan,
    pub log_path: Option<String>,
}

impl Config {
    /// Reads the settings through `variable`. An empty value counts as unset.
    pub fn parse(variable: impl Fn(&str) -> Option<String>, pid: u32) -> Result<Self, String> {
        let text = |name: &str| variable(name).filter(|value| !value.trim().is_empty());
        let number = |name: &str, range: RangeInclusive<i64>, default| {
            let Some(value) = text(name) else {
                return Ok(default);
            };
            let parsed = value.trim().parse().ok().filter(|n| range.contains(n));
            let (low, high) = range.into_inner();
            parsed.ok_or_else(|| {
                format!("{name} is {value:?}; set it to a whole number from {low} to {high}")
            })
        };
        Ok(Self {
            gpus: number("SOFTGPU_GPUS", 1..=MAX_GPUS as i64, 1)? as usize,
            drift_ppm: number("SOFTGPU_DRIFT_PPM", -100_000..=100_000, 0)?,
            clock_offset_s: number("SOFTGPU_CLOCK_OFFSET_S", -1_000_000..=1_000_000, 0)?,
            accept_unknown: number("SOFTGPU_ACCEPT_UNKNOWN", 0..=1, 0)? == 1,
            processor: match text("SOFTGPU_PROCESSOR") {
                Some(value) => ProcessorModel::parse(&value)?,
                None => ProcessorModel::default(),
            },
            kernels: KernelPlan {
                models_all: number("SOFTGPU_MODEL", 0..=1, 0)? == 1,
                times: match text("SOFTGPU_KERNEL_TIMES") {
                    Some(value) => ChosenTime::parse_list(&value)?,
                    None => Vec::new(),
                },
                hang: text("SOFTGPU_HANG")
                    .as_deref()
                    .map(Hang::parse)
                    .transpose()?,
            },
            log_path: text("SOFTGPU_LOG").map(|path| path.replace("%p", &pid.to_string())),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> Result<Config, String> {
        Config::parse(|asked| (asked == name).then(|| value.to_owned()), 42)
    }

    #[test]
    fn values_are_trimmed_and_empty_means_default() {
        assert_eq!(with("SOFTGPU_GPUS", " 8 ").unwrap().gpus, 8);
        assert_eq!(with("SOFTGPU_GPUS", "").unwrap().gpus, 1);
        assert_eq!(with("SOFTGPU_DRIFT_PPM", "-50").unwrap().drift_ppm, -50);
    }

    #[test]
    fn the_processor_samples_unless_another_is_named() {
        let processor = |value| with("SOFTGPU_PROCESSOR", value).map(|config| config.processor);
        assert_eq!(processor(""), Ok(ProcessorModel::Sampling));
        assert_eq!(processor(" eager "), Ok(ProcessorModel::Eager));
        assert!(processor("strict").unwrap_err().contains("bounded"));
    }

    #[test]
    fn the_log_path_takes_the_pid() {
        let config = with("SOFTGPU_LOG", "gpu-%p.jsonl").unwrap();
        assert_eq!(config.log_path.as_deref(), Some("gpu-42.jsonl"));
    }

    #[test]
    fn a_bad_value_names_the_variable_and_the_range() {
        for value in ["0", "9", "two"] {
            let message = with("SOFTGPU_GPUS", value).unwrap_err();
            assert!(message.contains("SOFTGPU_GPUS") && message.contains("1 to 8"));
        }
    }
}
