// A signal handler that calls exit while its thread is inside the shim.
//
// The thread runs with the processor's trap flag set, so the handler is called after every instruction.
// It exits only at one of the shim's: inside malloc or the runtime, an untraced program could hang too.

#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <ucontext.h>

#include <functional>
#include <map>
#include <random>

#include "raw_hsa.h"
#include "steering.h"

constexpr greg_t TRAP_FLAG = 0x100;

static uintptr_t shim_start, shim_size;
static volatile uint64_t steps, steps_in_a_round, last_step = UINT64_MAX;
static bool counts_only_locks, has_just_locked;
static Session *session;

static void find_the_shims_code() {
    auto visit = [](dl_phdr_info *module, size_t, void *function) {
        for (int i = 0; i < module->dlpi_phnum; i++) {
            const ElfW(Phdr) &segment = module->dlpi_phdr[i];
            shim_start = module->dlpi_addr + segment.p_vaddr, shim_size = segment.p_memsz;
            if (segment.p_type == PT_LOAD && uintptr_t(function) - shim_start < shim_size) return 1;
        }
        return 0;
    };
    CHECK(dl_iterate_phdr(visit, dlsym(RTLD_DEFAULT, "hsatap_tag")) == 1);
}

static greg_t *registers(void *context) { return static_cast<ucontext_t *>(context)->uc_mcontext.gregs; }

static void handle(int number, void (*handler)(int, siginfo_t *, void *)) {
    struct sigaction action{};
    action.sa_sigaction = handler, action.sa_flags = SA_SIGINFO;
    OK(sigaction(number, &action, nullptr));
}

/// Whether it is `lock cmpxchg`, with which every lock is taken.
static bool may_take_a_lock(const uint8_t *code) {
    if (*code++ != 0xf0) return false;
    const bool has_rex_prefix = (*code & 0xf0) == 0x40;
    code += has_rex_prefix;
    return code[0] == 0x0f && (code[1] == 0xb0 || code[1] == 0xb1);
}

static void on_step(int, siginfo_t *, void *context) {
    const uintptr_t next = registers(context)[REG_RIP];
    if (next - shim_start >= shim_size) return;
    if ((has_just_locked || !counts_only_locks) && steps++ == last_step) exit(7);
    has_just_locked = may_take_a_lock(reinterpret_cast<const uint8_t *>(next));
}

static void start_stepping() {
    handle(SIGTRAP, on_step);
    handle(SIGUSR1, [](int, siginfo_t *, void *context) { registers(context)[REG_EFL] |= TRAP_FLAG; });
    OK(raise(SIGUSR1));
}

// exits_in_a_handler ACTIVITY seed|lock NUMBER: repeats the activity, and exits with status 7 in it:
// at a random instruction, or just after it has taken the lock of that number.
SCENARIO(exits_in_a_handler) {
    counts_only_locks = std::string(argument(1)) == "lock";
    session = new Session;
    OK(atexit([] {
        session->queue.destroy();
        OK(hsa_shut_down());
        puts("shut down");
        measure("steps", steps_in_a_round);
    }));
    Gpu &gpu = session->gpu;
    Queue &queue = session->queue;
    Packet kernel = session->kernels.call("empty");
    void *host = gpu.shared<char>(64), *device = gpu.device_memory(64);
    hsa_signal_t copied = new_signal();
    uint32_t round = 0;
    const std::map<std::string, std::function<void()>> activities = {
        {"submit", [&] { queue.submit(kernel); }},
        {"shapes", [&] { queue.submit(kernel.over({++round, 1, 1}, {1, 1, 1})); }},
        {"ranges", [&] { roctxRangePushA(std::to_string(++round).c_str()), queue.submit(kernel), roctxRangePop(); }},
        {"signals", [&] { new_signal(); }},
        {"copies", [&] {
             set(copied, 1);
             OK(hsa_amd_memory_async_copy(device, gpu.agent, host, gpu.cpu, 64, 0, nullptr, copied));
             wait(copied);
         }},
    };
    const std::function<void()> &activity = activities.at(argument(0));
    // The first use may start a thread, which would inherit the trap flag.
    activity();
    find_the_shims_code();
    start_stepping();
    activity();
    steps_in_a_round = steps;
    CHECK(steps != 0);
    const uint64_t chosen = number(2, 0);
    last_step = steps + (counts_only_locks ? chosen : std::mt19937(chosen)() % (2 * steps));
    for (;;) activity();
}
