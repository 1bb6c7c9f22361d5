#pragma once

#include <dlfcn.h>

#include "scenario.h"

/// A function that the oldest runtime lacks. The programs are linked against that one.
template <class Function> Function *newer_function(const char *name) {
    void *address = dlsym(RTLD_DEFAULT, name);
    if (!address) fail(__FILE__, __LINE__, name, 0);
    return reinterpret_cast<Function *>(address);
}
