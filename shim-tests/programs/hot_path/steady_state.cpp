// Counts the allocations and system calls of a thread that submits in steady state.
//
// It is a program of its own because it replaces the allocator.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <thread>

#include "raw_hsa.h"

static thread_local bool is_counted;
static std::atomic<uint64_t> allocations, system_calls;

extern "C" {
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t), *__libc_memalign(size_t, size_t);

static void *counted(void *memory) {
    allocations += is_counted;
    return memory;
}

void *malloc(size_t size) { return counted(__libc_malloc(size)); }
void *calloc(size_t count, size_t size) { return counted(__libc_calloc(count, size)); }
void *realloc(void *old, size_t size) { return counted(__libc_realloc(old, size)); }
int posix_memalign(void **memory, size_t alignment, size_t size) {
    return (*memory = counted(__libc_memalign(alignment, size))) ? 0 : ENOMEM;
}
}

/// From here on this thread's system calls are counted in place of being made, except its sleeps.
static void start_counting() {
    sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_nanosleep, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    sock_fprog filter{std::size(rules), rules};
    signal(SIGSYS, [](int) { system_calls++; });
    OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
    is_counted = true;
}

SCENARIO(steady_state) {
    static Session session(4096);
    static std::atomic<bool> finished;
    static uint64_t steady_allocations, steady_system_calls;
    std::thread([] {
        // Storing to an interrupt signal is a system call of the runtime's.
        hsa_signal_t gate, done;
        for (hsa_signal_t *signal : {&gate, &done}) OK(hsa_amd_signal_create(1, 0, nullptr, HSA_AMD_SIGNAL_AMD_GPU_ONLY, signal));
        Packet kernel = session.kernels.call("empty");
        const Packet last = session.kernels.call("empty").completing(done);
        auto burst = [&](uint32_t kernels) {
            set(gate, 1), set(done, 1);
            session.queue.submit(barrier({gate}));
            for (uint32_t i = 0; i < kernels; i++) session.queue.submit(kernel.over({1 + i % 50, 1, 1}, {1, 1, 1}));
            session.queue.submit(last);
            set(gate, 0);
            while (hsa_signal_load_scacquire(done) != 0) sleep_ms(1);
        };
        burst(2000);
        start_counting();
        for (int round = 0; round < 100; round++) burst(499);
        steady_allocations = allocations.exchange(0), steady_system_calls = system_calls.exchange(0);
        // One of each shows that the counting works.
        void *volatile memory = malloc(1);
        free(memory);
        getppid();
        finished = true;
        for (;;) sleep_ms(1000);
    }).detach();
    while (!finished) sleep_ms(1);
    measure("allocations", steady_allocations), measure("planted_allocations", allocations);
    measure("system_calls", steady_system_calls), measure("planted_system_calls", system_calls);
}
