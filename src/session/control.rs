//! Which GPUs are recorded and which kernels are serialised, as variables, calls and `hsatap ctl`
//! decide it.

use super::parts::Session;
use crate::config::settings;
use crate::failure::lock;
use crate::record::thread::revise_contexts;
use crate::sys::{Published, clock};
use hsatap_settings::{Serialize, Start};
use hsatap_trace::format::event::Recording;
use std::sync::{Mutex, MutexGuard};

/// A mask that stands for all GPUs, however many there are.
const ALL_GPUS: u64 = u64::MAX;

/// They hold from before the runtime starts until after it has shut down.
struct Choices {
    recorded: u64,
    /// GPUs that a `start` holds until its `stop`.
    claimed: u64,
    serialize: Serialize,
}

impl Choices {
    fn from_settings() -> Self {
        let settings = settings();
        let starts_on = match settings.start {
            Start::On => true,
            Start::Paused => false,
            Start::Window { delay, .. } => delay.is_zero(),
        };
        Self {
            recorded: if starts_on {
                settings.devices.mask()
            } else {
                0
            },
            claimed: 0,
            serialize: settings.serialize.clone(),
        }
    }
}

static CHOICES: Published<Mutex<Choices>> = Published::none();

fn choices() -> MutexGuard<'static, Choices> {
    lock(CHOICES.get_or_init(|| Mutex::new(Choices::from_settings())))
}

/// In a forked child, a thread that was changing the choices is gone and will never unlock them.
/// The child then starts again from the settings.
pub fn after_fork() {
    if CHOICES
        .get()
        .is_some_and(|choices| choices.try_lock().is_err())
    {
        CHOICES.set(None);
    }
}

/// Applies the choices to a runtime that has just started.
pub fn begin_session(session: &Session) {
    let (devices, count) = (&settings().devices, session.gpus.0.len());
    if !devices.is_all() && devices.mask() & !session.gpus.mask() != 0 {
        let text = format!(
            "HSATAP_DEVICES={devices} names a GPU that does not exist: the runtime lists {count}, numbered from 0"
        );
        session
            .recorder
            .warn(hsatap_trace::NoteKind::Warning, &text);
    }
    apply(session, &choices());
}

pub fn pause() {
    let _ = change(|choices| {
        choices.recorded = 0;
        Ok(())
    });
}

pub fn resume() {
    let _ = change(|choices| {
        choices.recorded = settings().devices.mask() | choices.claimed;
        Ok(())
    });
}

/// Claims GPUs and records on them.
pub fn start(mask: u64) -> Result<(), String> {
    change(|choices| {
        if let Some(gpu) = first(check(mask)? & choices.claimed) {
            return Err(format!(
                "GPU {gpu} is still held by an earlier start; stop it first"
            ));
        }
        choices.claimed |= mask;
        choices.recorded |= mask;
        Ok(())
    })
}

/// Stops recording on claimed GPUs, and lets go of them.
pub fn stop(mask: u64) -> Result<(), String> {
    change(|choices| {
        if let Some(gpu) = first(check(mask)? & !choices.claimed) {
            return Err(format!("GPU {gpu} is not held by an earlier start"));
        }
        choices.claimed &= !mask;
        choices.recorded &= !mask;
        Ok(())
    })
}

/// Carries out a command from the trace's control block.
pub fn carry_out(command: &str) -> Result<(), String> {
    let (verb, value) = command.split_once(' ').unwrap_or((command, ""));
    let mask = || {
        value
            .parse()
            .map_err(|_| format!("`{value}` is not a mask of GPUs"))
    };
    match verb {
        "pause" => pause(),
        "resume" => resume(),
        "start" => start(mask()?)?,
        "stop" => stop(mask()?)?,
        "serialize" => change(|choices| {
            choices.serialize = value.parse().map_err(|problem| format!("{problem}"))?;
            Ok(())
        })?,
        _ => {
            return Err(format!(
                "the job's hsatap does not know `{verb}`; use the tool of the same release"
            ));
        }
    }
    Ok(())
}

fn change(edit: impl FnOnce(&mut Choices) -> Result<(), String>) -> Result<(), String> {
    let mut choices = choices();
    edit(&mut choices)?;
    if let Some(session) = Session::current() {
        apply(session, &choices);
    }
    Ok(())
}

fn apply(session: &Session, choices: &Choices) {
    let recorded = choices.recorded & session.gpus.mask();
    let wants_serializing = choices.serialize != Serialize::None;
    session.recorder.set_recorded_gpus(recorded);
    for services in session.services {
        let recording = services.gpu.is_in(recorded);
        // With the new plan submitters ask for this lock, so none gets past the drain unseen.
        let mut gates = lock(services.gates);
        services.plan.change(|plan| {
            (plan.recording, plan.follows_all) = (recording, wants_serializing);
            // Nothing is injected on a GPU that is not recorded.
            let chosen = recording.then(|| choices.serialize.clone());
            plan.serialize = chosen.unwrap_or_default();
        });
        let in_flight = || session.in_flight_on(services.gpu);
        gates.set_serializing(recording && wants_serializing, in_flight);
        if gates.is_busy() {
            session.collector.wake();
        }
    }
    revise_contexts();
    let is_serializing = recorded != 0 && wants_serializing;
    session.recorder.lasting_event(&Recording {
        host_tick: clock::tick(),
        gpu_mask: recorded,
        serializing: is_serializing.into(),
    });
}

/// The GPUs that `mask` means, if it names some and all of them exist.
fn check(mask: u64) -> Result<u64, String> {
    let existing = Session::current().map_or(ALL_GPUS, |session| session.gpus.mask());
    match first(mask & !existing) {
        _ if mask == 0 => Err("the mask names no GPU; bit N stands for GPU N".into()),
        Some(gpu) if mask != ALL_GPUS => Err(format!(
            "there is no GPU {gpu}: the runtime lists {}, numbered from 0",
            existing.count_ones()
        )),
        _ => Ok(mask & existing),
    }
}

fn first(mask: u64) -> Option<u32> {
    (mask != 0).then(|| mask.trailing_zeros())
}
