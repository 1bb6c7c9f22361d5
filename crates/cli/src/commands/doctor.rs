//! `hsatap doctor`.

use std::ffi::OsString;
use std::process::Command;
use std::time::Duration;

use hsatap_doctor::{Doctor, Level, probe};
use hsatap_settings::parse_duration;
use hsatap_trace::text::count;

use crate::Context;

/// Check that tracing works here, and say how to fix what does not
///
/// Shows the HSA runtime, its API table, the GPUs, other tools and the output folder, and sends a
/// marker through each GPU. Ends with status 1 if it finds a problem.
#[derive(clap::Args)]
pub struct Args {
    /// Also check what hsatap assumes of the GPU; the output is fit for a bug report
    #[arg(long)]
    hardware: bool,
    /// Give up on a step that takes longer than this
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = parse_duration)]
    timeout: Duration,
    #[arg(long, hide = true)]
    probe: bool,
    /// Check this command's runtime. The command is run until it starts one, and is then terminated
    #[arg(trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn run(args: Args, context: &mut Context) -> anyhow::Result<u8> {
    if args.probe {
        return probe::main(&args.command).map(|()| 0);
    }
    let tool = std::env::current_exe()?;
    let doctor = Doctor {
        library: &context.library.path()?,
        probe: &|| {
            let mut command = Command::new(&tool);
            command.args(["doctor", "--probe", "--"]);
            command
        },
        command: &args.command,
        hardware: args.hardware,
        limit: args.timeout,
    };
    let findings = doctor.examine()?;
    for finding in &findings {
        writeln!(context.out, "{finding}")?;
    }
    let [problems, warnings] = [Level::Problem, Level::Warning]
        .map(|level| findings.iter().filter(|found| found.level == level).count() as u64);
    writeln!(
        context.out,
        "\n{}, {}",
        count(problems, "problem"),
        count(warnings, "warning")
    )?;
    Ok((problems > 0).into())
}
