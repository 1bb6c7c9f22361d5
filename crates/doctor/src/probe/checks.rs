//! The probe's checks of the runtime, and of queues that the shim traces.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hsa_abi::Packet;
use rustix::fs::{Access, access};
use rustix::io::Errno;

use super::hsa::{Gpu, QUEUE_SLOTS, Runtime, now_ns};
use super::{Event, Reporter, Task, hardware};
use crate::Finding;
use crate::environment::{loaded_tools, mapped_files, variable};

const SONAME: &str = "libhsa-runtime64.so.1";
/// How far a GPU's time may lie outside what the host saw. Translation aims at a few microseconds.
pub(super) const CLOCK_SLACK_NS: u64 = 1_000_000;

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
        match task {
            Task::Marker => check(reporter, gpu, "waiting for a marker", marker)?,
            Task::Proxy => {
                check(reporter, gpu, "waiting for a marker", marker)?;
                check(reporter, gpu, "flooding a traced queue", flood)?;
                check(
                    reporter,
                    gpu,
                    "waiting for a packet that the GPU itself submitted",
                    device_doorbell,
                )?;
            }
            Task::Hardware => hardware::check_gpu(reporter, gpu)?,
        }
    }
    if task == Task::Hardware {
        hardware::name_unchecked(reporter)?;
    }
    reporter.step("shutting the runtime down")?;
    runtime.shut_down()?;
    reporter.send(Event::Finished)
}

/// Announces a check, makes it, and reports its finding.
pub(super) fn check(
    reporter: &Reporter,
    gpu: &Gpu,
    doing: &str,
    body: impl Fn(&Gpu) -> Result<Finding>,
) -> Result<()> {
    reporter.step(format!("{doing} on {gpu}"))?;
    reporter.found(body(gpu)?)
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
    if let Err(error) = runtime.start() {
        reporter.found(Finding::problem("driver", error, driver_fix()))?;
        return Ok(None);
    }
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

fn marker(gpu: &Gpu) -> Result<Finding> {
    let (queue, done) = (gpu.queue()?, gpu.signal(1)?);
    let submitted = now_ns();
    queue.submit(done.marker());
    done.wait();
    let seen = now_ns();
    if done.end_tick() == 0 {
        return Ok(Finding::assumption(
            false,
            "marker",
            format!("on {gpu} it came back without a timestamp"),
        ));
    }
    let stamped = gpu.to_host_ns(done.end_tick())?;
    let holds = (submitted - CLOCK_SLACK_NS..seen + CLOCK_SLACK_NS).contains(&stamped);
    let microseconds = |time: u64| (time as i64 - submitted as i64) / 1000;
    let (stamped, seen) = (microseconds(stamped), microseconds(seen));
    let text = format!(
        "on {gpu} it was stamped {stamped} us after its submission, and seen after {seen} us"
    );
    Ok(Finding::assumption(holds, "marker", text))
}

/// The shim may report a read index that follows the GPU; a producer must still get room.
fn flood(gpu: &Gpu) -> Result<Finding> {
    let (queue, packets) = (gpu.queue()?, 20 * QUEUE_SLOTS);
    for _ in 0..packets {
        queue.submit(Packet::barrier(true, 0));
    }
    queue.finish()?;
    Ok(Finding::good(
        "full ring",
        format!("{gpu} took {packets} packets through a traced ring of {QUEUE_SLOTS}"),
    ))
}

/// A packet that completes on a doorbell stands in for a kernel that writes to it.
fn device_doorbell(gpu: &Gpu) -> Result<Finding> {
    let (parent, child, done) = (gpu.queue()?, gpu.queue()?, gpu.signal(1)?);
    if !child.has_software_doorbell() {
        return Ok(Finding::note(
            "device enqueue",
            "not checked, since the queue is not traced",
        ));
    }
    child.write(done.marker());
    parent.submit(Packet::barrier(true, 0).with_signal(child.doorbell()));
    done.wait();
    parent.finish()?;
    Ok(Finding::good(
        "device enqueue",
        format!("{gpu} can ring a traced queue's doorbell"),
    ))
}
