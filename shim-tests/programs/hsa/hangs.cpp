// Planted hangs and faults, and healthy jobs that could be mistaken for them.

#include <pthread.h>

#include <deque>
#include <thread>

#include "process.h"
#include "raw_hsa.h"

// stuck_kernel GPU: wait_for ends five times on every GPU, then never on this one. The others wait for it.
SCENARIO(stuck_kernel) {
    std::deque<Gpu> gpus(1);
    while (gpus.size() < Gpu::agents(HSA_DEVICE_TYPE_GPU).size()) gpus.emplace_back(gpus.size());
    std::deque<Module> modules;
    hsa_signal_t done = new_signal();
    for (Gpu &gpu : gpus) {
        Module &kernels = modules.emplace_back(gpu);
        Queue queue(gpu);
        auto wait_for = [&](uint32_t target) { return kernels.call("wait_for", gpu.shared<uint32_t>(), target).over({6, 2, 1}, {3, 1, 1}); };
        queue.submit(wait_for(0), 5);
        queue.finish();
        if (&gpu == &gpus[number(0, 0)]) {
            queue.submit(kernels.call("stage_a", uint64_t(0)));
            queue.submit(wait_for(1));
            queue.submit(kernels.call("stage_b", uint64_t(0)), 2);
            queue.submit(barrier().completing(done));
        } else {
            queue.submit(barrier({done}));
            queue.submit(kernels.call("stage_c", uint64_t(0)));
        }
    }
    announce_planted();
    wait(done);
}

// forgotten_signal and|or|copy: work waits for a signal that the thread "loader" made and never sets.
SCENARIO(forgotten_signal) {
    Session session;
    hsa_signal_t forgotten, done = new_signal();
    std::thread([&] {
        OK(pthread_setname_np(pthread_self(), "loader"));
        forgotten = new_signal();
    }).join();
    measure("signal", forgotten.handle);
    session.submit_stages(4);
    const std::string waiter = argument(0);
    if (waiter == "copy") {
        hsa_signal_t copied = new_signal();
        Gpu &gpu = session.gpu;
        OK(hsa_amd_memory_async_copy(gpu.device_memory(4096), gpu.agent, gpu.shared<char>(4096), gpu.cpu, 4096, 1, &forgotten, copied));
        session.queue.submit(barrier({copied}));
    } else {
        session.queue.submit(barrier({forgotten}, waiter == "or" ? HSA_PACKET_TYPE_BARRIER_OR : HSA_PACKET_TYPE_BARRIER_AND));
    }
    session.queue.submit(session.kernels.call("empty").completing(done));
    announce_planted();
    wait(done);
}

// Three queues on two GPUs, each waiting for a kernel of the next.
SCENARIO(cycle) {
    Gpu gpus[] = {Gpu(0), Gpu(1)};
    Module kernels[] = {Module(gpus[0]), Module(gpus[1])};
    const hsa_signal_t signals[] = {new_signal(), new_signal(), new_signal()};
    const char *names[] = {"stage_a", "stage_b", "stage_c"};
    for (int i = 0; i < 3; i++) {
        Queue queue(gpus[i % 2]);
        queue.submit(kernels[i % 2].call("empty"), 3);
        queue.submit(barrier({signals[(i + 1) % 3]}));
        queue.submit(kernels[i % 2].call(names[i], uint64_t(0)).completing(signals[i]));
    }
    announce_planted();
    wait(signals[0]);
}

// third_faults overrun|freed|packet: of five kernels, the third misuses a 4 MiB buffer or is malformed.
SCENARIO(third_faults) {
    forbid_core_dumps();
    Session session;
    const std::string mistake = argument(0);
    const size_t size = 4 << 20;
    char *buffer = static_cast<char *>(session.gpu.device_memory(size));
    Packet third = session.kernels.call("store", buffer + (mistake == "overrun" ? size + 64 : 8192), 1u);
    if (mistake == "freed") OK(hsa_amd_memory_pool_free(buffer));
    if (mistake == "packet") third.dispatch.workgroup_size_x = 0;
    measure("buffer", uintptr_t(buffer));
    hsa_signal_t gate = new_signal(), done = new_signal();
    session.queue.submit(barrier({gate}));
    session.submit_stages(2);
    session.queue.submit(third);
    session.queue.submit(session.kernels.call("stage_c", uint64_t(0)));
    session.queue.submit(session.kernels.call("stage_d", uint64_t(0)).completing(done));
    set(gate, 0);
    wait(done);
}

// locked_faults plain|pool|unlocked: a kernel stores past 3 MiB of locked host memory, or into it once it is unlocked.
SCENARIO(locked_faults) {
    forbid_core_dumps();
    Session session;
    const std::string how = argument(0);
    const size_t size = 3 << 20;
    void *host = aligned_alloc(4096, 2 * size), *buffer;
    hsa_signal_t done = new_signal();
    for (int i = 0; i < 2; i++) {
        if (how == "pool") OK(hsa_amd_memory_lock_to_pool(host, size, &session.gpu.agent, 1, session.gpu.host_pool, 0, &buffer));
        else OK(hsa_amd_memory_lock(host, size, &session.gpu.agent, 1, &buffer));
    }
    measure("buffer", uintptr_t(buffer));
    Packet store = session.kernels.call("store", static_cast<char *>(buffer) + (how == "unlocked" ? 8192 : size), 1u);
    // The runtime counts locks, so the first unlock releases nothing.
    OK(hsa_amd_memory_unlock(host));
    if (how == "unlocked") OK(hsa_amd_memory_unlock(host));
    session.queue.submit(store.completing(done));
    wait(done);
}

// Runs 21 kernels, which no signal of the program's follows, and then does nothing.
SCENARIO(goes_idle) {
    Session session;
    uint32_t *counter = session.gpu.shared<uint32_t>();
    session.submit_stages(20);
    session.queue.submit(session.kernels.call("post", counter));
    while (__atomic_load_n(counter, __ATOMIC_ACQUIRE) == 0) sleep_ms(1);
    announce_planted();
    sleep_for_ever();
}

// Minutes of short kernels, all submitted at once. A second queue and the host wait for the last.
SCENARIO(long_backlog) {
    Session session(16384);
    Queue follower(session.gpu);
    Packet kernel = session.kernels.call("stage_a", milliseconds(200));
    hsa_signal_t produced = new_signal(), done = new_signal();
    session.queue.submit(kernel, 4000);
    session.queue.submit(barrier().completing(produced));
    follower.submit(barrier({produced}));
    follower.submit(session.kernels.call("empty").completing(done));
    announce_planted();
    wait(done);
}

// Stalls in a kernel until the cue "first", then at a barrier until the cue "second".
SCENARIO(stalls_twice) {
    Session session;
    uint32_t *flag = session.gpu.shared<uint32_t>();
    hsa_signal_t done = new_signal(), gate = new_signal();
    session.queue.submit(session.kernels.call("wait_for", flag, 1u).completing(done));
    await_cue("first");
    __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
    wait(done);
    session.queue.submit(barrier({gate}));
    session.submit_stages(4);
    await_cue("second");
    set(gate, 0);
    session.close();
}
