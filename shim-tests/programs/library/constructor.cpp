// A library that uses HIP while it is being loaded, straight after its kernels are registered.

#include <hip/hip_runtime_api.h>

#include <cstdio>

#include "kernels.h"

__attribute__((constructor)) static void launch_while_loading() {
    hipError_t launched = hipLaunchKernel((void *)empty, 1, 1, nullptr, 0, nullptr);
    printf("launched: %d, finished: %d\n", launched, hipDeviceSynchronize());
}
