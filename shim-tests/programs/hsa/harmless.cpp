// Unusual habits of programs, which ranges and tags must not turn into failures.

#include <dlfcn.h>
#include <signal.h>
#include <sys/wait.h>

#include <cerrno>
#include <thread>

#include "raw_hsa.h"
#include "steering.h"

// Children pause recording, while a thread of their parent may have been doing the same.
SCENARIO(forks_while_pausing) {
    std::atomic<bool> done{false};
    roctxProfilerPause(0);
    std::thread pauser([&] {
        while (!done) roctxProfilerPause(0);
    });
    for (int round = 0; round < 100; round++) {
        pid_t child = fork();
        if (child == 0) {
            alarm(60);
            _exit(roctxProfilerPause(0));
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    done = true;
    pauser.join();
}

// With no file descriptor to be had, the shim's first call fails to open what it wants to read.
SCENARIO(keeps_errno) {
    const rlimit none{0, 0};
    OK(setrlimit(RLIMIT_NOFILE, &none));
    errno = EDOM;
    roctxRangePushA("first call");
    roctxRangePop();
    CHECK(errno == EDOM);
}

// unloads_roctx LIBRARY: calls roctx with that library loaded for all to see, and again after closing it.
SCENARIO(unloads_roctx) {
    void *library = dlopen(argument(0), RTLD_NOW | RTLD_GLOBAL);
    CHECK(library);
    roctxRangePushA("loaded");
    OK(dlclose(library));
    roctxRangePushA("closed");
}
