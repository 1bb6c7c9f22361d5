//! Tells a file's format from its content, and names those that cannot be imported.

use crate::content;
use crate::formats::{Format, csv, sqlite};
use anyhow::{Result, ensure};
use std::fmt;
use std::path::Path;

const FORMATS: &str = "hsatap reads its own traces, rocprofv3's database, JSON and CSV files, \
                       PyTorch's profiler JSON, rpd and rocprof v1's CSV";

/// First bytes, and what a file that has them is.
#[rustfmt::skip]
const SIGNATURES: &[(&[u8], &str)] = &[
    (b"PK\x03\x04", "a zip archive or a spreadsheet's workbook; unpack it, or save the sheet as CSV"),
    (b"\xD0\xCF\x11\xE0", "a spreadsheet's workbook; save the sheet as CSV"),
    (b"\x28\xB5\x2F\xFD", "compressed with zstd; unpack it with `unzstd`"),
    (b"\xFD7zXZ", "compressed with xz; unpack it with `unxz`"),
    (b"BZh", "compressed with bzip2; unpack it with `bunzip2`"),
    (b"7z\xBC\xAF", "a 7-Zip archive; unpack it"),
    (content::GZIP_MAGIC, "gzipped twice; unpack it once with `gunzip`"),
    (b"HSATAP", "a gzipped hsatap trace; unpack it with `gunzip`"),
    (b"PAR1", "a Parquet file; give the trace that it was exported from"),
    (b"\x7FELF", "a program or a library; trace a program with `hsatap run`"),
    (b"NVIDIA Tegra Profiler Report", "a report of NVIDIA's Nsight Systems; profile with PyTorch's profiler instead"),
    (b"version https://git-lfs", "a Git LFS pointer; get the file itself with `git lfs pull`"),
];

/// The file is sound, but of a kind that is not imported.
#[derive(Debug)]
pub struct OtherKind(String);

impl fmt::Display for OtherKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for OtherKind {}

/// It fails with [`OtherKind`] unless the file is empty or damaged.
pub fn format_of(path: &Path) -> Result<Format> {
    let head = content::head(content::bytes(path)?)?;
    ensure!(
        !head.is_empty(),
        "the file is empty; see that the profiled program ended normally"
    );
    let found = if head.starts_with(sqlite::MAGIC) {
        of_database(&sqlite::Database::open(path)?)?
    } else if let Some(kind) = binary_kind(&head) {
        Err(format!("it is {kind}"))
    } else {
        of_text(&content::head(content::text(path)?)?)
    };
    Ok(found.map_err(OtherKind)?)
}

fn binary_kind(head: &[u8]) -> Option<&'static str> {
    let signed = SIGNATURES.iter().find(|it| head.starts_with(it.0));
    let is_tar = head.get(257..262) == Some(b"ustar");
    let perfetto = "a Perfetto trace; give the trace that it was exported from, or profile with \
                    `rocprofv3 --kernel-trace -f rocpd`";
    (signed.map(|it| it.1))
        .or(is_tar.then_some("a tar archive; unpack it, and give the folder"))
        .or(is_perfetto(head).then_some(perfetto))
}

/// It has no signature. Each packet is a byte that is also a line feed, a length and that many bytes.
fn is_perfetto(head: &[u8]) -> bool {
    let after_packet = |bytes: &'_ [u8]| -> Option<usize> {
        let digits = bytes.strip_prefix(b"\n")?;
        let digits = &digits[..=digits.iter().take(4).position(|byte| byte & 0x80 == 0)?];
        let septets = digits.iter().rev().map(|byte| usize::from(byte & 0x7F));
        Some(1 + digits.len() + septets.fold(0, |length, it| length << 7 | it))
    };
    let is_binary = head.iter().take(256).any(|&byte| byte < b'\t');
    let next = after_packet(head).map(|at| head.get(at));
    is_binary && matches!(next, Some(None | Some(b'\n')))
}

fn of_database(database: &sqlite::Database) -> Result<Result<Format, String>> {
    let names = database.names()?;
    let has = |prefix: &str| names.iter().any(|name| name.starts_with(prefix));
    Ok(if has("rocpd_kernel_dispatch") {
        Ok(Format::Rocpd)
    } else if has("rocpd_op") {
        Ok(Format::Rpd)
    } else if has("CUPTI_ACTIVITY") || has("TARGET_INFO") {
        Err(
            "it is a database of NVIDIA's Nsight Systems; profile with PyTorch's profiler instead"
                .into(),
        )
    } else {
        Err(format!(
            "it is an SQLite database without the tables of rocprofv3 or rpd; {FORMATS}"
        ))
    })
}

fn of_text(head: &[u8]) -> Result<Format, String> {
    let text = String::from_utf8_lossy(head);
    let has = |key: &str| text.contains(&format!("\"{key}\""));
    let mut start = text.chars().filter(|it| !it.is_whitespace());
    match [start.next(), start.next()] {
        [Some('{'), _] if has("rocprofiler-sdk-tool") => Ok(Format::RocprofJson),
        [Some('{'), _] if has("traceEvents") || has("deviceProperties") => Ok(Format::Kineto),
        [Some('['), Some('{')] if has("ph") => Ok(Format::Kineto),
        [Some('{'), _] if has("schema") && has("nodes") => Err(
            "it is an execution trace of PyTorch's, which has no times; give the file that \
             `export_chrome_trace` writes"
                .into(),
        ),
        [Some('{'), _] | [Some('['), Some('{')] => Err(format!(
            "it is JSON with neither `traceEvents` nor `rocprofiler-sdk-tool` in its first \
             64 KiB; {FORMATS}"
        )),
        [Some('<'), _] => Err(format!("it is a web page or XML; {FORMATS}")),
        _ if has("traceEvents") || has("rocprofiler-sdk-tool") => {
            Err("it has other text before its JSON; remove all that is outside the braces".into())
        }
        [None, _] => Err("the file has only white space".into()),
        _ => match csv::has_counters(head) {
            Ok(true) => Ok(Format::CounterCsv),
            Ok(false) => Ok(Format::KernelCsv),
            Err(Some(problem)) => Err(problem),
            Err(None) => Err(format!("it is in no known format; {FORMATS}")),
        },
    }
}
