// A kernel as a JIT compiler makes them: each in a module of its own, and all under one name.

#include "device.h"

extern "C" __global__ void generated() { delay(MILLISECONDS * 100'000); }
