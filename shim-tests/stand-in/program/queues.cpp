// The kinds of queue besides those of a plain hsa_queue_create.

#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>

#include "newer_api.h"
#include "raw_hsa.h"

/// Runs one kernel on a queue that the session did not make.
static void run_on(Session &session, hsa_queue_t *queue, const char *kernel) {
    std::swap(session.queue.raw, queue);
    session.queue.submit(session.kernels.call(kernel, uint64_t(0)));
    session.queue.finish();
    session.queue.raw = queue;
}

static void check_settings(const hsa_queue_t *queue, uint32_t priority, uint32_t cu_mask) {
    uint32_t found;
    OK(hsa_amd_queue_cu_get_mask(queue, 32, &found));
    CHECK(found == cu_mask);
    CHECK(standin_queue_priority(queue) == priority);
}

SCENARIO(described_queues) {
    Session session;
    const uint32_t mask = 0xf0;
    QueueDescriptor wishes[3];
    wishes[0].priority = HIGH_PRIORITY, wishes[0].cu_mask = &mask, wishes[0].cu_mask_bits = 32;
    wishes[1].priority = LOW_PRIORITY;
    wishes[2].flags = RING_IN_DEVICE_MEMORY;
    OK(create_queues(session.gpu.agent, wishes, 3));
    check_settings(wishes[0].queue, HIGH_PRIORITY, mask);
    check_settings(wishes[1].queue, LOW_PRIORITY, UINT32_MAX);
    check_settings(wishes[2].queue, NORMAL_PRIORITY, UINT32_MAX);
    for (QueueDescriptor &wish : wishes) {
        run_on(session, wish.queue, "stage_a");
        OK(hsa_queue_destroy(wish.queue));
    }
    session.close();
}

SCENARIO(one_described_queue) {
    Session session;
    QueueDescriptor wish;
    OK(create_queues(session.gpu.agent, &wish, 1));
    run_on(session, wish.queue, "stage_a");
    session.close();
}

// The statuses are printed, so that the test holds them against those of an untraced run.
SCENARIO(partly_failing_batch) {
    Session session;
    QueueDescriptor wishes[9];
    wishes[1].engine = 2;
    wishes[2].ring_bytes = 3 * 1024;
    wishes[3].priority = 7;
    wishes[4].version = 2;
    wishes[5].reserved[3] = 1;
    wishes[6].cu_mask_bits = 5;
    wishes[7].ring_bytes = 1 << 30;
    for (QueueDescriptor &wish : wishes) wish.queue = session.queue.raw;
    printf("batch: %#x\n", create_queues(session.gpu.agent, wishes, 9));
    for (int i = 1; i < 8; i++) CHECK(wishes[i].queue == nullptr);
    for (int i = 1; i < 8; i++) printf("alone: %#x\n", create_queues(session.gpu.agent, &wishes[i], 1));
    printf("none: %#x %#x\n", create_queues(session.gpu.agent, wishes, 0), create_queues(session.gpu.agent, nullptr, 1));
    run_on(session, wishes[0].queue, "stage_a");
    run_on(session, wishes[8].queue, "stage_b");
    session.close();
}

SCENARIO(copy_engine_queue) {
    Session session;
    QueueDescriptor wish;
    wish.engine = COPY_ENGINE;
    OK(create_queues(session.gpu.agent, &wish, 1));
    CHECK(wish.queue->features == 0);
    OK(hsa_queue_destroy(wish.queue));
    session.submit_stages(1);
    session.close();
}

/// Two users share the queue; the second goes on after the first has let go.
template <class Take, class Release> static void use_shared_queue(Take take, Release release) {
    Session session;
    hsa_queue_t *first, *second;
    OK(take(session.gpu.agent, &first));
    OK(take(session.gpu.agent, &second));
    run_on(session, first, "stage_c");
    OK(release(first));
    run_on(session, second, "stage_d");
    OK(release(second));
    session.submit_stages(1);
    session.close();
}

SCENARIO(cooperative_queue) {
    auto take = [](hsa_agent_t agent, hsa_queue_t **queue) {
        return hsa_queue_create(agent, 1024, HSA_QUEUE_TYPE_COOPERATIVE, nullptr, nullptr, UINT32_MAX, UINT32_MAX, queue);
    };
    use_shared_queue(take, hsa_queue_destroy);
}

SCENARIO(described_cooperative_queue) {
    auto take = [](hsa_agent_t agent, hsa_queue_t **queue) {
        QueueDescriptor wish;
        wish.type = HSA_QUEUE_TYPE_COOPERATIVE;
        hsa_status_t status = create_queues(agent, &wish, 1);
        *queue = wish.queue;
        return status;
    };
    use_shared_queue(take, hsa_queue_destroy);
}

SCENARIO(counted_queue) {
    auto take = [](hsa_agent_t agent, hsa_queue_t **queue) {
        return acquire_counted_queue(agent, HSA_QUEUE_TYPE_MULTI, NORMAL_PRIORITY, nullptr, nullptr, 0, queue);
    };
    use_shared_queue(take, release_counted_queue);
}

// Submits as a kernel does, by plain stores and with no call of the API, three times round the ring.
SCENARIO(device_enqueue) {
    Session session(2048);
    auto *queue = (amd_queue_t *)session.queue.raw;
    auto *doorbell = (amd_signal_t *)queue->hsa_queue.doorbell_signal.handle;
    const Packet kernel = session.kernels.call("stage_a", uint64_t(0));
    for (int round = 0; round < 60; round++) {
        hsa_signal_t done = new_signal();
        const uint64_t first = __atomic_fetch_add(&queue->write_dispatch_id, 101, __ATOMIC_ACQ_REL);
        for (uint64_t i = 0; i < 100; i++) session.queue.write(first + i, kernel);
        session.queue.write(first + 100, barrier().completing(done));
        __atomic_store_n(&doorbell->value, first + 100, __ATOMIC_RELEASE);
        wait(done);
    }
    session.close();
}
