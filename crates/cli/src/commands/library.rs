//! `hsatap lib`.

use std::os::unix::ffi::OsStrExt;

use crate::Context;

/// Print the path of the library, for use in LD_PRELOAD
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, context: &mut Context) -> anyhow::Result<u8> {
    let path = context.library.path()?;
    context.out.write_all(path.as_os_str().as_bytes())?;
    writeln!(context.out)?;
    Ok(0)
}
