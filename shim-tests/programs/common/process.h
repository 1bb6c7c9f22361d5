// What scenarios about hangs, deaths and memory need of their process.
#pragma once

#include <sys/resource.h>
#include <unistd.h>

#include "scenario.h"

/// Waits until the test has created a file of this name in the current folder.
inline void await_cue(const std::string &name) {
    while (access(name.c_str(), F_OK) != 0) sleep_ms(2);
}

/// Tells the test that all is in place.
inline void announce_planted() { puts("planted"); }

[[noreturn]] inline void sleep_for_ever() {
    for (;;) pause();
}

inline void forbid_core_dumps() {
    const rlimit none{0, 0};
    OK(setrlimit(RLIMIT_CORE, &none));
}

inline void measure_anonymous_memory() {
    const std::string status = read_file("/proc/self/status"), key = "RssAnon:";
    measure("anonymous_kib", std::stoull(status.substr(status.find(key) + key.size())));
}
