//! An export's progress bar, and its interruption.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use anyhow::Context as _;
use hsatap_export::Progress;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};

/// Shows a bar on a terminal, and turns a first signal into a request to stop.
pub struct Monitor {
    pub bar: ProgressBar,
    signal: Arc<AtomicUsize>,
    /// While set, a signal ends the tool at once.
    signals_kill: Arc<AtomicBool>,
}

impl Monitor {
    pub fn new() -> anyhow::Result<Self> {
        let style = ProgressStyle::with_template("exporting {wide_bar} {percent}%, {eta} left")?;
        let monitor = Self {
            bar: ProgressBar::no_length()
                .with_style(style)
                .with_finish(ProgressFinish::AndClear),
            signal: Arc::default(),
            signals_kill: Arc::default(),
        };
        for signal in [SIGINT, SIGTERM] {
            use signal_hook::flag::{register, register_conditional_default, register_usize};
            register_conditional_default(signal, monitor.signals_kill.clone())
                .and_then(|_| register(signal, monitor.signals_kill.clone()))
                .and_then(|_| register_usize(signal, monitor.signal.clone(), signal as usize))
                .context("cannot catch signals")?;
        }
        Ok(monitor)
    }

    /// Ends the tool as the signal would have, if one has come, so that a calling shell stops too.
    pub fn obey_signal(&self) -> anyhow::Result<()> {
        let Some(signal) = self.signal() else {
            return Ok(());
        };
        signal_hook::low_level::emulate_default_handler(signal)?;
        anyhow::bail!("interrupted")
    }

    fn signal(&self) -> Option<c_int> {
        Some(self.signal.load(Relaxed) as c_int).filter(|&signal| signal != 0)
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.signals_kill.store(true, Relaxed);
    }
}

impl Progress for Monitor {
    fn begin(&self, packets: u64) {
        self.bar.set_length(packets);
    }

    fn advance(&self, packets: u64) {
        self.bar.inc(packets);
    }

    fn should_stop(&self) -> bool {
        self.signal().is_some()
    }
}
