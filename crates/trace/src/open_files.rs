//! The limit on open files, which is often below the number of a job's ranks.

/// What the process needs beside the traces.
const OTHERS: u64 = 256;

/// Raises the limit, as far as allowed, so that this many traces can be open.
pub fn allow(traces: usize) {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: both calls only use the structure that they are given.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0
            && limit.rlim_cur < traces as u64 + OTHERS
        {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}
