//! One module for each subcommand.
//!
//! A module has a `clap::Args` type `Args`, whose doc comment is the command's help, and
//! `run(Args, &mut Context) -> anyhow::Result<u8>`, which returns the exit status. An error is
//! printed as one line and ends the tool with status 2.

mod ctl;
mod diff;
mod doctor;
mod explain;
mod export;
mod library;
mod order;
mod races;
mod report;
mod run;
mod runs;

macro_rules! commands {
    ($($name:ident => $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub(crate) enum Command {
            $($name($module::Args),)*
        }

        impl Command {
            pub(crate) fn run(self, context: &mut crate::Context) -> anyhow::Result<u8> {
                match self {
                    $(Self::$name(args) => $module::run(args, context),)*
                }
            }
        }
    };
}

commands! {
    Run => run,
    Report => report,
    Order => order,
    Explain => explain,
    Diff => diff,
    Races => races,
    Export => export,
    Runs => runs,
    Ctl => ctl,
    Doctor => doctor,
    Lib => library,
}
