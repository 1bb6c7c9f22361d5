//! A flag for each variable.

use std::env;
use std::ffi::{OsStr, OsString};

use anyhow::{Context, Result, bail};
use clap::{Arg, ArgMatches, Command, ValueHint, value_parser};
use hsatap_settings::{Settings, VARIABLES, Variable};

/// The flags that were given.
pub struct Flags(Vec<(&'static Variable, OsString)>);

impl Flags {
    /// The flags as environment variables.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &OsStr)> {
        self.0
            .iter()
            .map(|(variable, value)| (variable.name, value.as_os_str()))
    }

    /// The environment's settings with the flags over them, unless any of them is bad.
    pub fn settings(&self) -> Result<Settings> {
        let has_flag = |name: &OsStr| self.variables().any(|(given, _)| given == name);
        let (mut settings, problems) =
            Settings::from_vars(env::vars_os().filter(|(name, _)| !has_flag(name)));
        if !problems.is_empty() {
            let problems: Vec<_> = problems.iter().map(ToString::to_string).collect();
            bail!(problems.join(". "));
        }
        for (variable, value) in &self.0 {
            variable
                .apply(&mut settings, value)
                .with_context(|| format!("--{}", variable.flag))?;
        }
        Ok(settings)
    }
}

fn flag(variable: &Variable) -> Arg {
    let Variable {
        name,
        help,
        accepted,
        ..
    } = variable;
    let default = match variable.default {
        "" => String::new(),
        default => format!(" [default: {default}]"),
    };
    let flag = Arg::new(name)
        .long(variable.flag)
        .value_name(variable.placeholder)
        .value_parser(value_parser!(OsString))
        .allow_negative_numbers(true)
        .help(format!("{help}{default}"))
        .long_help(format!(
            "{help}.\n\nTakes {accepted}.{default} [env: {name}]"
        ));
    match variable.flag {
        "output" => flag.short('o').value_hint(ValueHint::DirPath),
        "stacks" => flag.num_args(0..=1).default_missing_value("1"),
        _ => flag,
    }
}

impl clap::Args for Flags {
    fn augment_args(command: Command) -> Command {
        command.args(VARIABLES.iter().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |variable: &'static Variable| {
            Some((
                variable,
                matches.get_one::<OsString>(variable.name)?.clone(),
            ))
        };
        Ok(Self(VARIABLES.iter().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
