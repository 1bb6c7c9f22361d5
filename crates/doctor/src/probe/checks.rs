//! The probe's checks of the runtime, and which others each task makes.
//!
//! Without hsatap in the process, of the GPU itself:
//!
//! | Topic | Assumption |
//! |---|---|
//! | `stamps` | Stamps are visible when a signal changes, with any fences. |
//! | `barrier` | A barrier's end stamp comes after its wait. So does a barrier-value packet's, on gfx90a, gfx94x and gfx95x. |
//! | `tick order` | All queues of a GPU stamp from one counter; four are compared. |
//! | `clock` | Translated times lie within what the host saw. |
//! | `cooperative` | Each request for a cooperative queue gives the same one. |
//! | `batches` | One doorbell with the last index runs a whole batch, across the ring's end too. |
//! | `idle queue` | The read index reaches the write index without a further doorbell. |
//! | `blocked queue` | At least half the ring is freed while its last packets wait at a barrier. |
//! | `write order` | The GPU accepts bodies, then the write index, then headers, then the doorbell, with pauses between them. |
//! | `slot reuse` | A slot can be overwritten as soon as the read index has passed it. |
//! | `GPU cost` | None: this measures a barrier and a marker. |
//!
//! The checks from `batches` on are repeated for a ring in device memory, if `hsa_amd_queue_create` or `HSA_ALLOCATE_QUEUE_DEV_MEM=1` gives one.
//!
//! Under hsatap, where the trace must also hold each check's packets, in order and with their times:
//!
//! | Topic | Packets come from |
//! |---|---|
//! | `producers` | four threads, for 64 laps of a ring of 64, stalled at random between reserving, writing and ringing |
//! | `tags` | the same, for 32 laps, with a tag after each batch |
//! | `queue settings` | the same, around changes of priority and CU mask; the mask must read back as on an untraced queue |
//! | `direct stores` | a thread that loads and stores the indices and the doorbell without the runtime |
//! | `device enqueue` | the same, with the runtime's copy kernel storing the write index and the doorbell |
//! | `shared queue` | two users of the cooperative queue, one of which destroys it halfway |

use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::fs::{Access, access};
use rustix::io::Errno;

use super::hsa::{Gpu, Runtime};
use super::ring::{self, Ring};
use super::{Event, Reporter, Task, costs, cu_mask, forwarding, stamps};
use crate::Finding;
use crate::environment::{loaded_tools, mapped_files, variable};

const SONAME: &str = "libhsa-runtime64.so.1";

pub(super) fn run(task: Task, runtime: Option<&Path>, reporter: &Reporter) -> Result<()> {
    let Some(runtime) = start(runtime, reporter)? else {
        return Ok(());
    };
    let gpus = runtime.gpus()?;
    if gpus.is_empty() {
        return reporter.found(no_gpu());
    }
    reporter.send(Event::Started)?;
    for gpu in &gpus {
        reporter.found(Finding::good(
            &gpu.to_string(),
            format!("{}, {}", gpu.architecture, gpu.product),
        ))?;
        check_gpu(task, gpu, reporter)?;
    }
    reporter.step("shutting the runtime down")?;
    runtime.shut_down()?;
    reporter.send(Event::Finished)
}

fn check_gpu(task: Task, gpu: &Gpu, reporter: &Reporter) -> Result<()> {
    match task {
        Task::Marker => reporter.check(gpu, "waiting for a marker", stamps::marker),
        Task::Forwarding => {
            check_gpu(Task::Marker, gpu, reporter)?;
            forwarding::check_gpu(reporter, gpu)
        }
        Task::Hardware => {
            stamps::check_gpu(reporter, gpu)?;
            cu_mask::report_untraced(reporter, gpu)?;
            let doing = "asking for the cooperative queue";
            reporter.check(gpu, doing, ring::cooperative_queue_is_shared)?;
            reporter.step(format!("making a queue on {gpu}"))?;
            let (queue, memory) = (gpu.queue(ring::SLOTS)?, "host memory");
            check_ring(Ring { gpu, queue, memory }, reporter)
        }
        Task::DeviceRing => {
            let text = format!("not checked, since this runtime makes none on {gpu}");
            let none = Finding::note("device ring", text);
            // A runtime may crash on a ring that the host cannot reach.
            reporter.send(Event::Attempt(none.clone()))?;
            let memory = "device memory";
            match gpu.queue_in_device_memory(ring::SLOTS) {
                Some(queue) => check_ring(Ring { gpu, queue, memory }, reporter),
                None => reporter.found(none),
            }
        }
    }
}

fn check_ring(mut ring: Ring, reporter: &Reporter) -> Result<()> {
    ring.check(reporter)?;
    reporter.check(ring.gpu, "timing packets", |_| costs::of_barriers(&ring))
}

fn start(path: Option<&Path>, reporter: &Reporter) -> Result<Option<Runtime>> {
    reporter.step("loading the runtime")?;
    let rocm = PathBuf::from(variable("ROCM_PATH").unwrap_or("/opt/rocm".into()));
    let loaded = match path {
        Some(path) => Runtime::load(path),
        None => Runtime::load(SONAME.as_ref())
            .or_else(|error| Runtime::load(&rocm.join("lib").join(SONAME)).or(Err(error))),
    };
    let runtime = match loaded {
        Ok(runtime) => runtime,
        Err(error) => {
            let fix = "install ROCm, or add its lib folder to LD_LIBRARY_PATH; for a program that brings its own, \
                       run `hsatap doctor -- COMMAND`";
            reporter.found(Finding::problem(
                "runtime",
                format!("cannot load it: {error:#}"),
                fix,
            ))?;
            return Ok(None);
        }
    };
    reporter.found(Finding::good("runtime", runtime.path()?.display()))?;
    reporter.step("starting the runtime")?;
    let runtime = match runtime.start() {
        Ok(runtime) => runtime,
        Err(error) => {
            reporter.found(Finding::problem("driver", error, driver_fix()))?;
            return Ok(None);
        }
    };
    loaded_tools(&mapped_files(std::process::id())).try_for_each(|tool| reporter.found(tool))?;
    Ok(Some(runtime))
}

fn driver_fix() -> &'static str {
    match access("/dev/kfd", Access::READ_OK | Access::WRITE_OK) {
        Err(Errno::NOENT) => {
            "there is no /dev/kfd: load the amdgpu driver, or give the container /dev/kfd and /dev/dri"
        }
        Err(_) => {
            "you may not use /dev/kfd: join the group that owns it, usually render, and log in again"
        }
        Ok(()) => {
            "check that you may use /dev/dri/renderD*, and that this ROCm supports the driver and the GPU"
        }
    }
}

fn no_gpu() -> Finding {
    let fix = match std::env::var_os("ROCR_VISIBLE_DEVICES") {
        Some(value) => format!("unset ROCR_VISIBLE_DEVICES, which is {value:?}"),
        None => driver_fix().into(),
    };
    Finding::problem("GPUs", "the runtime finds none", fix)
}
