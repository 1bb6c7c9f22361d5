// Submitting as a kernel does: by plain stores, with no call of the API.

#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>

#include "newer_function.h"
#include "raw_hsa.h"

/// Runs 6,000 kernels, which is three times round a ring of 2,048.
static void submit_by_stores(Session &session, volatile uint64_t *doorbell) {
    auto *queue = (amd_queue_t *)session.queue.raw;
    const Packet kernel = session.kernels.call("stage_a", uint64_t(0));
    hsa_signal_t done = new_signal();
    for (int round = 0; round < 60; round++) {
        set(done, 1);
        const uint64_t first = __atomic_fetch_add(&queue->write_dispatch_id, 101, __ATOMIC_ACQ_REL);
        for (uint64_t i = 0; i < 100; i++) session.queue.write(first + i, kernel);
        session.queue.write(first + 100, barrier().completing(done));
        __atomic_store_n(doorbell, first + 100, __ATOMIC_RELEASE);
        wait(done);
    }
    session.close();
}

SCENARIO(stores_through_the_doorbell_signal) {
    Session session(2048);
    auto *doorbell = (amd_signal_t *)session.queue.raw->doorbell_signal.handle;
    CHECK(doorbell->kind == AMD_SIGNAL_KIND_DOORBELL);
    submit_by_stores(session, doorbell->hardware_doorbell_ptr);
}

SCENARIO(stores_to_the_doorbell_id) {
    constexpr uint32_t DOORBELL_ID = 1;
    Session session(2048);
    uint64_t *doorbell;
    OK(newer_function<hsa_status_t(hsa_queue_t *, uint32_t, void *)>("hsa_amd_queue_get_info")(session.queue.raw, DOORBELL_ID, &doorbell));
    submit_by_stores(session, doorbell);
}
