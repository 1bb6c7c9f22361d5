// Ordinary kernels. The real stacks' program has such scenarios too, but needs functions that the stand-in lacks.

#include <thread>

#include "raw_hsa.h"

// stages COUNT
SCENARIO(stages) {
    Session session;
    session.submit_stages(number(0, 8));
    session.close();
}

// 5,000 kernels behind a barrier that opens once the ring is full.
SCENARIO(flood) {
    Session session;
    hsa_signal_t gate = new_signal();
    session.queue.submit(barrier({gate}));
    std::thread releaser([&] {
        while (!session.queue.was_full) sched_yield();
        set(gate, 0);
    });
    session.submit_stages(5000);
    releaser.join();
    session.close();
}
