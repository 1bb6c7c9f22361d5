// Forks whenever the shim walks the loader's list. A walk holds a lock that a child's dlopen needs,
// and holds it much longer here than it really does.
//
// It is a program of its own because it replaces dl_iterate_phdr.

#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <sys/wait.h>

#include <functional>
#include <thread>

#include "raw_hsa.h"
#include "steering.h"

using Visitor = int(dl_phdr_info *, size_t, void *);

static std::atomic<bool> is_watching, is_fork_wanted;

/// Runs with the loader's lock held. A fork that waits for the walk cannot be seen, so the hold is bounded.
static void invite_a_fork() {
    is_fork_wanted = true;
    for (int i = 0; i < 20 && is_fork_wanted; i++) sleep_ms(1);
}

/// The unwinder walks for the shim too, before glibc 2.35.
static bool walks_for_the_shim(Visitor *visitor) {
    Dl_info found;
    return dladdr((void *)visitor, &found) && (strstr(found.dli_fname, "libhsatap") || strstr(found.dli_fname, "libgcc_s"));
}

extern "C" int dl_iterate_phdr(Visitor *visitor, void *data) {
    static const auto real = (int (*)(Visitor *, void *))dlsym(RTLD_NEXT, "dl_iterate_phdr");
    if (is_watching && walks_for_the_shim(visitor)) {
        real([](dl_phdr_info *, size_t, void *) { return invite_a_fork(), 1; }, nullptr);
    } else {
        // The runtime's own walks would hang a child untraced too.
        while (is_fork_wanted) sleep_ms(1);
    }
    return real(visitor, data);
}

static void fork_and_load() {
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(20);
        dlopen("libresolv.so.2", RTLD_NOW);
        _exit(0);
    }
    is_fork_wanted = false;
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    // Any other failure comes from a fork in the middle of the runtime's own dlopen.
    const bool hung = WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM;
    CHECK(!hung);
}

/// Runs the activity on a new thread.
static void fork_during(const std::function<void()> &activity) {
    std::atomic<bool> done{false};
    is_watching = true;
    std::thread worker([&] { activity(), done = true; });
    uint64_t forks = 0;
    while (!done || is_fork_wanted) {
        if (is_fork_wanted) fork_and_load(), forks++;
        else usleep(100);
    }
    is_watching = false;
    worker.join();
    measure("forks", forks);
}

SCENARIO(roctx_calls) {
    fork_during([] { roctxRangePushA("range"), roctxRangePop(), roctxProfilerPause(0); });
}

SCENARIO(first_start) {
    fork_during([] { OK(hsa_init()); });
}

SCENARIO(first_call_of_a_thread) {
    Session session;
    fork_during([] { wait(new_signal(0)); });
}

SCENARIO(launches) {
    Session session;
    const Packet kernel = session.kernels.call("empty");
    fork_during([&] {
        session.queue.submit(kernel);
        session.submit_stages(4);
        session.queue.finish();
    });
}

SCENARIO(new_queues) {
    Gpu gpu;
    fork_during([&] {
        for (int i = 0; i < 3; i++) Queue(gpu).finish();
    });
}
