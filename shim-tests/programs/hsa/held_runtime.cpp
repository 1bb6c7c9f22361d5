// The program's last hsa_shut_down, while another tool keeps the runtime running.

#include "raw_hsa.h"

SCENARIO(two_sessions) {
    for (int round = 0; round < 2; round++) {
        Session session;
        session.submit_stages(4);
        session.close();
    }
}

// Only works beside such a tool: 100 empty kernels wait across the shut-down, and 100 stages follow.
SCENARIO(work_outlives_shut_down) {
    Session session;
    hsa_signal_t gate = new_signal();
    session.queue.submit(barrier({gate}));
    session.queue.submit(session.kernels.call("empty"), 100);
    OK(hsa_shut_down());
    OK(hsa_init());
    session.submit_stages(100);
    set(gate, 0);
    session.close();
}
