//! The table of variables.

use std::ffi::OsStr;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::problem::{Invalid, Problem};
use crate::text::{
    is_bare_number, normalized, parse_duration, parse_number, parse_positive_duration, parse_size,
    switch, unwrapped,
};
use crate::{Selection, Settings};

pub(crate) const PREFIX: &str = "HSATAP_";

/// The variable that holds the run's id.
pub const RUN_VARIABLE: &str = "HSATAP_RUN";

const MAX_SIZES: RangeInclusive<u64> = 4 << 20..=1 << 40;
const LONGEST_RUN_ID: usize = 200;
const PATTERNS: &str = "a regular expression, or a glob that starts with *";
const LISTS: &str = "all, or a list such as 0,2-3";

/// One environment variable and its `hsatap run` flag.
#[derive(Debug)]
pub struct Variable {
    /// The name in the environment.
    pub name: &'static str,
    /// The flag's name, without dashes in front.
    pub flag: &'static str,
    /// What stands for the value in a usage line.
    pub placeholder: &'static str,
    /// The default; empty if the variable is unset by default.
    pub default: &'static str,
    /// The values that it takes, in words.
    pub accepted: &'static str,
    /// What it does, in one line.
    pub help: &'static str,
    set: fn(&mut Settings, &OsStr) -> Result<(), Invalid>,
}

impl Variable {
    /// The variable called `name`.
    pub fn named(name: &str) -> Option<&'static Self> {
        VARIABLES.iter().find(|variable| variable.name == name)
    }

    /// Stores `value` in its field of `settings`, which an empty or bad value leaves as it was.
    pub fn apply(&self, settings: &mut Settings, value: &OsStr) -> Result<(), Problem> {
        match unwrapped(value) {
            bare if bare.is_empty() => Ok(()),
            bare => (self.set)(settings, bare).map_err(|why| Problem::bad_value(self, value, &why)),
        }
    }
}

/// A setter for `field` that hands the value, as text, to `parse`.
macro_rules! set {
    ($field:ident, $parse:expr) => {
        |settings, value| {
            let text = value
                .to_str()
                .ok_or_else(|| Invalid::new("it is not UTF-8"))?;
            settings.$field = $parse(text)?.into();
            Ok(())
        }
    };
}

/// Every variable that hsatap reads.
pub static VARIABLES: &[Variable] = &[
    Variable {
        name: "HSATAP_OUTPUT",
        flag: "output",
        placeholder: "FOLDER",
        default: "hsatap.out",
        accepted: "a folder; %h, %p, %r and %j stand for host, pid, rank and job, %% for %",
        help: "Where the trace is written, one file per process",
        set: |settings, value| {
            settings.output = in_home(value.as_ref());
            Ok(())
        },
    },
    Variable {
        name: "HSATAP_MODE",
        flag: "mode",
        placeholder: "MODE",
        default: "full",
        accepted: "full, light or off",
        help: "Time every kernel, record all and time a sample, or do nothing",
        set: set!(mode, str::parse::<crate::Mode>),
    },
    Variable {
        name: "HSATAP_MARKERS",
        flag: "markers",
        placeholder: "LIST",
        default: "none",
        accepted: "none, or a list of kernel, ranges, a count of kernels and a duration",
        help: "Where timestamp markers are injected into the queues",
        set: set!(markers, str::parse::<crate::Markers>),
    },
    Variable {
        name: "HSATAP_SERIALIZE",
        flag: "serialize",
        placeholder: "KERNELS",
        default: "none",
        accepted: "none, all, a regular expression, or a glob that starts with *",
        help: "Which kernels run alone on their GPU",
        set: set!(serialize, str::parse::<crate::Serialize>),
    },
    Variable {
        name: "HSATAP_SERIALIZE_TIMEOUT",
        flag: "serialize-timeout",
        placeholder: "DURATION",
        default: "2s",
        accepted: "a duration such as 500ms",
        help: "How long serialising holds other kernels back before it lets them run",
        set: set!(serialize_timeout, parse_positive_duration),
    },
    Variable {
        name: "HSATAP_SHUFFLE",
        flag: "shuffle",
        placeholder: "SEED",
        default: "",
        accepted: "a whole number, or off",
        help: "Delay queues at random, to expose missing waits between streams",
        set: set!(shuffle, parse_seed),
    },
    Variable {
        name: "HSATAP_DEVICES",
        flag: "devices",
        placeholder: "LIST",
        default: "all",
        accepted: LISTS,
        help: "Which GPUs are recorded, numbered as the runtime lists them",
        set: set!(devices, Selection::of_devices),
    },
    Variable {
        name: "HSATAP_RANKS",
        flag: "ranks",
        placeholder: "LIST",
        default: "all",
        accepted: LISTS,
        help: "Which ranks of a parallel job are recorded",
        set: set!(ranks, str::parse::<Selection>),
    },
    Variable {
        name: "HSATAP_INCLUDE",
        flag: "include",
        placeholder: "PATTERN",
        default: "",
        accepted: PATTERNS,
        help: "Record only the kernels whose names match",
        set: set!(include, str::parse::<crate::Pattern>),
    },
    Variable {
        name: "HSATAP_EXCLUDE",
        flag: "exclude",
        placeholder: "PATTERN",
        default: "",
        accepted: PATTERNS,
        help: "Leave out the kernels whose names match",
        set: set!(exclude, str::parse::<crate::Pattern>),
    },
    Variable {
        name: "HSATAP_START",
        flag: "start",
        placeholder: "WHEN",
        default: "on",
        accepted: "on, paused, or DELAY:DURATION[:REPEAT] such as 30s:5s:3, where a REPEAT of 0 never ends",
        help: "When recording is on",
        set: set!(start, str::parse::<crate::Start>),
    },
    Variable {
        name: "HSATAP_MAX_SIZE",
        flag: "max-size",
        placeholder: "SIZE",
        default: "1GiB",
        accepted: "a size from 4MiB to 1TiB",
        help: "The size of a process's trace past which its oldest finished work is overwritten",
        set: set!(max_size, parse_max_size),
    },
    Variable {
        name: "HSATAP_WRITER",
        flag: "writer",
        placeholder: "WRITER",
        default: "auto",
        accepted: "auto, mapped or buffered",
        help: "Whether the trace is mapped or copied by a thread; auto maps it on ext4, XFS and tmpfs",
        set: set!(writer, str::parse::<crate::Writer>),
    },
    Variable {
        name: "HSATAP_WATCHDOG",
        flag: "watchdog",
        placeholder: "DURATION",
        default: "",
        accepted: "a duration such as 60s, or off",
        help: "Explain the hang on stderr after this long without progress",
        set: set!(watchdog, parse_watchdog),
    },
    Variable {
        name: "HSATAP_STACKS",
        flag: "stacks",
        placeholder: "0|1",
        default: "0",
        accepted: "0 or 1",
        help: "Record the native stack of each launch and blocking call",
        set: set!(stacks, parse_switch),
    },
    Variable {
        name: "HSATAP_ARGUMENTS",
        flag: "arguments",
        placeholder: "0|1",
        default: "0",
        accepted: "0 or 1",
        help: "Record each kernel's arguments, and the buffers that they point at",
        set: set!(arguments, parse_switch),
    },
    Variable {
        name: "HSATAP_CONTEXT",
        flag: "context",
        placeholder: "SOURCES",
        default: "all",
        accepted: "all, none, or a list of hip, rccl and python",
        help: "Which sources label the work with streams, calls, lines and PyTorch's ranges",
        set: set!(context, str::parse::<crate::Sources>),
    },
    Variable {
        name: "HSATAP_LOG",
        flag: "log",
        placeholder: "FILTER",
        default: "warn",
        accepted: "off, error, warn, info, debug, trace, or a list of MODULE=LEVEL",
        help: "What the library prints on stderr",
        set: set!(log, parse_log_filter),
    },
    Variable {
        name: RUN_VARIABLE,
        flag: "run",
        placeholder: "ID",
        default: "",
        accepted: "any text of up to 200 bytes",
        help: "The id that makes processes one run, instead of the launcher's job or a fresh one",
        set: set!(run, parse_run_id),
    },
];

/// ROCm's own settings that change what a trace shows. The trace records those that are set.
pub const RUNTIME_VARIABLES: &[&str] = &[
    "AMD_DIRECT_DISPATCH",
    "AMD_OPT_FLUSH",
    "AMD_SERIALIZE_COPY",
    "AMD_SERIALIZE_KERNEL",
    "CUDA_VISIBLE_DEVICES",
    "DEBUG_CLR_LIMIT_BLIT_WG",
    "DEBUG_HIP_DYNAMIC_QUEUES",
    "GPU_DEVICE_ORDINAL",
    "GPU_FORCE_BLIT_COPY_SIZE",
    "GPU_IMAGE_BUFFER_WAR",
    "GPU_MAX_HW_QUEUES",
    "GPU_PINNED_MIN_XFER_SIZE",
    "GPU_PINNED_XFER_SIZE",
    "GPU_STAGING_BUFFER_SIZE",
    "GPU_STREAMOPS_CP_WAIT",
    "HIP_FORCE_DEV_KERNARG",
    "HIP_LAUNCH_BLOCKING",
    "HIP_VISIBLE_DEVICES",
    "HSA_ENABLE_INTERRUPT",
    "HSA_ENABLE_SDMA",
    "HSA_KERNARG_POOL_SIZE",
    "HSA_TOOLS_LIB",
    "HSA_TOOLS_ROCPROFILER_V1_TOOLS",
    "NCCL_PROFILER_PLUGIN",
    "ROCPROFILER_QUEUE_INTERPOSITION",
    "ROCP_TOOL_LIBRARIES",
    "ROCR_VISIBLE_DEVICES",
    "ROC_AQL_QUEUE_SIZE",
    "ROC_CPU_WAIT_FOR_SIGNAL",
    "ROC_P2P_SDMA_SIZE",
    "ROC_SYSTEM_SCOPE_SIGNAL",
    "ROC_USE_FGS_KERNARG",
];

/// Shells leave the tilde of `--output=~/traces` alone.
fn in_home(path: &Path) -> PathBuf {
    match path.strip_prefix("~") {
        Ok(rest) => std::env::home_dir().map_or_else(|| path.into(), |home| home.join(rest)),
        Err(_) => path.into(),
    }
}

fn parse_switch(text: &str) -> Result<bool, Invalid> {
    let word = normalized(text);
    switch(&word).ok_or_else(|| Invalid::unknown_word(&word, &["true", "false"]))
}

fn parse_seed(text: &str) -> Result<Option<u64>, Invalid> {
    let word = normalized(text);
    if !is_bare_number(&word) && switch(&word) == Some(false) {
        return Ok(None);
    }
    parse_number(&word).map(Some)
}

fn parse_watchdog(text: &str) -> Result<Option<Duration>, Invalid> {
    if switch(&normalized(text)) == Some(false) {
        return Ok(None);
    }
    Ok(Some(parse_duration(text)?).filter(|duration| !duration.is_zero()))
}

fn parse_max_size(text: &str) -> Result<u64, Invalid> {
    match parse_size(text)? {
        size if MAX_SIZES.contains(&size) => Ok(size),
        size if size > *MAX_SIZES.end() => Err(Invalid::new("it is too large")),
        _ if is_bare_number(text) => Err(Invalid::new("it needs a unit, such as MiB or GiB")),
        _ => Err(Invalid::new("it is too small")),
    }
}

/// `env_logger` would take a mistyped level for a module's name, and then print nothing at all.
fn parse_log_filter(text: &str) -> Result<String, Invalid> {
    const LEVELS: [&str; 6] = ["off", "error", "warn", "info", "debug", "trace"];
    let filter = normalized(text).replace("warning", "warn");
    let directives: Vec<_> = crate::text::items(&filter).collect();
    for directive in &directives {
        let level = match directive.split_once('=') {
            Some((_module, level)) => level,
            None if directive.starts_with("hsatap") => continue,
            None => directive,
        };
        if !LEVELS.contains(&level) {
            return Err(Invalid::unknown_word(level, &LEVELS));
        }
    }
    Ok(directives.join(","))
}

pub(crate) fn parse_run_id(text: &str) -> Result<String, Invalid> {
    if text.len() > LONGEST_RUN_ID {
        return Err(Invalid::new("it is too long"));
    }
    Ok(text.into())
}
