/* hsatap.h: tags, and starting and stopping the recording, from C or C++.
 *
 * There is nothing to link against (before glibc 2.34, add -ldl). The functions look for the shim
 * when they are first called, so the program also runs without it: then hsatap_start and
 * hsatap_stop do nothing and succeed, and hsatap_tag and hsatap_tag_time return HSATAP_ERROR.
 *
 * All functions may be called from any thread.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */
#ifndef HSATAP_H
#define HSATAP_H

#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

#define HSATAP_OK 0
#define HSATAP_NOT_READY 1
#define HSATAP_ERROR (-1)

/* A device mask for all GPUs. Otherwise bit N is GPU N, as the runtime lists them without CPUs. */
#define HSATAP_ALL_DEVICES UINT64_MAX

/* Sets `function` to the shim's function `name`, or to null. A null handle is the global scope. */
#define HSATAP_FIND_(function, name)                          \
    do {                                                      \
        static void *found_;                                  \
        static int sought_;                                   \
        void *address_;                                       \
        if (!__atomic_load_n(&sought_, __ATOMIC_ACQUIRE)) {   \
            address_ = dlsym(NULL, name);                     \
            __atomic_store_n(&found_, address_, __ATOMIC_RELAXED); \
            __atomic_store_n(&sought_, 1, __ATOMIC_RELEASE);  \
        }                                                     \
        address_ = __atomic_load_n(&found_, __ATOMIC_RELAXED); \
        memcpy(&function, &address_, sizeof function);        \
    } while (0)

/* Stamps the GPU's clock after all earlier work on `queue` has ended and before any later work
 * starts. Returns the tag, which is above 0, or HSATAP_ERROR.
 *
 * `queue` is an hsa_queue_t pointer. Null means the queue that this thread submitted to last,
 * which under HIP is that of the stream it used last. The tag takes none of the queue's slots;
 * the call waits only if as many tags as it has slots are still held up. It is an error if this
 * thread has no queue (under OpenCL a runtime thread submits), or if the queue has a single
 * producer and that is another thread. */
static inline int64_t hsatap_tag(const void *queue, const char *label) {
    int64_t (*function)(const void *, const char *);
    HSATAP_FIND_(function, "hsatap_tag");
    return function ? function(queue, label) : HSATAP_ERROR;
}

/* Stores the tag's time, in nanoseconds on CLOCK_BOOTTIME, and returns HSATAP_OK. Returns
 * HSATAP_NOT_READY while the GPU has not come to the tag; it never waits for the GPU.
 * The latest 65,536 tags can be asked for, any number of times. Nothing needs to be released. */
static inline int hsatap_tag_time(int64_t tag, uint64_t *nanoseconds) {
    int (*function)(int64_t, uint64_t *);
    HSATAP_FIND_(function, "hsatap_tag_time");
    return function ? function(tag, nanoseconds) : HSATAP_ERROR;
}

/* Claims the GPUs in the mask and records on them. Fails, and changes nothing, if an earlier call
 * still holds one of them. Variables claim nothing; HSATAP_START=paused records only from here. */
static inline int hsatap_start(uint64_t device_mask) {
    int (*function)(uint64_t);
    HSATAP_FIND_(function, "hsatap_start");
    return function ? function(device_mask) : HSATAP_OK;
}

/* Stops recording on the GPUs in the mask and lets go of them. Fails, and changes nothing, if one
 * of them is not held. Work that was submitted before is still timed when it ends. */
static inline int hsatap_stop(uint64_t device_mask) {
    int (*function)(uint64_t);
    HSATAP_FIND_(function, "hsatap_stop");
    return function ? function(device_mask) : HSATAP_OK;
}

/* Why this thread's last failed call failed. The text is valid until its next failed call. */
static inline const char *hsatap_last_error(void) {
    const char *(*function)(void);
    HSATAP_FIND_(function, "hsatap_last_error");
    return function ? function() : "the program is not running under hsatap";
}

#undef HSATAP_FIND_

#endif
