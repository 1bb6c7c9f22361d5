// Jobs that go through more names than a trace can hold, or that outlast what is done to them.

#include <csignal>
#include <optional>
#include <thread>

#include "raw_hsa.h"
#include "steering.h"

// weeks STEPS KERNELS SHAPES: each step has a label of its own, and that many kernels. The nth kernel
// has a grid of 1 + n % SHAPES. A step's last is `stage_<letter>`, from a module that lasts ten steps.
// Every tenth step has a thread of its own. In the step after the last, a kernel hangs.
SCENARIO(weeks) {
    const uint64_t steps = number(0, 100), per_step = number(1, 100), shapes = number(2, 1000);
    Session session(4096);
    Packet plain = session.kernels.call("empty"), staged = session.kernels.call("stage_a", uint64_t(0));
    std::optional<Module> module;
    hsa_signal_t done = new_signal();
    auto open_ranges = [](uint64_t step) {
        roctxRangePushA(("step " + std::to_string(step)).c_str());
        roctxRangePushA("backward");
    };
    auto run_step = [&](uint64_t step) {
        open_ranges(step);
        for (uint64_t n = step * per_step + 1; n < (step + 1) * per_step; n++) {
            session.queue.submit(plain.over({uint32_t(1 + (n - 1) % shapes), 1, 1}, {256, 1, 1}));
        }
        session.queue.submit(staged.completing(step % 10 == 9 ? done : hsa_signal_t{}));
        roctxRangePop(), roctxRangePop();
    };
    roctxRangePushA("job");
    for (uint64_t step = 0; step < steps; step += 10) {
        const char letter = 'e' + step / 10 % 20;
        module.emplace(Module::renamed(session.gpu, letter));
        staged.dispatch.kernel_object = module->kernel_object(std::string("stage_") + letter);
        set(done, 1);
        std::thread(run_step, step).join();
        for (uint64_t later = 1; later < 10; later++) run_step(step + later);
        wait(done);
        OK(hsa_amd_memory_pool_free(session.gpu.device_memory(4096 + step % 7 * 4096)));
        module->unload();
        if (step % (steps / 10) == 0) measure_anonymous_memory();
    }
    measure_anonymous_memory();
    open_ranges(steps);
    set(done, 1);
    session.queue.submit(session.kernels.call("wait_for", session.gpu.shared<uint32_t>(), 1u).completing(done));
    announce_planted();
    wait(done);
}

// A kernel runs for ever on one queue. Another then stalls until the cue "go on".
SCENARIO(stalls_beside_a_persistent_kernel) {
    Session session;
    Queue server(session.gpu);
    server.submit(session.kernels.call("rendezvous", session.gpu.shared<uint32_t>(), 2u));
    await_cue("stall");
    uint32_t *flag = session.gpu.shared<uint32_t>();
    session.queue.submit(session.kernels.call("wait_for", flag, 1u));
    await_cue("go on");
    add_one(flag);
    sleep_for_ever();
}

// A kernel that ends on the cue "go on", for a test that stops the process meanwhile.
SCENARIO(one_long_kernel) {
    Session session;
    uint32_t *flag = session.gpu.shared<uint32_t>();
    session.queue.submit(session.kernels.call("wait_for", flag, 1u));
    meet_test("go on");
    add_one(flag);
    session.close();
}

// Copies in and out as OpenMP's runtime makes them, with the GPU named for both ends.
SCENARIO(copies_by_the_gpu) {
    Gpu gpu;
    const size_t size = 1 << 16;
    void *device = gpu.device_memory(size), *host = gpu.shared<char>(size), *locked;
    OK(hsa_amd_memory_lock(aligned_alloc(4096, size), size, &gpu.agent, 1, &locked));
    for (auto [to, from] : {std::pair{device, host}, {host, device}, {device, locked}}) {
        hsa_signal_t done = new_signal();
        OK(hsa_amd_memory_async_copy(to, gpu.agent, from, gpu.agent, size, 0, nullptr, done));
        wait(done);
    }
}

// A kernel writes to a buffer that was freed thousands of frees ago, next to one that is live.
SCENARIO(uses_a_long_freed_buffer) {
    forbid_core_dumps();
    Session session;
    const size_t size = 4 << 20;
    void *old = session.gpu.device_memory(size), *small = session.gpu.device_memory(4096);
    session.gpu.device_memory(16 * size);
    const Packet store = session.kernels.call("store", old, 1u);
    hsa_signal_t done = new_signal();
    OK(hsa_amd_memory_pool_free(old));
    for (int i = 0; i < 5000; i++) OK(hsa_amd_memory_pool_free(session.gpu.device_memory(4096)));
    OK(hsa_amd_memory_pool_free(small));
    session.queue.submit(Packet(store).completing(done));
    wait(done);
}

// asks_about_itself TOOL: prints the state that the tool gives it: at first, after it has closed the
// trace's descriptors, and, from a forked child that outlives it, after it has been killed.
SCENARIO(asks_about_itself) {
    const std::string ask = std::string(argument(0)) + " explain --json | grep -o '\"state\": *\"[a-z-]*'";
    auto await_state = [&](const char *state) {
        for (int tries = 0; system((ask + " | grep " + state).c_str()) != 0; tries++) CHECK(tries < 500);
    };
    Session session;
    await_state("running");
    for (int file = 3; file < 256; file++) {
        char target[4096] = {};
        const std::string link = "/proc/self/fd/" + std::to_string(file);
        if (readlink(link.c_str(), target, sizeof target - 1) > 0 && strstr(target, "hsatap.out/")) close(file);
    }
    await_state("running");
    if (fork() != 0) raise(SIGKILL);
    await_state("cut-short");
    _exit(0);
}
