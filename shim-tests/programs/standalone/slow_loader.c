// Forks while another thread's roctx calls ask the loader for new libraries. That takes a lock,
// which is held much longer here than it really is.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

typedef int Visitor(struct dl_phdr_info *, size_t, void *);

static int (*pause_profiler)(unsigned long);
static __thread Visitor *visitor;
static __thread int is_slow;

static int visit(struct dl_phdr_info *module, size_t size, void *data) {
    if (is_slow) usleep(2000);
    return visitor(module, size, data);
}

int dl_iterate_phdr(Visitor *callback, void *data) {
    static int (*real)(Visitor *, void *);
    if (!real) *(void **)&real = dlsym(RTLD_NEXT, "dl_iterate_phdr");
    visitor = callback;
    return real(visit, data);
}

static void *keep_pausing(void *nothing) {
    for (is_slow = 1;;) pause_profiler(0);
    return nothing;
}

int main(void) {
    *(void **)&pause_profiler = dlsym(RTLD_DEFAULT, "roctxProfilerPause");
    pause_profiler(0);
    pthread_t thread;
    pthread_create(&thread, NULL, keep_pausing, NULL);
    for (int round = 0; round < 50; round++) {
        if (fork() == 0) {
            alarm(60);
            _exit(dlopen("libresolv.so.2", RTLD_NOW) == NULL);
        }
        int status;
        if (wait(&status) < 0 || status != 0) _exit(1);
    }
    _exit(0);
}
