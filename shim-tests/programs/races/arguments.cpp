// Launches whose arguments the tests know.

#include "setting.h"

constexpr size_t LARGE = 4 << 20;

SCENARIO(known_arguments) {
    int *whole, *block;
    hipStream_t stream = new_stream();
    OK(hipMalloc((void **)&whole, 2 * BYTES));  // whole
    OK(hipMallocAsync((void **)&block, BYTES, stream));  // block
    RUN(stream, produce, whole + WORDS, -7);
    RUN(stream, consume, whole + WORDS, block);
    RUN(stream, consume_packed, Packed{1, block, whole});
    expect(whole, -5);
}

SCENARIO(overrun) {
    int *block;
    zeroes();
    OK(hipMalloc((void **)&block, LARGE));  // overrun
    RUN(nullptr, produce_from, block, LARGE / sizeof(int), 7);
    OK(hipDeviceSynchronize());
}

SCENARIO(use_after_free) {
    int *input = zeroes(), *block;
    RUN(nullptr, twice, input);
    OK(hipMalloc((void **)&block, LARGE));  // stale
    OK(hipFree(block));  // gone
    RUN(nullptr, consume, input, block);
    OK(hipDeviceSynchronize());
}

SCENARIO(ever_new_arguments) {
    int *block;
    OK(hipMalloc((void **)&block, BYTES));  // kept
    for (int value = 0; value < 60'000; value++) launch(nullptr, produce, block, value);
    OK(hipDeviceSynchronize());
}
