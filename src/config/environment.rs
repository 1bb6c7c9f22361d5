//! The variables that make the runtime and RCCL load us. A value that the user has set is never replaced.

use super::rccl_plugin;
use crate::sys::libraries;
use hsatap_settings::{Mode, Settings, Sources};
use once_cell::sync::OnceCell;
use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// The only way into ROCr 5.2: a list of libraries, separated by spaces.
const TOOLS: &str = "HSA_TOOLS_LIB";
/// From 6.1, without this the runtime skips us as soon as a rocprofiler-sdk tool has registered.
const OLDER_TOOLS: &str = "HSA_TOOLS_ROCPROFILER_V1_TOOLS";
/// With this on, the newest HIP rings without a call, and its kernels wait for the collector.
const DIRECT_DOORBELL: &str = "DEBUG_CLR_DIRECT_DOORBELL";
const RUN: &str = "HSATAP_RUN";
/// Streams that share a hardware queue cannot overtake each other, so shuffling wants more than HIP's four.
const SHUFFLED_QUEUES: (&str, &str) = ("GPU_MAX_HW_QUEUES", "16");
const DEFAULTS: [(&str, &str); 2] = [(OLDER_TOOLS, "1"), (DIRECT_DOORBELL, "0")];

static START_FOLDER: OnceCell<PathBuf> = OnceCell::new();

/// Variables to set, with their values, or to remove.
pub type Changes = Vec<(&'static str, Option<OsString>)>;

/// What to set when the library is loaded. This runs in every process that preloads us, so it
/// must be quick and silent.
pub fn at_start() -> Changes {
    let _ = env::current_dir().map(|folder| START_FOLDER.set(folder));
    changes(Some(hsatap_settings::run_id()))
}

/// What to set again, because the program has changed it since then.
pub fn repairs() -> Changes {
    changes(None)
}

/// The working folder at start-up, which relative output folders refer to.
pub fn start_folder() -> &'static Path {
    START_FOLDER.get().map_or(Path::new(""), PathBuf::as_path)
}

/// Whether the variable holds only what we put there, and so says nothing about the user's set-up.
pub fn is_our_setting(name: &str) -> bool {
    let value = env::var_os(name).unwrap_or_default();
    match name {
        RUN => true,
        rccl_plugin::VARIABLE => own_path().is_some_and(|own| own == value),
        TOOLS => with_us(b"").is_some_and(|only_us| only_us == value.as_bytes()),
        _ => DEFAULTS
            .iter()
            .any(|&(ours, default)| ours == name && value == default),
    }
}

/// All is read before anything is set: bash replaces `getenv`, and forgets the rest at a `setenv`.
fn changes(run: Option<String>) -> Changes {
    if env::var("HSATAP_MODE").is_ok_and(|mode| matches!(mode.parse(), Ok(Mode::Off))) {
        return Changes::new();
    }
    let defaults = DEFAULTS
        .into_iter()
        .chain(shuffles().then_some(SHUFFLED_QUEUES));
    let mut changes: Changes = defaults
        .map(|(name, value)| (name, Some(value.into())))
        .filter(|(name, _)| env::var_os(name).is_none())
        .collect();
    changes.extend(run.as_ref().and_then(|_| plugin_change()));
    changes.extend(run.map(|run| (RUN, Some(run.into()))));
    let tools = env::var_os(TOOLS).unwrap_or_default();
    changes.extend(with_us(tools.as_bytes()).map(|tools| (TOOLS, Some(OsString::from_vec(tools)))));
    changes
}

fn shuffles() -> bool {
    const NAME: &str = "HSATAP_SHUFFLE";
    let given = env::var_os(NAME).map(|value| (NAME.into(), value));
    given.is_some_and(|it| Settings::from_vars([it]).0.shuffle.is_some())
}

/// A parent's choice is made again, since a script may have brought a plugin of the user's since.
fn plugin_change() -> Option<(&'static str, Option<OsString>)> {
    let (own, set) = (own_path()?, env::var_os(rccl_plugin::VARIABLE));
    if set
        .as_ref()
        .is_some_and(|it| Path::new(it).file_name() != own.file_name())
    {
        return None;
    }
    let sources = env::var("HSATAP_CONTEXT")
        .ok()
        .and_then(|it| it.parse::<Sources>().ok());
    let is_wanted = sources.is_none_or(|it| it.rccl) && !rccl_plugin::user_has_a_default();
    let value = is_wanted.then(|| own.into_os_string());
    (value != set).then_some((rccl_plugin::VARIABLE, value))
}

fn own_path() -> Option<PathBuf> {
    Some(start_folder().join(libraries::own_module()?.path))
}

fn with_us(list: &[u8]) -> Option<Vec<u8>> {
    with_tool(list, &own_path()?)
}

/// `list` with `library` at its end, unless it is there already.
fn with_tool(list: &[u8], library: &Path) -> Option<Vec<u8>> {
    let escape = |&byte: &u8| {
        b" \"\\"
            .contains(&byte)
            .then_some(b'\\')
            .into_iter()
            .chain([byte])
    };
    let entry: Vec<u8> = library
        .as_os_str()
        .as_bytes()
        .iter()
        .flat_map(escape)
        .collect();
    let name = library.file_name()?.as_bytes();
    let separator: &[u8] = if list.is_empty() { b"" } else { b" " };
    (!list.windows(name.len()).any(|part| part == name)).then(|| [list, separator, &entry].concat())
}

fn is_false(name: &str) -> bool {
    let value = env::var(name).unwrap_or_default().to_ascii_lowercase();
    value.parse() == Ok(0u64) || ["off", "false", "no", "n", "f"].contains(&value.as_str())
}

/// The likeliest cause, and its fix, when the runtime has not offered us its table.
pub fn why_not_loaded() -> String {
    if is_false(OLDER_TOOLS) {
        format!("{OLDER_TOOLS} is off while a rocprofiler tool is active; set it to 1")
    } else {
        format!(
            "it may have started before hsatap was loaded, or without {TOOLS}; run `hsatap doctor`"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn we_join_the_tool_list_once_and_last() {
        let own = Path::new("/my tools/libhsatap.so");
        let list = with_tool(b"libother.so", own).unwrap();
        assert_eq!(list, br"libother.so /my\ tools/libhsatap.so");
        assert_eq!(with_tool(&list, own), None);
        assert_eq!(with_tool(b"libhsatap.so libother.so", own), None);
    }
}
