// A program whose own getrandom fails on the watchdog's thread. Rust's standard library panics on
// that, which is how an internal error is had without a test switch in the shim.

#include <sys/prctl.h>
#include <sys/syscall.h>

#include <cerrno>

#include "process.h"
#include "raw_hsa.h"

static std::atomic<bool> should_fail;

extern "C" ssize_t getrandom(void *buffer, size_t size, unsigned flags) {
    char thread[16] = "";
    if (should_fail) prctl(PR_GET_NAME, thread);
    if (strcmp(thread, "hsatap-watchdog") != 0) return syscall(SYS_getrandom, buffer, size, flags);
    errno = EIO;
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
