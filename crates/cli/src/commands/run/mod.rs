//! `hsatap run`.

mod flags;
mod python;
mod summary;

use std::ffi::OsString;
use std::process::Command;
use std::time::SystemTime;

use anyhow::Result;
use hsatap_settings::{Launcher, Mode, RUN_VARIABLE, news, run_id};

use crate::launch::{child, preload, program};
use crate::{Context, folder};

/// Run a program and trace its GPU work
///
/// The program keeps its streams and gets the signals sent to hsatap, which ends as the program
/// ended. A summary goes to the standard error. Each option overrides the variable of its name.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: flags::Flags,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

pub fn run(args: Args, context: &mut Context) -> Result<u8> {
    let settings = args.flags.settings()?;
    let name = &args.command[0];
    args.flags.check_program(name)?;
    program::check(name)?;
    let folder = folder::Template::new(&settings.output)?;
    if settings.mode != Mode::Off {
        folder.check_writable()?;
    }
    let id = settings.run.clone().unwrap_or_else(run_id);

    let mut command = Command::new(name);
    command
        .args(&args.command[1..])
        .envs(args.flags.variables())
        .env("HSATAP_OUTPUT", folder.as_path())
        .env(RUN_VARIABLE, &id)
        .envs(preload::variables(&context.library.path()?));
    if settings.mode != Mode::Off && settings.context.python {
        python::add_startup_folder(&mut command)?;
    } else {
        python::remove_startup_folder(&mut command);
    }

    // Without it the summary only knows less.
    let news = news::Listener::new().ok();
    command.envs(news.iter().map(|it| (news::VARIABLE, &it.name)));

    let began = SystemTime::now();
    let status = match child::Parent::begin().run(command, None) {
        Ok(status) => status,
        Err(error) => {
            let (message, status) = program::could_not_start(name, &error);
            context.note(message);
            return Ok(status);
        }
    };
    let launcher = Launcher::from_env();
    summary::Job {
        id,
        settings,
        folder,
        launcher,
        began,
        status,
        news: news.iter().flat_map(news::Listener::news).collect(),
    }
    .summarize(context);
    Ok(child::end_like(status))
}
