// Waiting until several signals are all met.

#include <thread>

#include "newer_function.h"
#include "process.h"
#include "raw_hsa.h"

using WaitAll = uint32_t(uint32_t count, const hsa_signal_t *, const hsa_signal_condition_t *, const hsa_signal_value_t *wanted,
                         uint64_t timeout, hsa_wait_state_t, hsa_signal_value_t *found);

// wait_all COUNT: waits for a signal that is met, two that are set at the cues "first" and "second",
// and as a fourth a null one. Even untraced, ROCr 7.2 hangs if the null one comes first, or if the
// wait may sleep.
SCENARIO(wait_all) {
    Gpu gpu;
    const hsa_signal_t signals[] = {new_signal(0), new_signal(), new_signal(), {}};
    const hsa_signal_condition_t conditions[] = {HSA_SIGNAL_CONDITION_EQ, HSA_SIGNAL_CONDITION_LT, HSA_SIGNAL_CONDITION_GTE,
                                                 HSA_SIGNAL_CONDITION_EQ};
    hsa_signal_value_t wanted[] = {0, 1, 5, 0}, found[4];
    measure("signal", signals[1].handle);
    measure("signal", signals[2].handle);
    std::thread setter([&] {
        await_cue("first");
        set(signals[1], -3);
        await_cue("second");
        set(signals[2], 7);
    });
    announce_planted();
    OK(newer_function<WaitAll>("hsa_amd_signal_wait_all")(number(0, 4), signals, conditions, wanted, UINT64_MAX, HSA_WAIT_STATE_ACTIVE, found));
    CHECK(found[1] == -3 && found[2] == 7);
    setter.join();
}
