//! What can be told without a runtime: settings, the output folder and other tools' variables.

use std::env;

use hsatap_settings::{Launcher, Mode, Settings, expand_output};
use rustix::fs::{Access, access};
use rustix::system::uname;

use crate::{Finding, Level};

/// Parts of the file names of profilers and debuggers that wrap the runtime's API.
const TOOL_NAMES: [&str; 7] = [
    "librocprofiler-sdk.",
    "librocprofiler64",
    "librocprof-sys",
    "libroctracer64",
    "librocm-debug-agent",
    "libomnitrace",
    "libluthier",
];

pub(crate) fn check() -> Vec<Finding> {
    let (settings, problems) = Settings::from_env();
    let kernel = uname().release().to_string_lossy().into_owned();
    let version = env!("CARGO_PKG_VERSION");
    let mut findings = vec![Finding::note(
        "hsatap",
        format!("{version} on Linux {kernel}"),
    )];
    for problem in problems {
        findings.push(Finding::from_message(
            Level::Problem,
            "settings",
            &problem.to_string(),
        ));
    }
    if settings.mode == Mode::Off {
        findings.push(Finding::warning(
            "settings",
            "HSATAP_MODE=off: nothing is traced",
            "unset it",
        ));
    }
    findings.push(check_output(&settings));
    findings.extend(check_runtime_variables());
    findings
}

fn check_output(settings: &Settings) -> Finding {
    let template = &settings.output;
    let host = uname().nodename().to_string_lossy().into_owned();
    let folder = expand_output(template, &host, std::process::id(), &Launcher::from_env());
    let folder = std::path::absolute(&folder).unwrap_or(folder);
    let existing = folder
        .ancestors()
        .find(|path| path.exists())
        .unwrap_or(&folder);
    if !existing.is_dir() || access(existing, Access::WRITE_OK | Access::EXEC_OK).is_err() {
        let text = format!(
            "{} is not a folder that you can write to",
            existing.display()
        );
        return Finding::problem("output", text, "set HSATAP_OUTPUT to one");
    }
    let how = match settings.writer.maps_in(&folder) {
        true => "mapped",
        false => "kept in memory and written by a thread",
    };
    let text = format!("a trace in {} is {how}", folder.display());
    Finding::good("output", text)
}

/// The variable's value, unless it is unset or empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name)?.to_string_lossy().into_owned();
    (!value.is_empty()).then_some(value)
}

fn check_runtime_variables() -> Vec<Finding> {
    let is_on = |name| variable(name).is_some_and(|value| value != "0");
    let mut findings = Vec::new();
    for name in ["HSA_TOOLS_LIB", "ROCP_TOOL_LIBRARIES"] {
        findings.extend(
            variable(name)
                .map(|tools| Finding::note("other tools", format!("{name} names {tools}"))),
        );
    }
    if is_on("DEBUG_CLR_DIRECT_DOORBELL") {
        let text = "with DEBUG_CLR_DIRECT_DOORBELL on, HIP rings without a call, so kernels wait until hsatap polls for them";
        findings.push(Finding::note("settings", text));
    }
    findings
}

/// The paths of the files that a live process has mapped, each once.
pub(crate) fn mapped_files(pid: u32) -> Vec<String> {
    let maps = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let paths = maps
        .lines()
        .filter_map(|line| Some(line[line.find('/')?..].to_owned()));
    let mut paths: Vec<_> = paths.collect();
    paths.sort();
    paths.dedup();
    paths
}

/// The known profilers among a process's libraries.
pub(crate) fn loaded_tools(files: &[String]) -> impl Iterator<Item = Finding> {
    let tools = files
        .iter()
        .filter(|path| TOOL_NAMES.iter().any(|name| path.contains(name)));
    tools.map(|path| Finding::note("other tools", format!("{path} is loaded")))
}
