// Rings that the host may write and not read, as those in device memory.
//
// x86 has no such pages. So the host's are closed, and opened for one instruction if that is a write.

#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "runtime.h"

namespace standin {

constexpr greg_t FAULT_IS_WRITE = 2, SINGLE_STEP = 0x100;
constexpr size_t PAGE = 4096;

static thread_local void *open_page;

static void open_for_a_write(int, siginfo_t *fault, void *context) {
    greg_t *registers = static_cast<ucontext_t *>(context)->uc_mcontext.gregs;
    if (!(registers[REG_ERR] & FAULT_IS_WRITE)) die("a ring was read");
    open_page = (void *)(uintptr_t(fault->si_addr) / PAGE * PAGE);
    if (mprotect(open_page, PAGE, PROT_READ | PROT_WRITE)) die("a stray write");
    registers[REG_EFL] |= SINGLE_STEP;
}

static void close_again(int, siginfo_t *, void *context) {
    mprotect(open_page, PAGE, PROT_NONE);
    static_cast<ucontext_t *>(context)->uc_mcontext.gregs[REG_EFL] &= ~SINGLE_STEP;
}

static void handle(int signal, void (*handler)(int, siginfo_t *, void *)) {
    struct sigaction action = {};
    action.sa_sigaction = handler;
    action.sa_flags = SA_SIGINFO;
    sigaction(signal, &action, nullptr);
}

WriteOnlyRing::WriteOnlyRing(size_t bytes) {
    handle(SIGSEGV, open_for_a_write);
    handle(SIGTRAP, close_again);
    const int file = memfd_create("ring", MFD_CLOEXEC);
    if (ftruncate(file, bytes)) die("out of memory");
    for_gpu = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    for_host = mmap(nullptr, bytes, PROT_NONE, MAP_SHARED, file, 0);
    if (for_gpu == MAP_FAILED || for_host == MAP_FAILED) die("out of memory");
    close(file);
}

}  // namespace standin
