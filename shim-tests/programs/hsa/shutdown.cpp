// Starting the runtime several times over, and shutting it down at awkward moments.

#include <thread>

#include "raw_hsa.h"

// Sees the end of its work without a call that the shim hooks, so only the shut-down can record it.
static void spin_until_zero(hsa_signal_t signal) {
    while (hsa_signal_load_scacquire(signal) != 0) sched_yield();
}

// One kernel, which starts well after its submission. Nothing is released before the shut-down.
SCENARIO(shuts_down_at_once) {
    Session session;
    hsa_signal_t done = new_signal();
    uint64_t index = session.queue.reserve();
    session.queue.write(index, session.kernels.call("stage_a", microseconds(300)).completing(done));
    sleep_ms(1);
    session.queue.ring(index);
    spin_until_zero(done);
    OK(hsa_shut_down());
}

SCENARIO(shuts_down_after_a_copy) {
    Gpu gpu;
    const size_t size = 1 << 16;
    hsa_signal_t done = new_signal();
    OK(hsa_amd_memory_async_copy(gpu.device_memory(size), gpu.agent, gpu.shared<char>(size), gpu.cpu, size, 0, nullptr, done));
    spin_until_zero(done);
    OK(hsa_shut_down());
}

// shuts_down_in_flight DESTROY_QUEUE: 4 kernels have finished, and 100 are held for good.
SCENARIO(shuts_down_in_flight) {
    Session session;
    session.submit_stages(4);
    session.queue.finish();
    session.queue.submit(barrier({new_signal()}));
    session.submit_stages(100);
    if (number(0, 0)) session.queue.destroy();
    OK(hsa_shut_down());
}

/// Gives up `extra` starts of the runtime, each with 4 kernels in flight, and then its own.
static void shut_down_one_by_one(int extra) {
    Session session;
    for (int i = 0; i < extra; i++) {
        hsa_signal_t gate = new_signal();
        session.queue.submit(barrier({gate}));
        session.submit_stages(4);
        OK(hsa_shut_down());
        set(gate, 0);
        session.queue.finish();
        OK(hsa_signal_destroy(gate));
    }
    session.close();
}

SCENARIO(nested_starts) {
    for (int i = 0; i < 4; i++) OK(hsa_init());
    shut_down_one_by_one(4);
}

SCENARIO(racing_starts) {
    std::atomic<int> ready{0};
    std::vector<std::thread> threads;
    for (int i = 0; i < 4; i++) {
        threads.emplace_back([&, i] {
            for (ready++; ready < 4;) sched_yield();
            // ROCr makes its start-up lock on first use, unguarded, so two threads could each make one.
            // It begins to answer once the first holds that lock, long before it loads its tools.
            uint16_t version;
            while (i > 0 && hsa_system_get_info(HSA_SYSTEM_INFO_VERSION_MAJOR, &version) != HSA_STATUS_SUCCESS) {}
            OK(hsa_init());
        });
    }
    for (std::thread &thread : threads) thread.join();
    shut_down_one_by_one(4);
}
