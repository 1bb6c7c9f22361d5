// Replaces some system calls, to stand for a disk or a driver that the machine does not have.

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <cerrno>
#include <chrono>
#include <cstdarg>

#include "raw_hsa.h"
#include "steering.h"

enum class Disk { Working, Blocked, Full };

static std::atomic<Disk> disk{Disk::Working};
static std::atomic<uint64_t> troubled_writes{0};
static std::atomic<bool> refuses_to_free{false};

template <class Function> static Function *next(Function *, const char *name) { return (Function *)dlsym(RTLD_NEXT, name); }

/// Waits while the disk is blocked, and says whether it is full.
static bool is_disk_full() {
    troubled_writes += disk != Disk::Working;
    while (disk == Disk::Blocked) sleep_ms(1);
    return disk == Disk::Full;
}

extern "C" ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t offset) {
    static const auto real = next(pwrite64, "pwrite64");
    return is_disk_full() ? (errno = ENOSPC, -1) : real(file, bytes, count, offset);
}

extern "C" int posix_fallocate(int file, off_t offset, off_t length) {
    static const auto real = next(posix_fallocate, "posix_fallocate");
    return is_disk_full() ? ENOSPC : real(file, offset, length);
}

extern "C" int ioctl(int file, unsigned long request, ...) {
    static const auto real = next(ioctl, "ioctl");
    const unsigned FREE_MEMORY = 0x17, SHARED_VIRTUAL_MEMORY = 0x20;
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (_IOC_TYPE(request) == 'K' && _IOC_NR(request) == FREE_MEMORY && refuses_to_free) return errno = EBUSY, -1;
    if (_IOC_TYPE(request) == 'K' && _IOC_NR(request) == SHARED_VIRTUAL_MEMORY) return 0;
    return real(file, request, argument);
}

// disk_trouble blocked|full MILLISECONDS: runs rounds of 100 kernels for that long while the disk
// works, then while it does not, and at least one more when it works again.
SCENARIO(disk_trouble) {
    using Clock = std::chrono::steady_clock;
    Session session;
    const Packet kernel = session.kernels.call("empty");
    const Disk trouble = argument(0) == std::string("full") ? Disk::Full : Disk::Blocked;
    uint64_t step = 0;
    auto run_rounds = [&](uint64_t milliseconds) {
        const auto end = Clock::now() + std::chrono::milliseconds(milliseconds);
        Clock::duration longest{};
        const uint64_t first = step;
        for (auto began = Clock::now(); step == first || began < end; began = Clock::now()) {
            roctxRangePushA(("step " + std::to_string(step++)).c_str());
            session.queue.submit(kernel, 100);
            session.queue.finish();
            roctxRangePop();
            longest = std::max(longest, Clock::now() - began);
        }
        measure("rounds", step - first);
        measure("longest_round_ns", longest.count());
        measure_anonymous_memory();
    };
    run_rounds(number(1, 100));
    disk = trouble;
    while (troubled_writes == 0) sleep_ms(1);
    run_rounds(number(1, 100));
    meet_test("mend the disk");
    disk = Disk::Working;
    run_rounds(0);
    session.close();
}

SCENARIO(exits_with_a_blocked_disk) {
    Session session;
    disk = Disk::Blocked;
    session.submit_stages(8);
    session.close();
}

SCENARIO(frees_memory_in_use) {
    forbid_core_dumps();
    Session session;
    void *buffer = session.gpu.device_memory(4 << 20);
    refuses_to_free = true;
    OK(hsa_amd_memory_pool_free(buffer));
}

// A kernel stores past 3 MiB of the system's memory, which the driver was told to manage.
SCENARIO(overruns_managed_memory) {
    forbid_core_dumps();
    Session session;
    const size_t size = 3 << 20;
    char *buffer = (char *)mmap(nullptr, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    OK(munmap(buffer + size, size));
    hsa_amd_svm_attribute_pair_t access{HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, session.gpu.agent.handle};
    OK(hsa_amd_svm_attributes_set(buffer, size, &access, 1));
    hsa_signal_t done = new_signal();
    session.queue.submit(session.kernels.call("store", buffer + size + 64, 1u).completing(done));
    wait(done);
}
