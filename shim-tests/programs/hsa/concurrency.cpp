// Many queues, threads and code objects at once.

#include <deque>
#include <set>
#include <thread>

#include "raw_hsa.h"

// Like a collective: no kernel ends before all eight have started. The queues are spread over the GPUs.
SCENARIO(rendezvous) {
    Gpu first;
    std::vector<hsa_agent_t> agents = Gpu::agents(HSA_DEVICE_TYPE_GPU);
    uint32_t *arrived;
    OK(hsa_amd_memory_lock(new uint32_t(0), sizeof *arrived, agents.data(), agents.size(), (void **)&arrived));
    std::deque<Gpu> gpus;
    std::deque<Module> modules;
    std::deque<Queue> queues;
    for (size_t i = 0; i < 8; i++) {
        Gpu &gpu = gpus.emplace_back(i % agents.size());
        queues.emplace_back(gpu).submit(modules.emplace_back(gpu).call("rendezvous", arrived, 8u));
    }
    for (Queue &queue : queues) queue.finish();
}

// Thread i loads `stage_<p + i>` on GPU i, runs it ten times and unloads it, five times over.
SCENARIO(thread_per_gpu) {
    OK(hsa_init());
    std::vector<std::thread> threads;
    for (size_t i = 0; i < 4; i++) {
        threads.emplace_back([i] {
            Gpu gpu(i);
            Queue queue(gpu);
            char letter = 'p' + i;
            for (int round = 0; round < 5; round++) {
                Module module = Module::renamed(gpu, letter);
                queue.submit(module.call(std::string("stage_") + letter, microseconds(10)), 10);
                queue.finish();
                module.unload();
            }
        });
    }
    for (std::thread &thread : threads) thread.join();
}

// queue_churn ROUNDS: queues with one stage_a each come and go, while two threads submit 50 kernels a round.
SCENARIO(queue_churn) {
    Session session;
    const uint64_t rounds = number(0, 40);
    std::atomic<uint64_t> begun{0};
    Packet brief = session.kernels.call("stage_a", uint64_t(0)), steady = session.kernels.call("empty");
    auto keep_submitting = [&] {
        Queue queue(session.gpu);
        for (uint64_t round = 0; round < rounds; round++) {
            while (begun <= round) sched_yield();
            queue.submit(steady, 50);
        }
        queue.finish();
        queue.destroy();
    };
    std::thread one(keep_submitting), other(keep_submitting);
    for (uint64_t round = 0; round < rounds; round++) {
        Queue queue(session.gpu, 64);
        queue.submit(brief);
        queue.finish();
        begun++;
        queue.destroy();
    }
    one.join();
    other.join();
    session.close();
}

// Loads, runs and unloads stage_e to stage_z in turn, so that several get one address.
SCENARIO(reloaded_modules) {
    Gpu gpu;
    Queue queue(gpu);
    std::set<uint64_t> addresses;
    bool reused = false;
    for (char letter = 'e'; letter <= 'z'; letter++) {
        Module module = Module::renamed(gpu, letter);
        Packet packet = module.call(std::string("stage_") + letter, uint64_t(0));
        reused |= !addresses.insert(packet.dispatch.kernel_object).second;
        queue.submit(packet);
        queue.finish();
        module.unload();
    }
    CHECK(reused);
}
