//! The facts about the process with which a trace begins.

use crate::config::{environment, settings};
use crate::sys::clock;
use hsatap_settings::{Launcher, RUNTIME_VARIABLES};
use hsatap_trace::format::names::property;
use std::os::unix::ffi::OsStringExt;

/// Enough of the command line to recognise a job by.
const MOST_COMMAND_BYTES: usize = 4096;

pub fn of_process(
    host: &str,
    pid: u32,
    launcher: &Launcher,
    is_mapped: bool,
) -> Vec<(String, Vec<u8>)> {
    let boot_id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
    let writer = if is_mapped { "mapped" } else { "buffered" };
    let facts = [
        (property::WRITER, Some(writer.to_owned())),
        (property::RUN, Some(hsatap_settings::run_id())),
        (property::HOST, Some(host.to_owned())),
        (property::BOOT_ID, boot_id.map(|id| id.trim().to_owned())),
        (property::PID, Some(pid.to_string())),
        (property::RANK, launcher.rank.map(|rank| rank.to_string())),
        (
            property::WORLD_SIZE,
            launcher.world_size.map(|size| size.to_string()),
        ),
        (property::MODE, Some(settings().mode.to_string())),
        (
            property::HSATAP_VERSION,
            Some(env!("CARGO_PKG_VERSION").to_owned()),
        ),
        (
            property::CLOCK_ERROR_NS,
            clock::unix_error_ns().map(|error| error.to_string()),
        ),
    ];
    let facts = facts
        .into_iter()
        .filter_map(|(key, value)| Some((key.to_owned(), value?.into_bytes())));
    let arguments =
        std::env::args_os().flat_map(|argument| argument.into_vec().into_iter().chain([0]));
    let command = (
        property::COMMAND.to_owned(),
        arguments.take(MOST_COMMAND_BYTES).collect(),
    );
    let variables = std::env::vars_os().filter_map(|(name, value)| {
        let name = name.into_string().ok()?;
        let matters = name.starts_with("HSATAP_") || RUNTIME_VARIABLES.contains(&name.as_str());
        (matters && !environment::is_our_setting(&name))
            .then(|| (format!("{}{name}", property::ENV_PREFIX), value.into_vec()))
    });
    facts.chain([command]).chain(variables).collect()
}
