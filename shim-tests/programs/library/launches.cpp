// Plain launches for scripts/bench to count, in a library so that Python can make them too.

#include <hip/hip_runtime_api.h>
#include <unistd.h>

#include <cstdlib>

#include "kernels.h"

/// What callgrind counts. It sleeps where HIP would spin, so that waiting adds next to nothing.
extern "C" [[gnu::noinline]] void submit_paced(hipStream_t stream, uint64_t kernels) {
    for (uint64_t launched = 1; launched <= kernels; launched++) {
        if (hipLaunchKernel((void *)empty, 1, 1, nullptr, 0, stream)) abort();
        while (launched % 500 == 0 && hipStreamQuery(stream) == hipErrorNotReady) usleep(5000);
    }
}

extern "C" void launch_paced(uint64_t kernels) {
    hipStream_t stream;
    if (hipStreamCreateWithFlags(&stream, hipStreamNonBlocking)) abort();
    submit_paced(stream, kernels);
}
