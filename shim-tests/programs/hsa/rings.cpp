// Full rings, and slots that are published late.

#include <unistd.h>

#include <thread>

#include "raw_hsa.h"

static void check_drained(const Queue &queue) {
    while (hsa_queue_load_read_index_scacquire(queue.raw) != hsa_queue_load_write_index_scacquire(queue.raw)) sched_yield();
}

// flood COUNT: one thread overfills a blocked queue; another releases it once the first has stalled.
SCENARIO(flood) {
    Session session;
    hsa_signal_t gate = new_signal();
    session.queue.submit(barrier({gate}));
    std::thread releaser([&] {
        uint64_t before, after = 0;
        do {
            before = after;
            sleep_ms(20);
            after = hsa_queue_load_write_index_scacquire(session.queue.raw);
        } while (!session.queue.was_full || after != before);
        set(gate, 0);
    });
    session.submit_stages(number(0, 20000));
    releaser.join();
    check_drained(session.queue);
    session.close();
}

// The ring has room for all of this, so the thread may count on getting to the release.
SCENARIO(self_release) {
    Session session;
    hsa_signal_t gate = new_signal();
    session.queue.submit(barrier({gate}));
    session.submit_stages(1000);
    set(gate, 0);
    check_drained(session.queue);
    session.close();
}

// One thread rings the doorbell past a slot that another has reserved and not yet written.
SCENARIO(late_slot) {
    Session session;
    uint32_t *cell = session.gpu.shared<uint32_t>();
    uint64_t slot = session.queue.reserve();
    measure("first_thread", gettid());
    std::thread([&] {
        measure("second_thread", gettid());
        session.queue.submit(session.kernels.call("post", cell));
    }).join();
    sleep_ms(100);
    CHECK(__atomic_load_n(cell, __ATOMIC_ACQUIRE) == 0);
    session.queue.write(slot, session.kernels.call("store", cell, 41u));
    session.queue.ring(slot);
    session.queue.finish();
    CHECK(*cell == 42);
}
