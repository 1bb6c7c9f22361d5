//! What the user asked for, and the variables that get us loaded.

pub mod environment;
mod rccl_plugin;

use crate::sys::clock;
use hsatap_settings::{Launcher, Mode, Problem, Settings};
use once_cell::sync::Lazy;

/// Read on first use, so a process that never needs them is not told about their problems.
static SETTINGS: Lazy<(Settings, Vec<Problem>)> = Lazy::new(|| {
    clock::start();
    Settings::from_env()
});

/// The user's settings. Asking for them also starts the host clock.
pub fn settings() -> &'static Settings {
    &SETTINGS.0
}

/// The values that were refused.
pub fn problems() -> &'static [Problem] {
    &SETTINGS.1
}

/// Whether the user wants this process traced.
pub fn is_wanted() -> bool {
    static SELECTED: Lazy<bool> = Lazy::new(|| {
        let rank = Launcher::from_env().rank;
        settings().ranks.contains(rank.unwrap_or(0))
    });
    settings().mode != Mode::Off && *SELECTED
}
