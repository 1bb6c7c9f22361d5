// Many packets behind one doorbell, as a graph replay makes them.

#include <thread>

#include "raw_hsa.h"

static void submit_batch(Queue &queue, const Packet &packet, uint64_t count) {
    const uint64_t first = queue.reserve(count);
    for (uint64_t i = 0; i < count; i++) queue.write(first + i, packet);
    queue.ring(first + count - 1);
}

// wrapping_batch COUNT: a batch that starts 25 slots before the ring's end, with no wait before it.
SCENARIO(wrapping_batch) {
    Session session(8192);
    submit_batch(session.queue, session.kernels.call("stage_a", uint64_t(0)), 8192 - 25);
    submit_batch(session.queue, session.kernels.call("stage_b", uint64_t(0)), number(0, 50));
    session.close();
}

// A reserved batch whose first half must finish before its second is written.
SCENARIO(batch_in_halves) {
    Session session;
    const Packet kernel = session.kernels.call("stage_a", uint64_t(0));
    hsa_signal_t half_done = new_signal();
    const uint64_t first = session.queue.reserve(1000);
    for (uint64_t i = 0; i < 1000; i++) {
        session.queue.write(first + i, i == 499 ? barrier().completing(half_done) : kernel);
        if (i % 500 == 499) session.queue.ring(first + i), wait(half_done);
    }
    session.close();
}

// Packets pile up behind a blocked hardware ring, and then wrap in one batch on the runtime's thread.
SCENARIO(wrapping_backlog) {
    Session session;
    const Packet kernel = session.kernels.call("stage_a", uint64_t(0));
    hsa_signal_t gate = new_signal();
    submit_batch(session.queue, kernel, 600);
    session.queue.finish();
    session.queue.submit(barrier({gate}));
    std::thread releaser([&] {
        while (!session.queue.was_full) sleep_ms(1);
        sleep_ms(20);
        set(gate, 0);
    });
    session.queue.submit(kernel, 19400);
    releaser.join();
    session.close();
}

// Four threads submit batches of many sizes to one small ring.
SCENARIO(competing_batches) {
    Session session;
    const Packet kernel = session.kernels.call("stage_a", uint64_t(0));
    std::vector<std::thread> threads;
    for (int thread = 0; thread < 4; thread++)
        threads.emplace_back([&] {
            for (int round = 0; round < 10; round++)
                for (uint64_t count : {1, 300, 7, 192}) submit_batch(session.queue, kernel, count);
        });
    for (std::thread &thread : threads) thread.join();
    session.close();
}
