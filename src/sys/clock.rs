//! The host's clocks.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// The cycle counter at start-up, or 0 where it is not steady and `CLOCK_BOOTTIME` serves instead.
static FIRST_CYCLE: AtomicU64 = AtomicU64::new(0);
static FIRST_NS: AtomicU64 = AtomicU64::new(0);

/// Starts [`tick`] at 0.
pub fn start() {
    FIRST_NS.store(boot_ns(), Relaxed);
    FIRST_CYCLE.store(if has_steady_cycles() { cycles() } else { 0 }, Relaxed);
}

/// The cheapest steady time, in a unit that clock pairs in the trace explain. It fits the trace's
/// 56 bits for more than a year.
#[inline]
pub fn tick() -> u64 {
    match FIRST_CYCLE.load(Relaxed) {
        0 => slow_tick(),
        first => cycles().wrapping_sub(first) >> 2,
    }
}

#[cold]
fn slow_tick() -> u64 {
    boot_ns() - FIRST_NS.load(Relaxed)
}

/// A [`tick`] and the same instant in ns: the closest of a few tries, as a thread may be preempted.
pub fn pair() -> (u64, u64) {
    let [first, second, third] = [(); 3].map(|()| {
        let (before, ns, after) = (tick(), boot_ns(), tick());
        (after.wrapping_sub(before), before.midpoint(after), ns)
    });
    let (_, tick, ns) = first.min(second).min(third);
    (tick, ns)
}

/// `CLOCK_BOOTTIME`, as this process sees it.
pub fn boot_ns() -> u64 {
    read(libc::CLOCK_BOOTTIME)
}

pub fn unix_ns() -> u64 {
    read(libc::CLOCK_REALTIME)
}

/// The kernel's bound on the error of [`unix_ns`], if a time service keeps that clock.
pub fn unix_error_ns() -> Option<u64> {
    // SAFETY: all zeroes is a valid `timex`, and with no mode bits the call only reads.
    let (state, status) = unsafe {
        let mut status: libc::timex = std::mem::zeroed();
        (libc::adjtimex(&mut status), status)
    };
    (0..libc::TIME_ERROR)
        .contains(&state)
        .then_some(status.maxerror as u64 * 1000)
}

fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is a valid place for the result.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The kernel keeps time with the cycle counter only if it is steady and equal on all cores.
fn has_steady_cycles() -> bool {
    let source = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    cfg!(target_arch = "x86_64") && std::fs::read(source).is_ok_and(|name| name == b"tsc\n")
}

#[inline]
fn cycles() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has this instruction.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    0
}
