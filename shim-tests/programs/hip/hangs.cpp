// Planted hangs and faults.

#include <csignal>

#include "launch.h"
#include "process.h"

// wait_for ends five times, then never. Two kernels follow it, and another stream waits for them.
SCENARIO(stuck_kernel) {
    // Tests that a shell runs in the background inherit an ignored SIGINT.
    signal(SIGINT, SIG_DFL);
    hipStream_t stream = new_stream(), follower = new_stream();
    hipEvent_t done = new_event();
    uint32_t *flag = shared<uint32_t>();
    for (int i = 0; i < 5; i++) launch_over({2, 2}, 3, stream, wait_for, flag, 0);
    OK(hipStreamSynchronize(stream));
    launch(stream, stage_a, 0);
    launch_over({2, 2}, 3, stream, wait_for, flag, 1);
    for (int i = 0; i < 2; i++) launch(stream, stage_b, 0);
    OK(hipEventRecord(done, stream));
    OK(hipStreamWaitEvent(follower, done, 0));
    launch(follower, stage_c, 0);
    announce_planted();
    OK(hipStreamSynchronize(follower));
}

SCENARIO(blocked_callback) {
    hipStream_t stream = new_stream();
    launch(stream, stage_a, 0);
    OK(hipStreamAddCallback(stream, [](hipStream_t, hipError_t, void *) { sleep_for_ever(); }, nullptr, 0));
    launch(stream, stage_b, 0);
    announce_planted();
    OK(hipStreamSynchronize(stream));
}

// Under GPU_STREAMOPS_CP_WAIT=1, a barrier-value packet waits for a value that nobody writes.
SCENARIO(unwritten_value) {
    hipStream_t stream = new_stream();
    uint64_t *value;
    OK(hipExtMallocWithFlags((void **)&value, sizeof *value, hipMallocSignalMemory));
    *value = 0;
    launch(stream, stage_a, 0);
    OK(hipStreamWaitValue64(stream, value, 7, hipStreamWaitValueEq));
    launch(stream, stage_b, 0);
    announce_planted();
    OK(hipStreamSynchronize(stream));
}

// Of five kernels, the third writes past a 4 MiB buffer. The first holds it until all are submitted.
SCENARIO(third_faults) {
    forbid_core_dumps();
    hipStream_t stream = new_stream();
    const size_t count = 1 << 20;
    uint32_t *flag = shared<uint32_t>(), *buffer = device_memory<uint32_t>(count);
    measure("buffer", uintptr_t(buffer));
    launch(stream, wait_for, flag, 1);
    launch(stream, stage_b, 0);
    launch(stream, store, buffer + count + 16, 1);
    launch(stream, stage_c, 0);
    launch(stream, stage_d, 0);
    __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
    OK(hipStreamSynchronize(stream));
}
