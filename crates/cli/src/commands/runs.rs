//! `hsatap runs`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use hsatap_trace::ProcessState;
use serde_json::{Value, json};

use crate::history::{self, Entry};
use crate::table::Column::{Label, Name, Number};
use crate::table::Table;
use crate::{Context, input, page};

/// List the runs in a folder
///
/// The other commands take a folder's newest run. FOLDER@2 names its second, and FOLDER@-2 the one
/// before the newest, as in `hsatap diff hsatap.out@-2 hsatap.out`.
#[derive(clap::Args)]
pub struct Args {
    /// A folder of traces [default: HSATAP_OUTPUT, or else hsatap.out]
    folder: Option<PathBuf>,
    /// Print one JSON object for each run
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, context: &mut Context) -> anyhow::Result<u8> {
    let folder = input::or_default(args.folder.as_deref())?;
    let runs = (1..).zip(history::list(&folder)?);
    if args.json {
        for (number, run) in runs {
            page::json_line(context, &as_json(number, &run))?;
        }
        return Ok(0);
    }
    let mut table = Table::new([
        Number("Run"),
        Label("Started"),
        Number("Processes"),
        Number("Hosts"),
        Label("State"),
        Name("Id"),
        Name("Command"),
    ]);
    for (number, run) in runs {
        let started = UNIX_EPOCH + Duration::from_nanos(run.first().start_unix_ns);
        table.row([
            format!("@{number}"),
            humantime::format_rfc3339_seconds(started).to_string(),
            run.files.len().to_string(),
            hosts(&run).to_string(),
            state(&run).as_str().into(),
            run.first().run.to_string(),
            run.first().command.join(" "),
        ]);
    }
    table.print(context)?;
    Ok(0)
}

fn as_json(number: u64, run: &Entry) -> Value {
    json!({
        "number": number,
        "start_unix_ns": run.first().start_unix_ns,
        "processes": run.files.len(),
        "hosts": hosts(run),
        "state": state(run).as_str(),
        "id": &*run.first().run,
        "command": run.first().command,
    })
}

fn hosts(run: &Entry) -> usize {
    BTreeSet::from_iter(run.files.iter().map(|file| &file.host)).len()
}

/// A run has exited only if all of its processes have.
fn state(run: &Entry) -> ProcessState {
    [ProcessState::Running, ProcessState::CutShort]
        .into_iter()
        .find(|&state| run.files.iter().any(|file| file.state == state))
        .unwrap_or(ProcessState::Exited)
}
