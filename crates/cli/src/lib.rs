//! The `hsatap` tool. Each subcommand is one file in `commands/`.
#![deny(missing_docs, unsafe_code)]

mod commands;
mod context;
mod filter;
mod folder;
mod follow;
mod history;
mod input;
mod launch;
mod library;
mod page;
pub mod table;
mod tips;

use std::ffi::OsString;
use std::io::{self, BufWriter};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use hsatap_trace::text::printable;

pub use context::Context;
pub use hsatap_trace::units;
pub use library::Library;

/// The exit status after an error of use or input.
const USAGE_ERROR: u8 = 2;

const EXAMPLES: &str = "\
Examples:
  hsatap run -- ./program  trace it into hsatap.out
  hsatap report            where its GPU time went
  hsatap explain           why it is stuck";

/// Trace the kernels of unmodified HIP, OpenCL and HSA programs on AMD GPUs
#[derive(Parser)]
#[command(name = "hsatap", version, max_term_width = 100, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

/// The command line's definition, from which the manual page and the completions are made.
pub fn definition() -> clap::Command {
    Cli::command()
}

/// Runs the tool with this process's arguments and streams.
pub fn main(library: Library) -> ExitCode {
    let parsed = Cli::try_parse().map_err(tips::add);
    let command = parsed.unwrap_or_else(|error| error.exit()).command;
    let mut context = Context {
        out: &mut BufWriter::with_capacity(1 << 16, io::stdout()),
        err: &mut io::stderr(),
        width: context::terminal_width(),
        library,
    };
    execute(command, &mut context).into()
}

/// What [`capture`] saw.
#[derive(Debug)]
pub struct Captured {
    /// The exit status.
    pub status: u8,
    /// The standard output.
    pub stdout: String,
    /// The standard error.
    pub stderr: String,
}

/// Runs `hsatap ARGUMENTS…` inside this process, as if redirected to files. It is meant for tests.
pub fn capture(arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Captured {
    capture_at(None, arguments)
}

/// Like [`capture`], on a terminal of `width` columns.
pub fn capture_at(
    width: Option<u16>,
    arguments: impl IntoIterator<Item = impl Into<OsString>>,
) -> Captured {
    let arguments = std::iter::once("hsatap".into()).chain(arguments.into_iter().map(Into::into));
    let (mut out, mut err) = (Vec::new(), Vec::new());
    let status = match Cli::try_parse_from::<_, OsString>(arguments).map_err(tips::add) {
        Ok(cli) => {
            let library = Library::Beside;
            execute(
                cli.command,
                &mut Context {
                    out: &mut out,
                    err: &mut err,
                    width,
                    library,
                },
            )
        }
        Err(error) => {
            let stream = if error.use_stderr() {
                &mut err
            } else {
                &mut out
            };
            stream.extend(error.to_string().bytes());
            error.exit_code() as u8
        }
    };
    Captured {
        status,
        stdout: String::from_utf8_lossy(&out).into(),
        stderr: String::from_utf8_lossy(&err).into(),
    }
}

fn execute(command: commands::Command, context: &mut Context) -> u8 {
    let mut out = context::Output::new(context.out);
    let result = command.run(&mut Context {
        out: &mut out,
        err: context.err,
        ..*context
    });
    let flushed = io::Write::flush(&mut out);
    match (result, flushed) {
        // The reader has seen enough, as `head` does.
        (result, _) if out.is_closed() => result.unwrap_or(0),
        (Ok(status), Ok(())) => status,
        (Err(error), _) => fail(context, &error),
        (_, Err(error)) => fail(context, &error.into()),
    }
}

fn fail(context: &mut Context, error: &anyhow::Error) -> u8 {
    let _ = writeln!(context.err, "hsatap: {}", printable(&format!("{error:#}")));
    USAGE_ERROR
}
