//! The modules of the shim and of the analyses use each other one way only: at the top, and within each folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

type Uses = BTreeMap<String, BTreeSet<String>>;

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// A module's text, with that of its children and without its tests.
fn text_of(module: &Path) -> String {
    if module.is_dir() {
        let children = entries(module).into_iter();
        let parts = children.filter(|child| !child.ends_with("tests"));
        return parts.map(|part| text_of(&part)).collect();
    }
    let text = fs::read_to_string(module).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let lines = code.lines().filter(|line| !line.trim().starts_with("//"));
    lines.collect()
}

/// The first names of the paths that begin with `prefix`, also of those in one pair of braces.
fn named_after(prefix: &str, text: &str) -> BTreeSet<String> {
    let first_name = |path: &str| {
        let is_in_name = |letter: &char| letter.is_alphanumeric() || *letter == '_';
        path.trim().chars().take_while(is_in_name).collect()
    };
    let paths = text
        .split(prefix)
        .skip(1)
        .flat_map(|rest| match rest.strip_prefix('{') {
            Some(list) => list.split(';').next().unwrap().split(',').collect(),
            None => vec![rest],
        });
    paths.map(first_name).collect()
}

fn name_of(module: &Path) -> String {
    module.file_stem().unwrap().to_string_lossy().into_owned()
}

fn modules(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let is_layer = |name: &str| !["lib", "main", "mod", "tests"].contains(&name);
    let modules = entries(folder).into_iter();
    modules.filter(move |module| is_layer(&name_of(module)))
}

fn uses_in(folder: &Path, prefix: &str) -> Uses {
    modules(folder)
        .map(|module| (name_of(&module), named_after(prefix, &text_of(&module))))
        .collect()
}

/// Checks the modules of `folder`, whose path is `path`, and those of the folders within.
fn assert_one_way(folder: &Path, path: &str) {
    let mut uses = uses_in(folder, path);
    for module in modules(folder) {
        if module.is_dir() {
            assert_one_way(&module, &format!("{path}{}::", name_of(&module)));
        } else {
            let beside = named_after("super::", &text_of(&module));
            uses.entry(name_of(&module)).or_default().extend(beside);
        }
    }
    // An item of `mod.rs`, which uses all its children, would close a circle too.
    let mut used = uses.values().flatten();
    let above = used.find(|name| !uses.contains_key(*name) && !name.is_empty());
    assert_eq!(above, None, "in {path}");
    assert_eq!(in_cycles(uses), Uses::new(), "in {path}");
}

/// What is left after taking away, again and again, the modules that use none of the others.
fn in_cycles(mut uses: Uses) -> Uses {
    loop {
        let left: BTreeSet<_> = uses.keys().cloned().collect();
        uses.retain(|name, used| {
            used.iter()
                .any(|other| other != name && left.contains(other))
        });
        if uses.len() == left.len() {
            return uses;
        }
    }
}

#[test]
fn no_modules_use_each_other_in_a_circle() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("src");
    let top = uses_in(&source, "crate::");
    assert!(top["hooks"].contains("session"), "{top:?}");
    assert_one_way(&source, "crate::");
}

#[test]
fn no_analyses_use_each_other_in_a_circle() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("crates/analysis/src");
    assert!(uses_in(&source, "crate::")["diff"].contains("report"));
    assert_one_way(&source, "crate::");
}

#[test]
fn a_circle_is_found() {
    let texts = [
        ("a", "use crate::{c::Thing, b};"),
        ("b", "crate::a::call()"),
        ("c", "use std::fs;"),
    ];
    let uses = texts.map(|(name, text)| (name.to_owned(), named_after("crate::", text)));
    assert!(in_cycles(uses.into()).keys().eq(["a", "b"]));
}

#[test]
fn no_findings_of_explain_use_each_other_in_a_circle() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("crates/explain/src");
    assert_one_way(&source.join("findings"), "crate::findings::");
}
