// Unusual habits of programs, which ranges and tags must not turn into failures.

#include <dlfcn.h>
#include <signal.h>
#include <sys/wait.h>

#include <cerrno>
#include <thread>

#include "raw_hsa.h"
#include "steering.h"

// Fills each slot first and stores the write index afterwards, as the HSA samples do.
SCENARIO(stores_its_index) {
    Session session;
    Queue &queue = session.queue;
    for (int round = 0; round < 3; round++) {
        hsa_signal_t done = new_signal();
        roctxRangePushA("round");
        uint64_t index = hsa_queue_load_write_index_relaxed(queue.raw);
        queue.write(index, session.kernels.call("stage_a", uint64_t(0)).completing(done));
        hsa_queue_store_write_index_screlease(queue.raw, index + 1);
        queue.ring(index);
        wait(done);
        roctxRangePop();
    }
}

// A tag takes slot 0. A lap later a barrier does, whose reserved words the program leaves alone.
SCENARIO(reuses_a_tags_slot) {
    Session session(64);
    Queue &queue = session.queue;
    new_tag(queue.raw, "first lap");
    session.submit_stages(queue.raw->size - 1);
    Packet last = barrier().completing(new_signal());
    uint64_t index = queue.reserve();
    last.barrier.reserved2 = static_cast<Packet *>(queue.raw->base_address)[index % queue.raw->size].barrier.reserved2;
    CHECK(last.barrier.reserved2 != 0);
    queue.write(index, last);
    queue.ring(index);
    wait(last.barrier.completion_signal);
}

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
