//! Opens the TRACE argument of a command.

use std::path::Path;

use hsatap_trace::{Cause, Run};

use crate::Context;

/// Opens a trace file, the newest run in a folder, or a rocprofv3 kernel trace. What was left out,
/// be it other runs or damage, is said on the standard error.
pub fn open(path: &Path, context: &mut Context) -> anyhow::Result<Run> {
    let run = match Run::open(path) {
        Err(error) if matches!(error.cause, Cause::Foreign) && path.is_file() => {
            let imported = hsatap_import::open(path)?;
            imported
                .warnings
                .iter()
                .for_each(|warning| context.note(warning));
            imported.run
        }
        opened => opened?,
    };
    for warning in run.warnings() {
        context.note(warning);
    }
    Ok(run)
}
