// Cooperative launches, which HIP sends through a queue of their own.

#include <algorithm>

#include "launch.h"

constexpr uint32_t GROUPS = 8;

static void launch_pass_round(hipStream_t stream, uint32_t *values, uint32_t steps) {
    uint32_t groups = GROUPS;
    void *arguments[] = {&values, &groups, &steps};
    OK(hipLaunchCooperativeKernel((void *)pass_round, GROUPS, 2 * GROUP_SIZE, arguments, 0, stream));
}

// cooperative ROUNDS: each round is store, a cooperative pass_round, then post, all on one stream.
// The values come out right only if the grid meets and the three keep their order.
SCENARIO(cooperative) {
    constexpr uint32_t STEPS = 3;
    const uint32_t rounds = number(0, 3);
    int is_supported = 0;
    OK(hipDeviceGetAttribute(&is_supported, hipDeviceAttributeCooperativeLaunch, 0));
    CHECK(is_supported);

    hipStream_t stream = new_stream();
    uint32_t *values = shared<uint32_t>(GROUPS);
    uint32_t expected[GROUPS] = {};
    for (uint32_t round = 1; round <= rounds; round++) {
        launch(stream, store, values, 100 * round);
        launch_pass_round(stream, values, STEPS);
        launch(stream, post, values + 1);

        expected[0] = 100 * round;
        std::rotate(expected, expected + STEPS, expected + GROUPS);
        expected[1]++;
    }
    OK(hipStreamSynchronize(stream));
    CHECK(std::equal(expected, expected + GROUPS, values));
}
