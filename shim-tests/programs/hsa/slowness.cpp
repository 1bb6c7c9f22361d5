// Planted gaps, a planted critical path, and a loop whose speed can be chosen.

#include "raw_hsa.h"

/// Long enough that a busy machine's delays stay well below it.
constexpr unsigned GAP_MS = 1500;

/// Queues stage_a, a barrier on `awaited` and stage_b, and returns once stage_a has ended.
static void stall_on(Session &session, hsa_signal_t awaited) {
    hsa_signal_t go = new_signal(), first_done = new_signal();
    session.queue.submit(barrier({go}));
    session.queue.submit(session.kernels.call("stage_a", microseconds(100)).completing(first_done));
    session.queue.submit(barrier({awaited}));
    session.queue.submit(session.kernels.call("stage_b", microseconds(100)));
    set(go, 0);
    wait(first_done);
}

SCENARIO(gap_for_late_host) {
    Session session;
    session.submit_stages(1);
    session.queue.finish();
    sleep_ms(GAP_MS);
    session.submit_stages(1);
    session.close();
}

SCENARIO(gap_for_host_signal) {
    Session session;
    hsa_signal_t ready = new_signal();
    stall_on(session, ready);
    sleep_ms(GAP_MS);
    set(ready, 0);
    session.close();
}

// The copy is held back, since none that fits in memory would take long enough.
SCENARIO(gap_for_copy) {
    Session session;
    const size_t size = 1 << 20;
    hsa_signal_t may_copy = new_signal(), copied = new_signal();
    OK(hsa_amd_memory_async_copy(session.gpu.device_memory(size), session.gpu.agent, session.gpu.shared<char>(size),
                                 session.gpu.cpu, size, 1, &may_copy, copied));
    stall_on(session, copied);
    sleep_ms(GAP_MS);
    set(may_copy, 0);
    session.close();
}

SCENARIO(gap_for_other_queue) {
    Session session;
    Gpu other(1);
    Module kernels(other);
    Queue queue(other);
    hsa_signal_t produced = new_signal();
    stall_on(session, produced);
    queue.submit(kernels.call("stage_c", milliseconds(GAP_MS)).completing(produced));
    session.close();
}

// A chain that goes from one queue to a second and back. A third queue is busy for most of that
// time with a kernel that nothing waits for.
SCENARIO(chain_across_queues) {
    Session session;
    Queue side(session.gpu), bystander(session.gpu);
    uint32_t *counter = session.gpu.shared<uint32_t>();
    hsa_signal_t go = new_signal(), a_done = new_signal(), b_done = new_signal();
    bystander.submit(session.kernels.call("wait_for", counter, uint32_t(1)));
    session.queue.submit(barrier({go}));
    session.queue.submit(session.kernels.call("stage_a", milliseconds(50)).completing(a_done));
    side.submit(barrier({a_done}));
    side.submit(session.kernels.call("stage_b", milliseconds(50)));
    side.submit(session.kernels.call("post", counter).completing(b_done));
    session.queue.submit(barrier({b_done}));
    session.queue.submit(session.kernels.call("stage_c", milliseconds(GAP_MS / 2)));
    set(go, 0);
    bystander.finish();
    session.close();
}
