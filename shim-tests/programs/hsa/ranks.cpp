// One rank of a job whose GPUs meet in a collective kernel after each step.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "raw_hsa.h"

namespace {

struct Meeting {
    uint32_t started, arrivals;
};

/// A file that all ranks map, so that their kernels can wait for each other.
Meeting *join_meeting() {
    const int file = open("meeting", O_RDWR | O_CREAT, 0600);
    CHECK(file >= 0);
    OK(ftruncate(file, 4096));
    void *memory = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(memory != MAP_FAILED);
    return static_cast<Meeting *>(memory);
}

/// The shared kernels, with `rendezvous` under a collective's name of the same length.
std::string with_collective(std::string code) {
    for (size_t at = 0; (at = code.find("rendezvous", at)) != code.npos;) code.replace(at, strlen("all_reduce"), "all_reduce");
    return code;
}

} // namespace

// training_rank STEPS SLOW_RANK [RANK_THAT_SKIPS_THE_LAST_COLLECTIVE]
SCENARIO(training_rank) {
    const uint32_t rank = atoi(getenv("OMPI_COMM_WORLD_RANK")), ranks = atoi(getenv("OMPI_COMM_WORLD_SIZE"));
    const uint32_t steps = number(0, 1);
    const bool is_slow = rank == number(1, ranks), skips = rank == number(2, ranks);
    // A failed test cannot reach us: Open MPI gives each rank a process group of its own.
    alarm(180);
    Gpu gpu;
    Module kernels(gpu, with_collective(kernels_image(gpu.architecture())));
    Queue queue(gpu);
    Meeting *meeting = join_meeting(), *on_gpu;
    OK(hsa_amd_memory_lock(meeting, 4096, &gpu.agent, 1, (void **)&on_gpu));

    // Otherwise the rank that was started last would be late too.
    __atomic_add_fetch(&meeting->started, 1, __ATOMIC_ACQ_REL);
    while (__atomic_load_n(&meeting->started, __ATOMIC_ACQUIRE) < ranks) sleep_ms(1);

    for (uint32_t step = 1; step <= steps; step++) {
        queue.submit(kernels.call("stage_a", milliseconds(1)));
        if (is_slow) queue.submit(kernels.call("stage_b", milliseconds(400)));
        if (!(skips && step == steps)) queue.submit(kernels.call("all_reduce", &on_gpu->arrivals, step * ranks));
        queue.finish();
    }
    while (skips) sleep_ms(1000);
}
