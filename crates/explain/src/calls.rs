//! The HIP calls that threads are blocked in.

use crate::Options;
use crate::waits::Process;
use hsatap_trace::Context;
use hsatap_trace::text::printable;
use hsatap_trace::units::duration;

/// The user's own frame of a context, and any frames to list under it.
pub fn locate(
    process: &Process,
    context: &Context,
    options: &Options,
) -> Option<(String, Vec<String>)> {
    let frames = context
        .has_stack()
        .then(|| (options.locate)(process.trace, context))?;
    let mut frames = frames.iter().map(|frame| printable(frame).into_owned());
    Some((frames.next()?, frames.collect()))
}

/// A line on a thread that has been blocked for `age_ns`, and any frames to list under it.
pub fn blocked_thread(
    process: &Process,
    id: u32,
    age_ns: u64,
    options: &Options,
) -> (String, Vec<String>) {
    let mut line = format!(
        "{}, blocked for {}",
        process.thread_label(id),
        duration(age_ns)
    );
    let call = process.trace.thread(id).and_then(|thread| thread.call);
    let Some(context) = call.and_then(|call| process.trace.context(call.context)) else {
        return (line, Vec::new());
    };
    line += &format!(" in {}", process.call_label(&context));
    match locate(process, &context, options) {
        Some((own, stack)) => (format!("{line}, called from {own}"), stack),
        None => (line, Vec::new()),
    }
}
