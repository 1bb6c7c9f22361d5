//! The output folder: its placeholders and its file system.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::launcher::Launcher;

/// File systems on which a write to a mapped page can wait for a server, by `statfs` magic number.
const NETWORK_FILE_SYSTEMS: &[(u32, &str)] = &[
    (0x0000_6969, "NFS"),
    (0x0bd0_0bd0, "Lustre"),
    (0x4750_4653, "GPFS"),
    (0xff53_4d42, "CIFS"),
    (0xfe53_4d42, "SMB"),
    (0x0000_517b, "SMB"),
    (0x00c3_6400, "Ceph"),
    (0x1983_0326, "BeeGFS"),
    (0x0102_1997, "9p"),
    (0x6573_5546, "FUSE"),
    (0x5346_414f, "AFS"),
    (0x6b41_4653, "AFS"),
    (0xaad7_aaea, "PanFS"),
    (0x1803_1977, "WekaFS"),
    (0x2003_0528, "OrangeFS"),
    (0x0116_1970, "GFS2"),
    (0x7461_636f, "OCFS2"),
];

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

/// The kind of network file system that holds `path`, or would hold it once created.
pub fn network_file_system(path: &Path) -> Option<&'static str> {
    let path = std::path::absolute(path).ok()?;
    let magic = path
        .ancestors()
        .find_map(crate::system::file_system_magic)?;
    let (_, name) = NETWORK_FILE_SYSTEMS
        .iter()
        .find(|(known, _)| *known == magic)?;
    Some(name)
}

/// The warning for an output folder on the `file_system` that [`network_file_system`] named.
pub fn network_warning(folder: &Path, file_system: &str) -> String {
    let local = ["/var/tmp", "/tmp"]
        .into_iter()
        .find(|local| network_file_system(local.as_ref()).is_none())
        .unwrap_or("/dev/shm");
    format!(
        "the output folder {folder:?} is on {file_system}, where writing the trace can stall the \
         program; set HSATAP_OUTPUT={local}/hsatap.out and copy the trace afterwards"
    )
}
