// Threads that share one queue, and get in each other's way.

#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <thread>

#include "raw_hsa.h"

static void maybe_stall(std::mt19937 &random) {
    switch (random() % 16) {
    case 0: usleep(random() % 300); break;
    case 1: sched_yield(); break;
    }
}

/// Submits the packets singly and in batches of up to a ring, whose slots it fills in any order.
static void submit_with_stalls(Queue &queue, const Packet *packets, uint64_t total, std::mt19937 random) {
    for (uint64_t count; total != 0; packets += count, total -= count) {
        count = std::min<uint64_t>(total, random() % 8 ? 1 : 1 + random() % queue.raw->size);
        std::vector<uint64_t> offsets(count);
        std::iota(offsets.begin(), offsets.end(), 0);
        if (random() % 2) std::shuffle(offsets.begin(), offsets.end(), random);

        const uint64_t first = queue.reserve(count);
        for (uint64_t offset : offsets) {
            if (offset == offsets.front() || offset == offsets.back()) maybe_stall(random);
            queue.write(first + offset, packets[offset]);
        }
        maybe_stall(random);
        queue.ring(first + count - 1);
    }
}

// stalling_producers SLOTS KERNELS SEED: four threads submit that many each. Every kernel has its own counter.
SCENARIO(stalling_producers) {
    const uint64_t each = number(1, 500), total = 4 * each, seed = number(2, 1);
    Session session(number(0, 64));
    uint32_t *counters = session.gpu.shared<uint32_t>(total);
    std::vector<Packet> packets;
    for (uint64_t i = 0; i < total; i++) packets.push_back(session.kernels.call("post", counters + i));

    std::vector<std::thread> threads;
    for (uint64_t i = 0; i < 4; i++)
        threads.emplace_back(submit_with_stalls, std::ref(session.queue), &packets[i * each], each, std::mt19937(4 * seed + i));
    for (std::thread &thread : threads) thread.join();
    session.queue.finish();
    for (uint64_t i = 0; i < total; i++) CHECK(counters[i] == 1);
    session.close();
}
