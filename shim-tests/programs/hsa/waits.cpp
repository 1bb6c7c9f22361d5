// Waiting for several signals at once.

#include "process.h"
#include "raw_hsa.h"

// Waits for either a signal that nothing sets, or that of a kernel that never ends.
SCENARIO(wait_any) {
    Session session;
    hsa_signal_t signals[] = {new_signal(), new_signal()};
    hsa_signal_condition_t conditions[] = {HSA_SIGNAL_CONDITION_EQ, HSA_SIGNAL_CONDITION_LT};
    hsa_signal_value_t wanted[] = {0, 1}, found = 99;
    auto wait_any = [&] { return hsa_amd_signal_wait_any(2, signals, conditions, wanted, UINT64_MAX, HSA_WAIT_STATE_BLOCKED, &found); };

    session.queue.submit(session.kernels.call("stage_a", milliseconds(5)).completing(signals[1]));
    CHECK(wait_any() == 1 && found == 0);

    set(signals[1], 1);
    session.queue.submit(session.kernels.call("wait_for", session.gpu.shared<uint32_t>(), 1u).completing(signals[1]));
    measure("signal", signals[1].handle);
    announce_planted();
    wait_any();
}
