//! The facts about the process with which a trace begins.

use crate::config::{environment, settings};
use crate::sys::clock;
use hsatap_settings::{Launcher, RUNTIME_VARIABLES};
use hsatap_trace::format::names::property;
use hsatap_trace::write::TraceFile;
use std::os::unix::ffi::OsStringExt;

/// Enough of the command line to recognise a job by.
const MOST_COMMAND_BYTES: usize = 4096;
/// Enough to reach a rank from its helpers.
const MOST_ANCESTORS: usize = 8;

pub fn of_process(
    host: &str,
    pid: u32,
    launcher: &Launcher,
    is_mapped: bool,
) -> Vec<(String, Vec<u8>)> {
    let boot_id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
    let writer = if is_mapped { "mapped" } else { "buffered" };
    let inherited = hsatap_settings::run_id();
    let shared = launcher.run_instead_of(&inherited);
    let attempt = launcher.attempt.as_ref();
    let facts = [
        (property::WRITER, Some(writer.to_owned())),
        (property::RUN, Some(shared.unwrap_or(&inherited).to_owned())),
        (property::INHERITED_RUN, shared.map(|_| inherited.clone())),
        (property::ATTEMPT, attempt.map(|it| it.id.clone())),
        (property::ATTEMPT_SLOT, attempt.map(|it| it.slot.clone())),
        (
            property::ATTEMPT_STAMP,
            attempt.and_then(|it| it.stamp.clone()),
        ),
        (property::ANCESTORS, Some(ancestors())),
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

fn ancestors() -> String {
    let parent_of = |pid: &String| {
        let line = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let line = String::from_utf8_lossy(&line);
        // PID (NAME) STATE PARENT
        let parent = line.rsplit_once(')')?.1.split_whitespace().nth(1)?;
        (parent != "0").then(|| parent.to_owned())
    };
    let parent = std::os::unix::process::parent_id().to_string();
    let all = std::iter::successors(Some(parent), parent_of);
    Vec::from_iter(all.take(MOST_ANCESTORS)).join(" ")
}

/// Replaces the rank and the number of ranks, if the variables no longer say what was `recorded`.
pub fn update_rank(file: &TraceFile, recorded: &mut Launcher) {
    let now = Launcher::from_env();
    // A program may clear the variables for the sake of its children.
    let has_place = now.rank.is_some() || now.world_size.is_some();
    if has_place && (now.rank, now.world_size) != (recorded.rank, recorded.world_size) {
        let numbers = [
            (property::RANK, now.rank),
            (property::WORLD_SIZE, now.world_size),
        ];
        for (key, number) in numbers {
            let text = number.map(|it| it.to_string()).unwrap_or_default();
            file.set_property(key, text.as_bytes());
        }
        *recorded = now;
    }
}
