// Waiting for several signals at once.

#include <thread>

#include "newer_api.h"
#include "process.h"
#include "raw_hsa.h"

// Waits for a null signal, one that is met, and two more. Those are set at the cues "first" and "second".
SCENARIO(wait_all) {
    Gpu gpu;
    const hsa_signal_t signals[] = {{}, new_signal(0), new_signal(), new_signal()};
    const hsa_signal_condition_t conditions[] = {HSA_SIGNAL_CONDITION_EQ, HSA_SIGNAL_CONDITION_EQ, HSA_SIGNAL_CONDITION_LT,
                                                 HSA_SIGNAL_CONDITION_GTE};
    hsa_signal_value_t wanted[] = {0, 0, 1, 5}, found[4];
    measure("signal", signals[2].handle);
    measure("signal", signals[3].handle);
    std::thread setter([&] {
        await_cue("first");
        set(signals[2], -3);
        await_cue("second");
        set(signals[3], 7);
    });
    announce_planted();
    OK(wait_for_all(4, signals, conditions, wanted, UINT64_MAX, HSA_WAIT_STATE_BLOCKED, found));
    CHECK(found[2] == -3 && found[3] == 7);
    setter.join();
}
