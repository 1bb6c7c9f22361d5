//! Writes the manual pages and shell completions into a `share` folder, for `scripts/package`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap_complete::Shell;

fn main() -> Result<()> {
    let share = PathBuf::from(std::env::args_os().nth(1).context("usage: manual FOLDER")?);
    let made = |name| {
        let folder = share.join(name);
        fs::create_dir_all(&folder).map(|()| folder)
    };
    clap_mangen::generate_to(hsatap_cli::definition(), made("man/man1")?)?;
    for (shell, folder) in [
        (Shell::Bash, "bash-completion/completions"),
        (Shell::Zsh, "zsh/site-functions"),
        (Shell::Fish, "fish/vendor_completions.d"),
    ] {
        clap_complete::generate_to(
            shell,
            &mut hsatap_cli::definition(),
            "hsatap",
            made(folder)?,
        )?;
    }
    Ok(())
}
