// Processes that die, run for long, share a folder or lose their disk.

#include <signal.h>
#include <sys/wait.h>

#include <map>
#include <thread>

#include "process.h"
#include "raw_hsa.h"

// dies HOW: 8 kernels finish. On the cue "die", 3 that cannot end are submitted, and it dies at once.
SCENARIO(dies) {
    const std::map<std::string, void (*)()> deaths = {
        {"kill", [] { raise(SIGKILL); }},
        {"abort", [] { abort(); }},
        {"segfault", [] { *reinterpret_cast<volatile int *>(number(1, 0)) = 1; }},
        {"_exit", [] { _exit(5); }},
        {"exec", [] { execl(own_path().c_str(), "successor", "stages", "4", nullptr); }},
    };
    forbid_core_dumps();
    Session session;
    Packet endless = session.kernels.call("wait_for", session.gpu.shared<uint32_t>(), 1u);
    session.submit_stages(8);
    session.queue.finish();
    await_cue("die");
    session.queue.submit(endless, 3);
    deaths.at(argument(0))();
}

// Until it is killed: one queue of kernels without signals, and one that reuses and destroys its own.
SCENARIO(endless_load) {
    Session session(256);
    Queue other(session.gpu, 64);
    Packet plain = session.kernels.call("empty"), slow = session.kernels.call("stage_a", microseconds(20)), signalled = plain;
    announce_planted();
    std::thread([&] {
        for (hsa_signal_t kept = new_signal();; set(kept, 1)) {
            hsa_signal_t fleeting = new_signal();
            other.submit(Packet(slow).any_order());
            other.submit(signalled.completing(kept));
            other.submit(signalled.completing(fleeting));
            wait(fleeting);
            OK(hsa_signal_destroy(fleeting));
        }
    }).detach();
    for (;;) session.queue.submit(plain);
}

// soak WARM_UP REST: empty kernels, while another queue has had three unfinished ones from the start.
SCENARIO(soak) {
    Session session;
    Queue held(session.gpu);
    held.submit(barrier({new_signal()}));
    held.submit(session.kernels.call("stage_d", uint64_t(0)), 3);
    Packet kernel = session.kernels.call("empty");
    for (int part : {0, 1}) {
        session.queue.submit(kernel, number(part, 1000));
        session.queue.finish();
        measure_anonymous_memory();
    }
}

// large_rings KERNELS: four queues of 16,384 slots run that many each, in turns, then stage_d.
SCENARIO(large_rings) {
    Gpu gpu;
    Module kernels(gpu);
    Queue queues[] = {Queue(gpu, 16384), Queue(gpu, 16384), Queue(gpu, 16384), Queue(gpu, 16384)};
    Packet kernel = kernels.call("empty");
    for (uint64_t done = 0; done < number(0, 1000); done += 1000) {
        for (Queue &queue : queues) {
            queue.submit(kernel, 1000);
            queue.finish();
        }
    }
    for (Queue &queue : queues) {
        queue.submit(kernels.call("stage_d", uint64_t(0)));
        queue.finish();
    }
}

// bursts ROUNDS KERNELS: each round is submitted whole before the GPU may start on it.
SCENARIO(bursts) {
    Session session(16384);
    Packet kernel = session.kernels.call("empty");
    for (uint64_t round = 0; round < number(0, 10); round++) {
        hsa_signal_t gate = new_signal();
        session.queue.submit(barrier({gate}));
        session.queue.submit(kernel, number(1, 1000));
        set(gate, 0);
        session.queue.finish();
    }
    session.close();
}

// disk_fills before|during BYTES KERNELS: no file may grow past BYTES. SIGXFSZ stays fatal.
SCENARIO(disk_fills) {
    auto limit_if = [](const std::string &moment) {
        const rlimit limit{number(1, 0), number(1, 0)};
        if (moment == argument(0)) OK(setrlimit(RLIMIT_FSIZE, &limit));
    };
    limit_if("before");
    Session session;
    uint32_t *counter = session.gpu.shared<uint32_t>();
    session.queue.submit(session.kernels.call("post", counter));
    limit_if("during");
    session.queue.submit(session.kernels.call("empty"), number(2, 2) - 2);
    session.queue.submit(session.kernels.call("post", counter));
    session.queue.finish();
    CHECK(*counter == 2);
    await_cue("end");
    session.close();
}

// Eight processes at once, of which the nth runs n kernels.
SCENARIO(siblings) {
    for (int kernels = 1; kernels <= 8; kernels++) {
        if (fork() != 0) continue;
        Session session;
        session.submit_stages(kernels);
        session.close();
        exit(0);
    }
    for (int status; wait(&status) > 0;) OK(status);
}
