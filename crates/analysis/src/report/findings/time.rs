//! The findings on kernels and on idle time.

use hsatap_trace::text::count;
use hsatap_trace::units::{duration, percent};

use super::host;
use super::ranked::{Saving, matters, sum};
use crate::model::{Cause, KernelRow, PartKind, Report, Subject};

fn used_gpus(report: &Report) -> u64 {
    report
        .gpus
        .iter()
        .filter(|gpu| gpu.calls > 0)
        .count()
        .max(1) as u64
}

/// The kernel that matters most: by its time on the critical path, where that says otherwise.
pub fn kernels(report: &Report) -> Option<Saving> {
    let top = report.top.first()?;
    let all_ns = sum(report.top.iter().map(KernelRow::likely_total_ns));
    let share = |row: &KernelRow| {
        let (share, calls) = (
            percent(row.likely_total_ns(), all_ns),
            count(row.calls, "call"),
        );
        // The sample's mean is not that of all calls.
        if report.disturbance.sampled {
            return format!("about {share} of the kernel time, in {calls}");
        }
        let mean = duration(row.times.mean_ns);
        format!("{share} of the kernel time: {calls} of {mean} on average")
    };
    let on_path = report.critical_path.as_ref().and_then(|path| {
        let part = path
            .parts
            .iter()
            .find(|it| matches!(it.kind, PartKind::Kernel | PartKind::Copy))?;
        let name = part.kernel.as_deref().unwrap_or("copying");
        (name != top.name.short_name && part.total_ns >= path.total_ns / 10)
            .then(|| (name, part.total_ns, percent(part.total_ns, path.total_ns)))
    });
    let subject = match on_path {
        Some(("copying", ..)) => Subject::Copies,
        _ => Subject::Kernel(
            on_path
                .as_ref()
                .map_or(&*top.name.short_name, |it| it.0)
                .into(),
        ),
    };
    let (ns, mut text) = match on_path {
        Some((name, ns, of_path)) => (
            ns,
            format!(
                "On the critical path, {name} matters most, with {of_path} of it. {} takes {}, but much of that beside other work.",
                top.name.short_name,
                share(top)
            ),
        ),
        None => (
            top.likely_total_ns() / used_gpus(report),
            format!("{} takes {}.", top.name.short_name, share(top)),
        ),
    };
    text.extend(host::top_line(report).map(|line| format!(" {line}")));
    Some(Saving { ns, text, subject })
}

pub fn idle(report: &Report) -> Option<Saving> {
    let all_ns = sum(report
        .gpus
        .iter()
        .flat_map(|gpu| [gpu.busy_ns, gpu.hidden_ns, gpu.idle_ns]));
    let main = report
        .gaps
        .first()
        .filter(|_| !report.disturbance.sampled && matters(report.idle_ns, all_ns))?;
    let gpus = if used_gpus(report) > 1 { "GPUs" } else { "GPU" };
    let idle = format!(
        "The {gpus} ran no timed kernel for {} of the time ({})",
        percent(report.idle_ns, all_ns),
        duration(report.idle_ns)
    );
    let mut text = match main.cause {
        Cause::Unknown => format!("{idle}; the trace does not tell why."),
        _ => format!(
            "{idle}. The main cause, with {}: {}.",
            percent(main.total_ns, report.idle_ns),
            main.cause.describe_with(main.waited_for)
        ),
    };
    let details = [host::activities(report), host::idle_at_calls(report)];
    text.extend(
        details
            .into_iter()
            .flatten()
            .map(|sentence| format!(" {sentence}")),
    );
    Some(Saving {
        ns: report.idle_ns / used_gpus(report),
        text,
        subject: Subject::Idle(main.cause),
    })
}
