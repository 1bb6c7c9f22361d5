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

// Older HIP rings so for a graph. Each batch of 100 must end without a further doorbell.
SCENARIO(batches_rung_with_first_index) {
    Session session;
    Packet kernel = session.kernels.call("stage_a", uint64_t(0));
    hsa_signal_t done = new_signal();
    for (int round = 0; round < 30; round++) {
        set(done, 1);
        const uint64_t first = session.queue.reserve(100);
        for (uint64_t i = 0; i < 100; i++) session.queue.write(first + i, kernel.completing(i == 99 ? done : hsa_signal_t{}));
        session.queue.ring(first);
        wait(done);
    }
    session.close();
}

// The newest HIP reserves a whole graph at once, and writes it piece by piece as slots come free.
SCENARIO(batch_larger_than_the_ring) {
    constexpr uint64_t COUNT = 3500, PIECE = 250;
    Session session;
    Queue &queue = session.queue;
    CHECK(COUNT > 3 * queue.raw->size);
    const Packet kernels[] = {session.kernels.call("stage_a", uint64_t(0)), session.kernels.call("stage_b", uint64_t(0))};
    const uint64_t first = hsa_queue_add_write_index_screlease(queue.raw, COUNT);
    for (uint64_t next = first; next < first + COUNT; next += PIECE) {
        while (next + PIECE >= hsa_queue_load_read_index_scacquire(queue.raw) + queue.raw->size) sched_yield();
        for (uint64_t i = 0; i < PIECE; i++) queue.write(next + i, kernels[next / PIECE % 2]);
        queue.ring(next + PIECE - 1);
    }
    session.close();
}

// Packets pile up behind a blocked GPU, across the ring's end, until the ring is full.
SCENARIO(wrapping_backlog) {
    Session session;
    const Packet kernel = session.kernels.call("stage_a", uint64_t(0));
    hsa_signal_t gate = new_signal();
    submit_batch(session.queue, kernel, 600);
    session.queue.finish();
    session.queue.submit(barrier({gate}));
    std::thread releaser([&] {
        while (!session.queue.was_full) sched_yield();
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
