//! The output folder: its placeholders and its file system.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::launcher::Launcher;
use crate::values::Writer;

/// File systems, by `statfs` magic number, on which a write to a mapped page with reserved blocks
/// neither waits for a server nor fails: ext2 to ext4, XFS, tmpfs and ramfs. An overlay does not
/// tell what lies under it.
const SAFE_TO_MAP: [u32; 4] = [0xef53, 0x5846_5342, 0x0102_1994, 0x8584_58f6];

/// Replaces `%h`, `%p`, `%r`, `%j` and `%%`, and rocprofv3's `%hostname%`, `%pid%`, `%rank%` and
/// `%job%`. A missing rank or job is `0`, and any other `%` stands for itself.
pub fn expand_output(template: &Path, host: &str, pid: u32, launcher: &Launcher) -> PathBuf {
    let host = host.replace('/', "_");
    let pid = pid.to_string();
    let rank = launcher.rank.unwrap_or(0).to_string();
    let job = launcher.job.as_deref().unwrap_or("0").replace('/', "_");
    let placeholders: [(&str, &str); 9] = [
        ("%%", "%"),
        ("%hostname%", &host),
        ("%pid%", &pid),
        ("%rank%", &rank),
        ("%job%", &job),
        ("%h", &host),
        ("%p", &pid),
        ("%r", &rank),
        ("%j", &job),
    ];
    let mut expanded = Vec::new();
    let mut rest = template.as_os_str().as_bytes();
    while !rest.is_empty() {
        let (taken, given) = placeholders
            .iter()
            .find(|(key, _)| rest.starts_with(key.as_bytes()))
            .map_or((1, &rest[..1]), |(key, value)| {
                (key.len(), value.as_bytes())
            });
        expanded.extend_from_slice(given);
        rest = &rest[taken..];
    }
    OsString::from_vec(expanded).into()
}

impl Writer {
    /// Whether a trace in `folder`, which need not exist yet, is mapped.
    pub fn maps_in(self, folder: &Path) -> bool {
        let magic = || {
            let folder = std::path::absolute(folder).ok()?;
            folder
                .ancestors()
                .find_map(crate::system::file_system_magic)
        };
        match self {
            Self::Auto => magic().is_some_and(|magic| SAFE_TO_MAP.contains(&magic)),
            Self::Mapped => true,
            Self::Buffered => false,
        }
    }
}
