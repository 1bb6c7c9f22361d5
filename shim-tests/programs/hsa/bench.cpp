// The raw HSA workloads of scripts/bench. The first argument of each is a number of kernels.

#include <filesystem>
#include <fstream>
#include <thread>

#include "process.h"
#include "raw_hsa.h"
#include "timing.h"

/// The size of HIP's queues.
constexpr uint32_t SLOTS = 16384;

/// The intercept queues of ROCr 5 and 7.2 crash when their ring fills, and the pass-through must survive too.
static void submit_in_bursts(Queue &queue, const Packet &kernel, uint64_t count) {
    for (uint64_t burst; (burst = std::min<uint64_t>(count, SLOTS / 4)); count -= burst) {
        queue.submit(kernel, burst);
        queue.finish();
    }
}

static void run_back_to_back(Queue &queue, const Packet &kernel, uint64_t count) {
    if (number(1, 0)) return submit_in_bursts(queue, kernel, count);
    queue.submit(kernel, count);
    queue.finish();
}

// bench_back_to_back KERNELS [IN_BURSTS]
SCENARIO(bench_back_to_back) {
    Session session(SLOTS);
    const Packet kernel = session.kernels.call("empty");
    time_kernels(number(0, 0), [&](uint64_t count) { run_back_to_back(session.queue, kernel, count); });
    session.close();
}

SCENARIO(bench_submit_and_wait) {
    Session session(SLOTS);
    const hsa_signal_t done = new_signal();
    const Packet kernel = session.kernels.call("empty").completing(done);
    time_kernels(number(0, 0), [&](uint64_t count) {
        while (count--) {
            hsa_signal_silent_store_relaxed(done, 1);
            session.queue.submit(kernel);
            hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_ACTIVE);
        }
    });
    session.close();
}

static void from_two_threads(Session &session, Queue &second_queue) {
    const Packet kernel = session.kernels.call("empty");
    time_kernels(number(0, 0), [&](uint64_t count) {
        std::thread second([&] { run_back_to_back(second_queue, kernel, count / 2); });
        run_back_to_back(session.queue, kernel, count - count / 2);
        second.join();
    });
    session.close();
}

SCENARIO(bench_own_queues) {
    Session session(SLOTS);
    Queue second(session.gpu, SLOTS);
    from_two_threads(session, second);
}

SCENARIO(bench_shared_queue) {
    Session session(SLOTS);
    from_two_threads(session, session.queue);
}

/// Timed from outside, start-up and exit included.
SCENARIO(bench_10_us) {
    Session session(SLOTS);
    run_back_to_back(session.queue, session.kernels.call("stage_a", microseconds(10)), number(0, 0));
    measure("all_kernels", number(0, 0));
    session.close();
}

/// What callgrind counts. It sleeps where the others spin, so that waiting adds next to nothing.
extern "C" [[gnu::noinline]] void submit_paced(Queue &queue, const Packet &kernel, hsa_signal_t done) {
    for (uint64_t burst = 0; burst < number(0, 0) / 4000; burst++) {
        set(done, 1);
        queue.submit(kernel, 4000);
        queue.submit(barrier().completing(done));
        while (hsa_signal_load_scacquire(done) != 0) sleep_ms(1);
    }
}

SCENARIO(bench_paced) {
    Session session(SLOTS);
    submit_paced(session.queue, session.kernels.call("empty"), new_signal());
    session.close();
}

// bench_memory KERNELS QUEUES [FULL]: with FULL, each ring is also filled to the brim once.
SCENARIO(bench_memory) {
    Gpu gpu;
    Module kernels(gpu);
    const Packet kernel = kernels.call("empty");
    for (uint64_t made = 0; made < number(1, 1); made++) {
        Queue queue(gpu, SLOTS);
        if (number(2, 0)) {
            const hsa_signal_t gate = new_signal();
            queue.submit(barrier({gate}));
            queue.submit(kernel, SLOTS - 64);
            set(gate, 0);
        }
        submit_in_bursts(queue, kernel, number(0, 0) / number(1, 1));
    }
    measure_anonymous_memory();
}

/// The processor time of the shim's threads, in ns.
static uint64_t shim_time() {
    uint64_t total = 0;
    for (const auto &thread : std::filesystem::directory_iterator("/proc/self/task")) {
        uint64_t ns = 0;
        std::ifstream(thread.path() / "schedstat") >> ns;
        if (read_file(thread.path() / "comm").rfind("hsatap", 0) == 0) total += ns;
    }
    return total;
}

// bench_resting KERNELS: that many wait behind one long kernel; with none the job is idle.
SCENARIO(bench_resting) {
    constexpr unsigned MILLISECONDS = 3000;
    Session session(SLOTS);
    uint32_t *released = session.gpu.shared<uint32_t>();
    if (number(0, 0)) session.queue.submit(session.kernels.call("wait_for", released, uint32_t(1)));
    session.queue.submit(session.kernels.call("empty"), number(0, 0));
    const uint64_t before = shim_time();
    sleep_ms(MILLISECONDS);
    measure("shim_ns", shim_time() - before);
    measure("ns", MILLISECONDS * 1000000ull);
    __atomic_store_n(released, 1, __ATOMIC_RELEASE);
    session.close();
}
