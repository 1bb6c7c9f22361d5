// Kernels that carry the program's own completion signals.

#include <hsa/amd_hsa_signal.h>
#include <sys/resource.h>

#include "raw_hsa.h"

static void measure_dispatch(const Gpu &gpu, hsa_signal_t signal) {
    hsa_amd_profiling_dispatch_time_t time;
    uint64_t frequency;
    OK(hsa_amd_profiling_get_dispatch_time(gpu.agent, signal, &time));
    OK(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, &frequency));
    measure("start_ns", (unsigned __int128)time.start * 1000000000 / frequency);
    measure("end_ns", (unsigned __int128)time.end * 1000000000 / frequency);
}

// The program times eight kernels itself, four on each kind of signal.
SCENARIO(signal_times) {
    Session session;
    OK(hsa_amd_profiling_set_profiler_enabled(session.queue.raw, 1));
    hsa_signal_t polled;
    OK(hsa_amd_signal_create(1, 0, nullptr, HSA_AMD_SIGNAL_AMD_GPU_ONLY, &polled));
    for (hsa_signal_t signal : {new_signal(), polled}) {
        for (uint64_t length = 1; length <= 4; length++) {
            set(signal, 1);
            session.queue.submit(session.kernels.call("stage_a", milliseconds(length)).completing(signal));
            while (hsa_signal_load_scacquire(signal) != 0) sched_yield();
            measure_dispatch(session.gpu, signal);
        }
    }
    session.close();
}

// signal_reuse ROUNDS: each round loses three kernels' stamps at once, each in another way.
SCENARIO(signal_reuse) {
    Session session;
    Packet a = session.kernels.call("stage_a", uint64_t(0)), b = session.kernels.call("stage_b", uint64_t(0)),
           c = session.kernels.call("stage_c", uint64_t(0));
    auto run = [&](Packet &packet, hsa_signal_t signal) {
        session.queue.submit(packet.completing(signal));
        wait(signal);
    };
    hsa_signal_t kept = new_signal();
    for (uint64_t round = 0; round < number(0, 300); round++) {
        hsa_signal_store_relaxed(kept, 1);
        run(a, kept);
        hsa_signal_silent_store_relaxed(kept, 1);
        run(b, kept);
        hsa_signal_t fleeting = new_signal();
        run(c, fleeting);
        OK(hsa_signal_destroy(fleeting));
    }
    session.close();
}

// Ten kernels in flight count one signal down.
SCENARIO(shared_signal) {
    Session session;
    hsa_signal_t gate = new_signal(), remaining = new_signal(10);
    session.queue.submit(barrier({gate}));
    session.queue.submit(session.kernels.call("empty").completing(remaining), 10);
    set(gate, 0);
    wait(remaining);
    session.close();
}

static long times_asleep() {
    rusage usage;
    OK(getrusage(RUSAGE_THREAD, &usage));
    return usage.ru_nvcsw;
}

// With 20,000 kernels held, a new signal must still get one of the driver's 4,096 events.
SCENARIO(large_backlog) {
    Session session(32768);
    hsa_signal_t gate = new_signal();
    session.queue.submit(barrier({gate}));
    session.submit_stages(20000);

    hsa_signal_t done = new_signal();
    CHECK(reinterpret_cast<amd_signal_t *>(done.handle)->event_mailbox_ptr != 0);
    session.queue.submit(barrier().completing(done));
    long before = times_asleep();
    for (int attempt = 0; attempt < 100 && times_asleep() == before; attempt++)
        CHECK(hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, 50000000, HSA_WAIT_STATE_BLOCKED) == 1);
    CHECK(times_asleep() > before);
    set(gate, 0);
    wait(done);
    session.close();
}

// Calls each kind of entry point another number of times, and prints the numbers.
SCENARIO(counted_calls) {
    Gpu gpu;
#define REPEAT(times, function, ...)                            \
    for (int i = 0; i < times; i++) (void)function(__VA_ARGS__); \
    printf(#function " " #times "\n")
    hsa_queue_t *queues[3];
    hsa_signal_t signals[5];
    REPEAT(3, hsa_queue_create, gpu.agent, 64, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, UINT32_MAX, UINT32_MAX, &queues[i]);
    REPEAT(2, hsa_queue_destroy, queues[i]);
    REPEAT(5, hsa_signal_create, 1, 0, nullptr, &signals[i]);
    REPEAT(6, hsa_signal_store_relaxed, signals[0], i);
    REPEAT(7, hsa_signal_store_screlease, signals[0], 0);
    REPEAT(8, hsa_signal_wait_relaxed, signals[0], HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED);
    REPEAT(9, hsa_signal_wait_scacquire, signals[0], HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED);
    REPEAT(4, hsa_signal_destroy, signals[i]);
#undef REPEAT
}
