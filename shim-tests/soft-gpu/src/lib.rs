//! A software GPU that stands in for the kernel driver under unmodified ROCm runtimes.
//!
//! [`preload`] catches the runtime's calls to libc and libdrm, `driver` answers them, `engine`
//! consumes the queues on a thread of its own and `isa` interprets the kernels.
//! `docs/software-gpu.md` is the manual.
//!
//! | Part | Behaviour |
//! |---|---|
//! | GPUs | Each has four compute units, a PCI address (`0000:10:00.0`, `0000:20:00.0`, …) and a 100 MHz clock with its own offset. `s_memtime` and `s_memrealtime` both read that clock. |
//! | Queues | One thread visits all queues in turn. Queues overlap, and so do kernels without the barrier bit. The read index advances at launch, unless the command processor lags. |
//! | Kernels | Interpreted, and suspended at `s_sleep` or after 1,024 instructions, so a spin-wait holds up nobody. A kernel that begins with `s_endpgm` is not interpreted and lasts one tick. Kernels can also be given a time instead. |
//! | Cooperative launches | A cooperative queue has 64 grid barriers (`ds_gws_init`, `ds_gws_barrier`), and a kernel keeps up to 160 waves resident. On another queue those instructions are a queue error. |
//! | Timestamps | A kernel's start is taken at launch, a barrier's end once its dependencies are met. On one GPU they rise strictly, except that a modelled kernel's end is the tick at which it was due. |
//! | Copies | SDMA queues: linear and rectangle copies, fills, polls, fences, atomics and timestamps. |
//! | Virtual memory | `hsa_amd_vmem_*`, and so `hipMallocAsync` and `hipMemMap`. A handle's memory keeps its contents when it is mapped elsewhere, by the host or in another process. A range faults until a GPU is given access, and after it is unmapped. Each handle takes a file descriptor. |
//! | Memory faults | An access outside every live allocation stops the queue, leaves the kernel unfinished and raises the driver's fault event with the page's address. |
//! | Queue errors | A packet with a bad type, vendor format, workgroup or kernel object stops the queue and runs its error callback. So does `s_trap`. |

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
