/* A library that calls every roctx function once it is loaded, and prints the results. */

#include <stdint.h>
#include <stdio.h>

void roctxMarkA(const char *), roctxRangeStop(uint64_t);
int roctxRangePushA(const char *), roctxRangePop(void), roctxProfilerPause(uint64_t), roctxProfilerResume(uint64_t);
int roctxGetThreadId(uint64_t *), roctxNameOsThread(const char *), roctxNameHipDevice(const char *, int);
int roctxNameHsaAgent(const char *, const void *), roctxNameHipStream(const char *, const void *);
uint64_t roctxRangeStartA(const char *);
uint32_t roctx_version_major(void), roctx_version_minor(void);

#define SHOW(call) printf("= %d\n", (int)(call))

__attribute__((constructor)) static void call_all(void) {
    uint64_t id, thread;
    SHOW(roctxRangePushA("pushed"));
    roctxMarkA("marked");
    SHOW(roctxRangePop());
    SHOW(id = roctxRangeStartA("started"));
    roctxRangeStop(id);
    SHOW(roctxGetThreadId(&thread));
    SHOW(roctxProfilerPause(thread));
    SHOW(roctxProfilerResume(thread));
    SHOW(roctxNameOsThread("thread"));
    SHOW(roctxNameHsaAgent("agent", (void *)1));
    SHOW(roctxNameHipDevice("device", 2));
    SHOW(roctxNameHipStream("stream", (void *)3));
    SHOW(roctx_version_major());
    SHOW(roctx_version_minor());
}
