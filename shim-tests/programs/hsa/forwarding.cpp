// Producers that do not follow the usual order of calls, or that make none while their packets wait.

#include <hsa/amd_hsa_queue.h>

#include "raw_hsa.h"
#include "steering.h"

SCENARIO(header_after_doorbell) {
    Session session;
    hsa_signal_t done = new_signal();
    uint64_t index = session.queue.reserve();
    session.queue.ring(index);
    meet_test("go on");
    session.queue.write(index, session.kernels.call("stage_a", uint64_t(0)).completing(done));
    wait(done);
    session.close();
}

// The kernel before it leaves the shim something to look after on this queue.
SCENARIO(late_doorbell) {
    Session session;
    uint32_t *counter = session.gpu.shared<uint32_t>();
    hsa_signal_t first = new_signal(), second = new_signal();
    session.queue.submit(session.kernels.call("stage_a", uint64_t(0)).completing(first));
    wait(first);
    uint64_t index = session.queue.reserve();
    session.queue.write(index, session.kernels.call("post", counter).completing(second));
    meet_test("go on");
    CHECK(hsa_queue_load_read_index_scacquire(session.queue.raw) <= index);
    CHECK(__atomic_load_n(counter, __ATOMIC_ACQUIRE) == 0);
    session.queue.ring(index);
    wait(second);
    session.close();
}

// reads_the_record KERNELS: finds room in a ring of 64 without ever calling for the read index.
SCENARIO(reads_the_record) {
    Session session(64);
    Queue &queue = session.queue;
    auto read_index = [&] { return __atomic_load_n(&reinterpret_cast<amd_queue_t *>(queue.raw)->read_dispatch_id, __ATOMIC_ACQUIRE); };
    const uint32_t kernels = number(0, 400);
    uint32_t *counter = session.gpu.shared<uint32_t>();
    const Packet kernel = session.kernels.call("post", counter);
    for (uint32_t i = 0; i < kernels; i++) {
        uint64_t index = hsa_queue_add_write_index_screlease(queue.raw, 1);
        while (index >= read_index() + queue.raw->size) usleep(100);
        queue.write(index, kernel);
        queue.ring(index);
    }
    while (read_index() != kernels) usleep(100);
    await_count(counter, kernels);
    session.close();
}

// A blocked ring of 64 gets 63 kernels. The thread then only waits for the last one's signal.
SCENARIO(only_waits) {
    Session session(64);
    hsa_signal_t gate = new_signal(), done = new_signal();
    session.queue.submit(barrier({gate}));
    session.submit_stages(62);
    session.queue.submit(session.kernels.call("empty").completing(done));
    set(gate, 0);
    wait(done);
    session.close();
}

// ranges_while_blocked KERNELS EMPTY_RANGES: a blocked ring of 64 gets kernels in a range each, then ranges alone.
SCENARIO(ranges_while_blocked) {
    Session session(64);
    hsa_signal_t gate = new_signal();
    const Packet kernel = session.kernels.call("empty");
    session.queue.submit(barrier({gate}));
    for (uint64_t i = 0; i < number(0, 0) + number(1, 0); i++) {
        roctxRangePushA("blocked");
        if (i < number(0, 0)) session.queue.submit(kernel);
        roctxRangePop();
    }
    set(gate, 0);
    session.close();
}

// 4 kernels finish. 50 more are held when their queue is inactivated, and another queue then runs 4.
SCENARIO(inactivated) {
    Session session;
    Queue doomed(session.gpu, 64);
    uint32_t *counter = session.gpu.shared<uint32_t>();
    const Packet kernel = session.kernels.call("post", counter);
    hsa_signal_t gate = new_signal();
    doomed.submit(kernel, 4);
    doomed.finish();
    doomed.submit(barrier({gate}));
    doomed.submit(kernel, 50);
    OK(hsa_queue_inactivate(doomed.raw));
    set(gate, 0);
    session.submit_stages(4, milliseconds(1));
    session.queue.finish();
    meet_test("go on");
    CHECK(__atomic_load_n(counter, __ATOMIC_ACQUIRE) == 4);
    doomed.destroy();
    session.close();
}

// stores_its_index ROUNDS [TAGS]: counts slots for itself, fills each first and stores the write index
// afterwards, as the HSA samples do. Each round is a range, and may have a tag before the store.
SCENARIO(stores_its_index) {
    Session session(64);
    Queue &queue = session.queue;
    hsa_signal_t done = new_signal();
    const Packet kernel = session.kernels.call("stage_a", microseconds(10)).completing(done);
    for (uint64_t index = 0; index < number(0, 3); index++) {
        set(done, 1);
        roctxRangePushA("round");
        queue.write(index, kernel);
        if (number(1, 0)) new_tag(queue.raw, "written");
        CHECK(hsa_queue_load_write_index_relaxed(queue.raw) == index);
        hsa_queue_store_write_index_screlease(queue.raw, index + 1);
        queue.ring(index);
        wait(done);
        roctxRangePop();
    }
    session.close();
}
