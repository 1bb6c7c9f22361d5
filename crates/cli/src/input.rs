//! Opens the TRACE argument of a command.

use std::path::Path;

use hsatap_trace::Run;

use crate::Context;

/// Opens a trace file, or the newest run in a folder. What was left out, be it other runs or
/// damage, is said on the standard error.
pub fn open(path: &Path, context: &mut Context) -> anyhow::Result<Run> {
    let run = Run::open(path)?;
    for warning in run.warnings() {
        context.note(warning);
    }
    Ok(run)
}
