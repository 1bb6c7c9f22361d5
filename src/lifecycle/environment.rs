//! The variables that make the runtime load us. A value that the user has set is never replaced.

use crate::sys::libraries;
use hsatap_settings::Mode;
use once_cell::sync::OnceCell;
use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The only way into ROCr 5.2: a list of libraries, separated by spaces.
const TOOLS: &str = "HSA_TOOLS_LIB";
/// From 6.1, without this the runtime skips us as soon as a rocprofiler-sdk tool has registered.
const OLDER_TOOLS: &str = "HSA_TOOLS_ROCPROFILER_V1_TOOLS";
/// That SDK's doorbell interposition would hang an intercept queue.
const SDK_INTERPOSITION: &str = "ROCPROFILER_QUEUE_INTERPOSITION";
const RUN: &str = "HSATAP_RUN";
const DEFAULTS: [(&str, &str); 2] = [(OLDER_TOOLS, "1"), (SDK_INTERPOSITION, "0")];

static START_FOLDER: OnceCell<PathBuf> = OnceCell::new();

/// Runs in every process that preloads us, so it must be quick and silent.
pub fn prepare() {
    let _ = env::current_dir().map(|folder| START_FOLDER.set(folder));
    apply(Some(hsatap_settings::run_id()));
}

/// Repairs what the program has changed since it was loaded.
pub fn ensure() {
    apply(None);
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
        TOOLS => with_us(b"").is_some_and(|only_us| only_us == value.as_bytes()),
        _ => DEFAULTS
            .iter()
            .any(|&(ours, default)| ours == name && value == default),
    }
}

fn apply(run: Option<String>) {
    if env::var("HSATAP_MODE").is_ok_and(|mode| matches!(mode.parse(), Ok(Mode::Off))) {
        return;
    }
    let defaults = DEFAULTS.map(|(name, value)| (name, value.into()));
    // All is read before anything is set: bash replaces `getenv`, and forgets the rest at a `setenv`.
    let mut changes: Vec<(&str, Vec<u8>)> = defaults
        .into_iter()
        .filter(|(name, _)| env::var_os(name).is_none())
        .collect();
    changes.extend(run.map(|run| (RUN, run.into_bytes())));
    let tools = env::var_os(TOOLS).unwrap_or_default();
    changes.extend(with_us(tools.as_bytes()).map(|tools| (TOOLS, tools)));
    for (name, value) in changes {
        // SAFETY: normally this runs before `main`, with no other thread. It runs later only if the
        // program has removed one of these variables, and so changes its environment itself.
        unsafe { env::set_var(name, OsStr::from_bytes(&value)) };
    }
}

fn with_us(list: &[u8]) -> Option<Vec<u8>> {
    with_tool(list, &start_folder().join(libraries::own_module()?.path))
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

/// A setting of the user's that endangers the queues that we intercept.
pub fn conflict() -> Option<&'static str> {
    let is_true =
        |name| env::var_os(name).is_some_and(|value| !value.is_empty()) && !is_false(name);
    if is_true(SDK_INTERPOSITION) {
        Some(
            "ROCPROFILER_QUEUE_INTERPOSITION is on, and can hang traced queues while a rocprofiler tool is active; set it to 0",
        )
    } else if is_true("DEBUG_CLR_DIRECT_DOORBELL") {
        Some(
            "DEBUG_CLR_DIRECT_DOORBELL makes HIP bypass traced queues, so its kernels are not seen; unset it",
        )
    } else {
        None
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
