// Waits with a short timeout, repeated. Each scenario ends up behind a kernel that never ends.

#include <dlfcn.h>
#include <time.h>

#include "process.h"
#include "raw_hsa.h"

static uint64_t boot_ns() {
    timespec now;
    OK(clock_gettime(CLOCK_BOOTTIME, &now));
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

/// hsa_amd_signal_wait_all takes the same arguments. ROCr 7.2, which has it, crashes when a wait for any times out.
static auto wait_for_several() {
    void *wait_all = dlsym(RTLD_DEFAULT, "hsa_amd_signal_wait_all");
    return wait_all ? reinterpret_cast<decltype(&hsa_amd_signal_wait_any)>(wait_all) : hsa_amd_signal_wait_any;
}

/// A kernel that runs until it is released, and waits of 2 ms for it, of the kind that the first argument names.
struct Waiter {
    Session session;
    uint32_t *releases = session.gpu.shared<uint32_t>();
    hsa_signal_t done = new_signal();
    const bool is_for_several = std::string(argument(0)) == "several";
    uint64_t ticks_per_second;

    Waiter() {
        OK(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, &ticks_per_second));
        launch();
    }

    void launch() { session.queue.submit(session.kernels.call("wait_for", releases, *releases + 1).completing(done)); }

    void wait_briefly() {
        hsa_signal_condition_t condition = HSA_SIGNAL_CONDITION_EQ;
        hsa_signal_value_t wanted = 0, found;
        const uint64_t timeout = ticks_per_second / 500;
        if (is_for_several) wait_for_several()(1, &done, &condition, &wanted, timeout, HSA_WAIT_STATE_BLOCKED, &found);
        else hsa_signal_wait_scacquire(done, condition, wanted, timeout, HSA_WAIT_STATE_BLOCKED);
    }

    [[noreturn]] void wait_for_ever() {
        measure("began_ns", boot_ns());
        announce_planted();
        for (;;) wait_briefly();
    }
};

// waits_in_slices one|several
SCENARIO(waits_in_slices) { Waiter().wait_for_ever(); }

// polls_first one|several: before it waits in earnest, it spends longer between its waits than in them.
SCENARIO(polls_first) {
    Waiter waiter;
    for (int i = 0; i < 10; i++) {
        const uint64_t before_ns = boot_ns();
        waiter.wait_briefly();
        usleep(2 * (boot_ns() - before_ns) / 1000);
    }
    waiter.wait_for_ever();
}

// waits_anew one|several: the last wait for a first kernel times out, and its signal then serves a second.
SCENARIO(waits_anew) {
    Waiter waiter;
    for (int i = 0; i < 50; i++) waiter.wait_briefly();
    __atomic_store_n(waiter.releases, 1, __ATOMIC_RELEASE);
    while (hsa_signal_load_scacquire(waiter.done) != 0) sched_yield();
    set(waiter.done, 1);
    waiter.launch();
    waiter.wait_for_ever();
}
