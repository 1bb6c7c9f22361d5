//! The runs of the program.

use std::ffi::OsString;
use std::io::{self, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, fmt, fs};

use anyhow::{Result, anyhow};
use hsatap_trace::{ProcessState, Trace};
use hsatap_trials::Exchange;
use rustix::process::{Pid, Signal, kill_process};

use crate::launch::child::Parent;
use crate::launch::{preload, program};

/// Each run must be like the first, with work that can be held and can overtake other work.
const SETTINGS: [(&str, &str); 5] = [
    ("HSATAP_ARGUMENTS", "1"),
    ("GPU_MAX_HW_QUEUES", "32"),
    // In KiB. A copy can be held only if a kernel runs it.
    ("GPU_FORCE_BLIT_COPY_SIZE", "4000000"),
    ("ROC_P2P_SDMA_SIZE", "4000000"),
    // Only then does a packet show which call it is of.
    ("AMD_DIRECT_DISPATCH", "1"),
];
/// These would hide races by serialising.
const REMOVED: [&str; 3] = [
    "HIP_LAUNCH_BLOCKING",
    "AMD_SERIALIZE_KERNEL",
    "AMD_SERIALIZE_COPY",
];
/// The only ones of the user's own that apply.
const KEPT: [&str; 2] = ["HSATAP_MAX_SIZE", "HSATAP_LOG"];
/// A wrong result may make a program loop for ever. A rerun gets this long, and some times the first's.
const LEAST_LIMIT: Duration = Duration::from_secs(20);
const SLOWER_WHEN_GATED: u32 = 10;

/// A signal has asked for the end, with this status.
#[derive(Debug)]
pub struct Interrupted(pub ExitStatus);

pub struct Runner<'a> {
    command: &'a [OsString],
    library: PathBuf,
    parent: Parent,
    /// The standard input and its first position, if it can be read again.
    input: Option<(fs::File, u64)>,
}

impl<'a> Runner<'a> {
    pub fn new(command: &'a [OsString], library: PathBuf) -> Result<Self> {
        program::check(&command[0])?;
        let input = io::stdin()
            .as_fd()
            .try_clone_to_owned()
            .ok()
            .map(fs::File::from);
        let input = input.and_then(|mut file| file.stream_position().ok().map(|at| (file, at)));
        Ok(Self {
            command,
            library,
            parent: Parent::begin(),
            input,
        })
    }

    pub fn run_first(&mut self, folder: &Path) -> Result<ExitStatus> {
        fs::create_dir(folder)?;
        let mut command = self.command(folder);
        command.env("HSATAP_STACKS", "1").stdout(io::stderr());
        self.run(command, None)
    }

    /// Returns the time limit, if the run was killed at it.
    pub fn run_again(
        &mut self,
        folder: &Path,
        first_took: Duration,
        held: Duration,
    ) -> Result<Option<Duration>> {
        let mut command = self.command(folder);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        match &mut self.input {
            Some((file, at)) => _ = file.seek(SeekFrom::Start(*at))?,
            None => _ = command.stdin(Stdio::null()),
        }
        let (began, limit) = (
            Instant::now(),
            LEAST_LIMIT + SLOWER_WHEN_GATED * first_took + 2 * held,
        );
        self.run(command, Some(limit))?;
        if began.elapsed() < limit {
            return Ok(None);
        }
        // The command may be a launcher, whose children would go on.
        let traces = Exchange::claims(folder)?
            .into_iter()
            .filter_map(|it| Trace::open(it.1).ok());
        let host = rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .into_owned();
        let running = traces
            .filter(|it| it.process.state == ProcessState::Running && *it.process.host == *host);
        running
            .filter_map(|it| Pid::from_raw(it.process.pid as i32))
            .for_each(|pid| _ = kill_process(pid, Signal::KILL));
        Ok(Some(limit))
    }

    fn command(&self, folder: &Path) -> Command {
        let mut command = Command::new(&self.command[0]);
        let names = env::vars_os().filter_map(|it| it.0.into_string().ok());
        for name in names.filter(|it| {
            it.starts_with("HSATAP_") && !KEPT.contains(&&**it) || REMOVED.contains(&&**it)
        }) {
            command.env_remove(name);
        }
        command
            .args(&self.command[1..])
            .envs(SETTINGS)
            .env("HSATAP_OUTPUT", folder.to_string_lossy().replace('%', "%%"))
            .env(hsatap_trials::VARIABLE, folder)
            .envs(preload::variables(&self.library));
        command
    }

    fn run(&mut self, command: Command, limit: Option<Duration>) -> Result<ExitStatus> {
        self.go_on()?;
        let status = self.parent.run(command, limit);
        self.go_on()?;
        status.map_err(|error| anyhow!(program::could_not_start(&self.command[0], &error).0))
    }

    fn go_on(&mut self) -> Result<(), Interrupted> {
        self.parent
            .ending()
            .map_or(Ok(()), |status| Err(Interrupted(status)))
    }
}

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "interrupted by {}", self.0)
    }
}

impl std::error::Error for Interrupted {}
