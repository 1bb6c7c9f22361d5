//! Standing in for a child process: its parent should not notice that we are in between.

use std::mem::MaybeUninit;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{io, ptr};

use libc::{c_int, sigset_t};
use rustix::process::{self, DumpableBehavior, Pid, Signal};

/// A terminal sends these to the whole foreground group, so the child already has them.
const FROM_TERMINAL: [c_int; 3] = [libc::SIGINT, libc::SIGQUIT, libc::SIGWINCH];
const FROM_OTHERS: [c_int; 8] = [
    libc::SIGHUP,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGABRT,
    libc::SIGURG,
    libc::SIGCONT,
];

/// These ask for the end of the whole command.
const ENDING: [c_int; 4] = [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP, libc::SIGTERM];

/// Passes signals on to its children. They stay blocked for good, so that a late one cannot replace
/// a child's status. The process must have no other thread.
pub struct Parent {
    awaited: sigset_t,
    inherited_mask: sigset_t,
    inherited_action: libc::sighandler_t,
    ending: Option<c_int>,
}

impl Parent {
    pub fn begin() -> Self {
        let awaited = set_of(
            FROM_TERMINAL
                .into_iter()
                .chain(FROM_OTHERS)
                .chain([libc::SIGCHLD]),
        );
        Self {
            awaited,
            inherited_mask: change_mask(libc::SIG_BLOCK, &awaited),
            // If our parent ignores SIGCHLD, the kernel would throw the child's status away.
            inherited_action: set_action(libc::SIGCHLD, libc::SIG_DFL),
            ending: None,
        }
    }

    /// Runs the command to its end. Past a `limit` it is killed.
    pub fn run(&mut self, mut command: Command, limit: Option<Duration>) -> io::Result<ExitStatus> {
        let (mask, action) = (self.inherited_mask, self.inherited_action);
        let prepare = move || {
            set_action(libc::SIGCHLD, action);
            change_mask(libc::SIG_SETMASK, &mask);
            // The one fatal signal that cannot be passed on by hand.
            Ok(process::set_parent_process_death_signal(Some(
                Signal::KILL,
            ))?)
        };
        // SAFETY: `prepare` makes only async-signal-safe calls.
        let mut child = unsafe { command.pre_exec(prepare) }.spawn()?;
        let (began, pid) = (Instant::now(), Pid::from_child(&child));
        loop {
            let left = limit.map(|it| it.saturating_sub(began.elapsed()));
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            } else if left == Some(Duration::ZERO) {
                child.kill()?;
                return child.wait();
            } else if let Some(signal) = self.next_signal_for(Some(pid), left) {
                // It fails only if the child has become another user's, whom we may not signal.
                let _ = process::kill_process(pid, signal);
            }
        }
    }

    /// The status to end with, if a signal has asked for the end.
    pub fn ending(&mut self) -> Option<ExitStatus> {
        // Each kind can be pending once.
        for _ in 0..=FROM_TERMINAL.len() + FROM_OTHERS.len() {
            self.next_signal_for(None, Some(Duration::ZERO));
        }
        self.ending.map(ExitStatus::from_raw)
    }

    /// Waits for a signal, and returns it if the child should get it from us.
    fn next_signal_for(&mut self, child: Option<Pid>, limit: Option<Duration>) -> Option<Signal> {
        let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
        let limit = limit.map(|it| libc::timespec {
            tv_sec: it.as_secs() as _,
            tv_nsec: it.subsec_nanos().into(),
        });
        let limit = limit.as_ref().map_or(ptr::null(), ptr::from_ref);
        // SAFETY: the pointers are valid, and every field of `siginfo_t` may be read as an integer.
        let (number, code, sender) = unsafe {
            let number = libc::sigtimedwait(&self.awaited, info.as_mut_ptr(), limit);
            let info = info.assume_init();
            (number, info.si_code, info.si_pid())
        };
        let has_it = match code {
            libc::SI_KERNEL => FROM_TERMINAL.contains(&number),
            _ => Some(sender) == child.map(Pid::as_raw_pid),
        };
        self.ending = self.ending.or(ENDING.contains(&number).then_some(number));
        Signal::from_named_raw(number).filter(|_| !has_it && number != libc::SIGCHLD)
    }
}

/// Dies of the signal that the child died of, or else returns the status to exit with.
pub fn end_like(status: ExitStatus) -> u8 {
    let Some(signal) = status.signal() else {
        return status.code().unwrap_or_default() as u8;
    };
    // Our core would overwrite the child's.
    let _ = process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
    set_action(signal, libc::SIG_DFL);
    change_mask(libc::SIG_UNBLOCK, &set_of([signal]));
    // SAFETY: the signal has no handler.
    unsafe { libc::raise(signal) };
    // A container's first process is immune, and says it the way a shell does.
    128 + signal as u8
}

fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: the set is initialised before signals are added to it.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}

/// Returns the mask as it was.
fn change_mask(how: c_int, set: &sigset_t) -> sigset_t {
    let mut old = set_of([]);
    // SAFETY: both sets are initialised.
    unsafe { libc::sigprocmask(how, set, ptr::from_mut(&mut old)) };
    old
}

/// Returns the action as it was.
fn set_action(signal: c_int, action: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: callers pass `SIG_DFL`, or what an earlier call returned for the same signal.
    unsafe { libc::signal(signal, action) }
}
