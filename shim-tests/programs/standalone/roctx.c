/* Stands in for both roctx libraries: each function prints its call and returns a number of its own. */

#include <stdint.h>
#include <stdio.h>

#define SAY(result, format, ...) return printf("%s " format "\n", __func__, __VA_ARGS__), result

void roctxMarkA(const char *label) { printf("%s %s\n", __func__, label); }
int roctxRangePushA(const char *label) { SAY(11, "%s", label); }
int roctxRangePop(void) { SAY(12, "%s", ""); }
uint64_t roctxRangeStartA(const char *label) { SAY(13, "%s", label); }
void roctxRangeStop(uint64_t id) { printf("%s %d\n", __func__, (int)id); }
int roctxProfilerPause(uint64_t thread) { SAY(14, "%d", (int)thread); }
int roctxProfilerResume(uint64_t thread) { SAY(15, "%d", (int)thread); }
int roctxGetThreadId(uint64_t *thread) { SAY(16, "%d", (int)(*thread = 99)); }
int roctxNameOsThread(const char *name) { SAY(17, "%s", name); }
int roctxNameHsaAgent(const char *name, const void *agent) { SAY(18, "%s %p", name, agent); }
int roctxNameHipDevice(const char *name, int device) { SAY(19, "%s %d", name, device); }
int roctxNameHipStream(const char *name, const void *stream) { SAY(20, "%s %p", name, stream); }
uint32_t roctx_version_major(void) { SAY(21, "%s", ""); }
uint32_t roctx_version_minor(void) { SAY(22, "%s", ""); }
