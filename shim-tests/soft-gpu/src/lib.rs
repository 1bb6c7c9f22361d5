//! A software GPU that stands in for the kernel driver under unmodified ROCm runtimes.
//!
//! [`preload`] catches the runtime's calls to libc and libdrm, `driver` answers them, `engine`
//! consumes the queues on a thread of its own and `isa` interprets the kernels.
//! `docs/software-gpu.md` is the manual.

mod clock;
mod config;
mod driver;
mod engine;
mod isa;
mod log;
mod memory;
mod os;
mod plan;
pub mod preload;

/// Ends the process because the model cannot go on faithfully. Carrying on would pass wrong data
/// off as a result.
fn fatal(message: std::fmt::Arguments) -> ! {
    eprintln!("softgpu: {message}");
    std::process::abort()
}
