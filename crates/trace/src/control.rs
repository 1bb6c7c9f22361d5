//! Steering a running job through its trace's header. Only who may write the file can do so.

use crate::format::header;
use crate::text::printable;
use crate::{Error, Identity, ProcessState, lock};
use std::fs::{File, OpenOptions};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

const POLL: Duration = Duration::from_millis(1);

/// Why a command was not carried out.
#[derive(Debug)]
pub enum ControlError {
    Unreadable(Error),
    Io(io::Error),
    TooLong,
    /// The process has ended.
    NotRunning,
    /// An earlier command is still waiting for its answer. This one was not sent.
    Busy,
    /// The command was sent, and may still take effect.
    NoAnswer,
    /// The job's own reason.
    Refused(String),
}

/// Sends a command (see [`header::CONTROL_TEXT`]) and waits until it has taken effect.
pub fn send(path: impl AsRef<Path>, command: &str, limit: Duration) -> Result<(), ControlError> {
    let (path, began) = (path.as_ref(), Instant::now());
    if command.len() > header::CONTROL_TEXT_BYTES {
        return Err(ControlError::TooLong);
    }
    let check_running = || match Identity::of(path).map_err(ControlError::Unreadable)?.state {
        ProcessState::Running => Ok(()),
        _ => Err(ControlError::NotRunning),
    };
    let wait_until = |done: &dyn Fn() -> io::Result<bool>, late: ControlError| {
        while !done()? {
            check_running()?;
            if began.elapsed() >= limit {
                return Err(late);
            }
            thread::sleep(POLL);
        }
        Ok(())
    };
    check_running()?;
    let block = Block(OpenOptions::new().read(true).write(true).open(path)?);
    wait_until(
        &|| Ok(block.lock() && block.is_answered()?),
        ControlError::Busy,
    )?;
    block.post(command)?;
    wait_until(&|| block.is_answered(), ControlError::NoAnswer)?;
    block
        .refusal()?
        .map_or(Ok(()), |reason| Err(ControlError::Refused(reason)))
}

/// The control words of a trace's header.
struct Block(File);

impl Block {
    /// Whether no other controller is at work. Where locks fail, we can only assume so.
    fn lock(&self) -> bool {
        !lock::take(&self.0, lock::CONTROLLER)
            .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    fn is_answered(&self) -> io::Result<bool> {
        Ok(self.word(header::CONTROL_ANSWERED)? == self.word(header::CONTROL_REQUEST)?)
    }

    fn post(&self, command: &str) -> io::Result<()> {
        // Only the low byte changes, so the job cannot see the request half written.
        let request = (self.word(header::CONTROL_REQUEST)? as u8).wrapping_add(1);
        self.write(header::CONTROL_TEXT, command.as_bytes())?;
        self.write(
            header::CONTROL_LENGTH,
            &(command.len() as u64).to_le_bytes(),
        )?;
        self.write(header::CONTROL_REQUEST, &[request])
    }

    fn refusal(&self) -> io::Result<Option<String>> {
        if self.word(header::CONTROL_REFUSED)? == 0 {
            return Ok(None);
        }
        let length = self
            .word(header::CONTROL_LENGTH)?
            .min(header::CONTROL_TEXT_BYTES as u64);
        let mut reason = vec![0; length as usize];
        self.0
            .read_exact_at(&mut reason, header::CONTROL_TEXT as u64 * 8)?;
        Ok(Some(String::from_utf8_lossy(&reason).into_owned()))
    }

    fn word(&self, position: usize) -> io::Result<u64> {
        let mut word = [0; 8];
        self.0.read_exact_at(&mut word, position as u64 * 8)?;
        Ok(u64::from_le_bytes(word))
    }

    fn write(&self, position: usize, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all_at(bytes, position as u64 * 8)
    }
}

impl From<io::Error> for ControlError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl fmt::Display for ControlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreadable(error) => error.fmt(f),
            Self::Io(error) => write!(f, "cannot write the command to the trace, as only the job's owner may: {error}"),
            Self::TooLong => write!(f, "the command is longer than {} bytes", header::CONTROL_TEXT_BYTES),
            Self::NotRunning => f.write_str("the process is no longer running"),
            Self::Busy => f.write_str("the process has not yet answered an earlier command; try again once it has"),
            Self::NoAnswer => f.write_str(
                "the process did not answer in time, and may still carry the command out; check that it runs on this host and is not stopped",
            ),
            Self::Refused(reason) => write!(f, "the process refused: {}", printable(reason)),
        }
    }
}

impl std::error::Error for ControlError {}
