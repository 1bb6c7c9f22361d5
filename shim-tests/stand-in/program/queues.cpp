// The kinds of queue besides those of a plain hsa_queue_create.

#include "newer_api.h"
#include "shared_queue.h"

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

// Measures what is left of the flags of a compute queue, a copy engine's, and one that is refused.
SCENARIO(device_memory_flags) {
    constexpr uint16_t ANOTHER_FLAG = 4;
    Gpu gpu;
    QueueDescriptor wishes[3];
    wishes[1].engine = COPY_ENGINE;
    wishes[2].version = 2;
    for (QueueDescriptor &wish : wishes) wish.flags = RING_IN_DEVICE_MEMORY | RECORD_IN_DEVICE_MEMORY | ANOTHER_FLAG;
    CHECK(create_queues(gpu.agent, wishes, 3) == HSA_STATUS_ERROR_INVALID_ARGUMENT);
    for (QueueDescriptor &wish : wishes) measure("flags", wish.flags);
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
