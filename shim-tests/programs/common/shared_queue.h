// Using a queue that the runtime hands out to several users.
#pragma once

#include "raw_hsa.h"

/// Runs one kernel on a queue that the session did not make.
inline void run_on(Session &session, hsa_queue_t *queue, const char *kernel) {
    std::swap(session.queue.raw, queue);
    session.queue.submit(session.kernels.call(kernel, uint64_t(0)));
    session.queue.finish();
    session.queue.raw = queue;
}

/// One user runs stage_b. A second runs stage_c once the first has let go, and a third stage_d once
/// both have. Last, an ordinary queue runs stage_a.
template <class Take, class Release> void use_shared_queue(Take take, Release release) {
    Session session;
    hsa_queue_t *first, *second, *third;
    OK(take(session.gpu.agent, &first));
    OK(take(session.gpu.agent, &second));
    CHECK(first->base_address == second->base_address);
    run_on(session, first, "stage_b");
    OK(release(first));
    run_on(session, second, "stage_c");
    OK(release(second));
    OK(take(session.gpu.agent, &third));
    run_on(session, third, "stage_d");
    OK(release(third));
    session.submit_stages(1);
    session.close();
}
