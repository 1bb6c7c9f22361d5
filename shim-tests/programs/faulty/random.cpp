// A program whose own clock_gettime fails once on the shim's thread. Rust's standard library
// panics on that, which is how an internal error is had without a test switch in the shim.

#include <sys/prctl.h>
#include <sys/syscall.h>

#include <cerrno>
#include <ctime>

#include "process.h"
#include "raw_hsa.h"

static std::atomic<bool> should_fail;

extern "C" int clock_gettime(clockid_t clock, timespec *time) noexcept {
    char thread[16] = "";
    if (should_fail && clock == CLOCK_MONOTONIC) prctl(PR_GET_NAME, thread);
    if (strcmp(thread, "hsatap") != 0) return syscall(SYS_clock_gettime, clock, time);
    should_fail = false;
    errno = EINVAL;
    return -1;
}

// internal_error KERNELS: 8 kernels, the error, and on the cue "go on" many more than the queue holds.
SCENARIO(internal_error) {
    Session session(64);
    uint32_t *counter = session.gpu.shared<uint32_t>();
    Packet kernel = session.kernels.call("post", counter);
    session.queue.submit(kernel, 8);
    session.queue.finish();
    should_fail = true;
    await_cue("go on");
    session.queue.submit(session.kernels.call("stage_a", milliseconds(50)));
    session.queue.submit(kernel, number(0, 1000));
    session.queue.finish();
    CHECK(*counter == 8 + number(0, 1000));
    session.close();
}
