// What a program uses to steer the shim, and to keep in step with the test that steers it.
#pragma once

#include <unistd.h>

#include "../../../include/hsatap.h"
#include "process.h"

// No roctx library is linked, so scenarios that call these run only under the shim.
extern "C" {
[[gnu::weak]] void roctxMarkA(const char *label);
[[gnu::weak]] int roctxRangePushA(const char *label);
[[gnu::weak]] int roctxRangePop();
[[gnu::weak]] uint64_t roctxRangeStartA(const char *label);
[[gnu::weak]] void roctxRangeStop(uint64_t id);
[[gnu::weak]] int roctxProfilerPause(uint64_t thread);
[[gnu::weak]] int roctxProfilerResume(uint64_t thread);
}

/// Whether the test has made a file of this name.
inline bool is_told(const char *name) { return access(name, F_OK) == 0; }

/// Prints `name`, and waits until the test has made a file of that name.
inline void meet_test(const char *name) {
    puts(name);
    await_cue(name);
}

/// Waits until a kernel has raised the counter to `target`.
inline void await_count(const uint32_t *counter, uint32_t target) {
    while (__atomic_load_n(counter, __ATOMIC_ACQUIRE) < target) usleep(100);
}

inline void add_one(uint32_t *counter) { __atomic_fetch_add(counter, 1, __ATOMIC_RELEASE); }

/// Whether a call of hsatap.h has failed, with these words in its reason.
inline bool refused(int64_t result, const char *words) {
    return result == HSATAP_ERROR && strstr(hsatap_last_error(), words);
}

inline int64_t new_tag(const void *queue, const char *label) {
    int64_t tag = hsatap_tag(queue, label);
    if (tag <= 0) fail(__FILE__, __LINE__, hsatap_last_error(), tag);
    return tag;
}

/// The time of a tag that is known to have ended.
inline uint64_t time_of(int64_t tag) {
    uint64_t nanoseconds = 0;
    OK(hsatap_tag_time(tag, &nanoseconds));
    return nanoseconds;
}
