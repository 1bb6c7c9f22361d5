//! A flag for each variable.

use std::env;
use std::ffi::{OsStr, OsString};

use anyhow::{Context, Result, bail, ensure};
use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint, value_parser};
use hsatap_settings::{Settings, VARIABLES, Variable};

/// A second one of these would be meant to add to the first, but a variable has only one value.
const SINGLE: [(&str, &str); 6] = [
    ("include", "'a|b'"),
    ("exclude", "'a|b'"),
    ("serialize", "'a|b'"),
    ("devices", "0,2"),
    ("ranks", "0,2"),
    ("markers", "ranges,100"),
];

/// The flags that were given.
pub struct Flags(Vec<(&'static Variable, OsString)>);

impl Flags {
    /// The flags as environment variables.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &OsStr)> {
        self.0
            .iter()
            .map(|(variable, value)| (variable.name, value.as_os_str()))
    }

    /// A switch takes a value only after `=`, so that a program's name may follow it.
    pub fn check_program(&self, name: &OsStr) -> Result<()> {
        let is_switch = ["0", "1", "on", "off", "yes", "no"]
            .iter()
            .any(|word| name.eq_ignore_ascii_case(word));
        for flag in ["stacks", "arguments"] {
            ensure!(
                !is_switch || self.count(flag) == 0,
                "write --{flag}={0}, or --{flag} alone; {0} was taken for the program",
                name.display()
            );
        }
        Ok(())
    }

    fn count(&self, flag: &str) -> usize {
        self.0
            .iter()
            .filter(|(given, _)| given.flag == flag)
            .count()
    }

    /// The environment's settings with the flags over them, unless any of them is bad.
    pub fn settings(&self) -> Result<Settings> {
        for (flag, example) in SINGLE {
            ensure!(
                self.count(flag) < 2,
                "--{flag} is given more than once; join its values, as in --{flag} {example}"
            );
        }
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
        .action(ArgAction::Append)
        .allow_negative_numbers(true)
        .help(format!("{help}{default}"))
        .long_help(format!(
            "{help}.\n\nTakes {accepted}.{default} [env: {name}]"
        ));
    match variable.flag {
        "output" => flag.short('o').value_hint(ValueHint::DirPath),
        "stacks" | "arguments" => flag
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("1"),
        // As the filters and the manual's prose spell them.
        "devices" => flag.aliases(["device", "gpu", "gpus"]),
        "ranks" => flag.alias("rank"),
        "include" => flag.alias("name"),
        "serialize" => flag.alias("serialise"),
        "serialize-timeout" => flag.alias("serialise-timeout"),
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
            let values = matches.get_many::<OsString>(variable.name);
            values
                .into_iter()
                .flatten()
                .map(move |value| (variable, value.clone()))
        };
        Ok(Self(VARIABLES.iter().flat_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
