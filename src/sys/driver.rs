//! The one question that the shim asks the kernel driver itself.

use super::clock;
use std::fs::File;
use std::os::fd::AsRawFd;

/// `AMDKFD_IOC_GET_CLOCK_COUNTERS`, which reads and writes 40 bytes.
const GET_CLOCK_COUNTERS: libc::c_ulong = 0xC028_4B05;
/// The word of its result that holds the driver's `CLOCK_BOOTTIME`.
const SYSTEM_CLOCK: usize = 2;

/// How far this process's `CLOCK_BOOTTIME` is ahead of the driver's, on which the runtime gives all
/// GPU times. A time namespace shifts only the former. Nothing if the driver cannot be asked.
pub fn clock_offset_ns() -> Option<i64> {
    let driver = File::options()
        .read(true)
        .write(true)
        .open("/dev/kfd")
        .ok()?;
    let measure = |_| {
        // With a GPU id of 0 the driver reads no GPU's counter.
        let (mut counters, before_ns) = ([0u64; 5], clock::boot_ns());
        // SAFETY: the buffer has the size that the request states.
        let result = unsafe { libc::ioctl(driver.as_raw_fd(), GET_CLOCK_COUNTERS, &mut counters) };
        let (after_ns, driver_ns) = (clock::boot_ns(), counters[SYSTEM_CLOCK]);
        let offset_ns = match (before_ns..=after_ns).contains(&driver_ns) {
            true => 0,
            false => before_ns.midpoint(after_ns).wrapping_sub(driver_ns) as i64,
        };
        (result == 0).then_some((after_ns - before_ns, offset_ns))
    };
    // The quickest try is the most exact.
    Some((0..3).filter_map(measure).min()?.1)
}
