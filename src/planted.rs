//! Panics on request, in a build with the feature `planted-panics`. Otherwise nothing is left of it.
//!
//! Each piece of guarded work and each lock is a site. With `PLANTED_PANIC=FILE:LINE` that site
//! panics whenever it is reached. With `PLANTED_SITES=PATH`, those that are reached are listed there.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::panic::Location;
use std::sync::{LazyLock, Mutex};

#[derive(Clone, Copy)]
pub struct Site(Option<&'static Location<'static>>);

impl Site {
    /// The caller, or the first of its callers that does not pass this on.
    #[inline(always)]
    #[cfg_attr(feature = "planted-panics", track_caller)]
    pub fn here() -> Self {
        Self(if cfg!(feature = "planted-panics") {
            Some(Location::caller())
        } else {
            None
        })
    }

    #[inline(always)]
    pub fn reach(self) {
        if let Some(place) = self.0 {
            reach(place.file(), place.line());
        }
    }
}

fn reach(file: &'static str, line: u32) {
    static PLANTED: LazyLock<String> =
        LazyLock::new(|| std::env::var("PLANTED_PANIC").unwrap_or_default());
    static LISTED: Mutex<BTreeSet<(&str, u32)>> = Mutex::new(BTreeSet::new());
    let site = format!("{file}:{line}\n");
    assert!(site.trim_end() != *PLANTED, "planted at {site}");
    if let Some(path) = std::env::var_os("PLANTED_SITES")
        && LISTED.lock().is_ok_and(|mut all| all.insert((file, line)))
        && let Ok(mut list) = File::options().append(true).create(true).open(path)
    {
        let _ = list.write_all(site.as_bytes());
    }
}
