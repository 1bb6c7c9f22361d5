/* Uses hsatap.h as the first release described it. HIP fills memory with a kernel of its own. */

#include <hip/hip_runtime_api.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "hsatap.h"

#define REQUIRE(condition)                                                 \
    if (!(condition)) {                                                    \
        fprintf(stderr, "not %s: %s\n", #condition, hsatap_last_error()); \
        exit(1);                                                           \
    }

int main(void) {
    void *memory;
    uint64_t ns = 0;
    REQUIRE(hipMalloc(&memory, 4096) == hipSuccess);
    REQUIRE(hsatap_start(HSATAP_ALL_DEVICES) == HSATAP_OK);
    REQUIRE(hsatap_start(1) == HSATAP_ERROR && *hsatap_last_error());
    REQUIRE(hipMemset(memory, 1, 4096) == hipSuccess);
    int64_t tag = hsatap_tag(NULL, "loaded");
    REQUIRE(tag > 0);
    REQUIRE(hipDeviceSynchronize() == hipSuccess);
    while (hsatap_tag_time(tag, &ns) == HSATAP_NOT_READY) sched_yield();
    REQUIRE(hsatap_stop(HSATAP_ALL_DEVICES) == HSATAP_OK);
    REQUIRE(hipMemset(memory, 2, 4096) == hipSuccess);
    REQUIRE(hipDeviceSynchronize() == hipSuccess);
    printf("%llu\n", (unsigned long long)ns);
    return 0;
}
