//! Reads a file, or chooses and reads the files of one run in a folder.

use crate::formats::Format;
use crate::identify::{self, OtherKind};
use crate::link::{self, Linked};
use crate::queues;
use anyhow::{Context, Result, bail, ensure};
use hsatap_trace::text::{count, printable_path};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// rocprofv3 writes to `FOLDER/HOST/`, and with counters to `FOLDER/PASS/HOST/`.
const MAX_DEPTH: usize = 3;
const MAX_FILES: usize = 100_000;

pub fn failure(path: &Path) -> String {
    format!("cannot import {}", printable_path(path))
}

/// The file's processes that ran kernels.
pub fn read_file(path: &Path, format: Format, warnings: &mut Vec<String>) -> Result<Vec<Linked>> {
    let mut linked = Vec::new();
    for mut process in format.read(path, warnings)? {
        if !process.queues.is_empty() {
            queues::sort(&mut process)?;
            warnings.extend(queues::settle_ids(&mut process));
            warnings.extend(process.stream_warning());
            linked.push(link::link(process, path)?);
        }
    }
    Ok(linked)
}

/// A profiler may write one run in several formats, so only the first with kernels is read.
pub fn read(folder: &Path, warnings: &mut Vec<String>) -> Result<Vec<Linked>> {
    let mut files = BTreeSet::new();
    list(folder, MAX_DEPTH, &mut files).with_context(|| failure(folder))?;
    let is_packed_twin = |path: &Path| {
        path.extension().is_some_and(|it| it == "gz") && files.contains(&path.with_extension(""))
    };
    let (mut by_format, mut trouble) = (BTreeMap::<Format, Vec<&Path>>::new(), None);
    for path in files.iter().filter(|path| !is_packed_twin(path)) {
        match identify::format_of(path) {
            Ok(format) => by_format.entry(format).or_default().push(path),
            Err(_) if !is_named_like_a_profile(path) => {}
            Err(error) => {
                if !error.is::<OtherKind>() {
                    warnings.push(format!("left out {}: {error:#}", printable_path(path)));
                }
                trouble.get_or_insert(error.context(failure(path)));
            }
        }
    }
    while let Some((format, paths)) = by_format.pop_first() {
        let (mut processes, mut idle) = (Vec::new(), Vec::new());
        for path in paths {
            let found = read_file(path, format, warnings).with_context(|| failure(path))?;
            idle.extend(found.is_empty().then_some(path));
            processes.extend(found);
        }
        if processes.is_empty() {
            trouble = Some(anyhow::anyhow!(format.why_no_kernels()).context(failure(idle[0])));
            continue;
        }
        check_ranks(&processes).with_context(|| failure(folder))?;
        warnings.extend(left_out(&idle, "without kernels"));
        let others = by_format.into_values().concat();
        warnings.extend(left_out(
            &others,
            &format!("in another format than {format}"),
        ));
        warnings.extend(doubt_about_clocks(&processes));
        *warnings = warnings.drain(..).unique().collect();
        return Ok(processes);
    }
    trouble.map_or(Ok(Vec::new()), Err)
}

/// Links to folders are not followed, since they can form a loop.
fn list(folder: &Path, depth: usize, files: &mut BTreeSet<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        } else if path.is_file() {
            files.insert(path);
        } else if depth > 1 && entry.file_type()?.is_dir() {
            list(&path, depth - 1, files)?;
        }
        ensure!(
            files.len() <= MAX_FILES,
            "it holds more than {MAX_FILES} files; give the folder that the profiler wrote to"
        );
    }
    Ok(())
}

/// Logs and the like are passed over without a word.
fn is_named_like_a_profile(path: &Path) -> bool {
    let endings = ["csv", "json", "gz", "db", "rpd", "sqlite", "pftrace", "zip"];
    let ending = path.extension().unwrap_or_default();
    endings.iter().any(|it| ending.eq_ignore_ascii_case(it))
}

fn check_ranks(processes: &[Linked]) -> Result<()> {
    let mut holders = BTreeMap::new();
    for process in processes {
        if let Some(rank) = process.about.rank
            && let Some(other) = holders.insert(rank, &process.source)
        {
            bail!(
                "both {} and {} are of rank {rank}; name one file, or keep each run in a folder \
                 of its own",
                printable_path(other),
                printable_path(&process.source)
            );
        }
    }
    Ok(())
}

fn left_out(paths: &[&Path], why: &str) -> Option<String> {
    let (files, first) = (count(paths.len() as u64, "file"), paths.first()?);
    Some(format!(
        "left out {files} {why}, such as {}",
        printable_path(first)
    ))
}

fn doubt_about_clocks(processes: &[Linked]) -> Option<String> {
    let unix = |it: &Linked, ns: u64| ns.saturating_add(it.about.epoch_ns.unwrap_or(0));
    let last_begun = processes.iter().max_by_key(|it| unix(it, it.span.0))?;
    let first_ended = processes.iter().min_by_key(|it| unix(it, it.span.1))?;
    let unaligned = processes
        .iter()
        .filter(|it| it.about.epoch_ns.is_none() && !it.about.is_aligned);
    if !unaligned.map(|it| &it.about.host).all_equal() {
        return Some(
            "the files are from several hosts and do not say how their clocks differ, so times \
             cannot be compared between hosts"
                .into(),
        );
    }
    (unix(first_ended, first_ended.span.1) < unix(last_begun, last_begun.span.0)).then(|| {
        format!(
            "{} ends before {} begins; if they are of different runs or hosts, name one file",
            printable_path(&first_ended.source),
            printable_path(&last_begun.source)
        )
    })
}
