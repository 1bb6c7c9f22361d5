#include "scenario.h"

// All the work is done before main, by the constructor of libearly.so.
SCENARIO(linked_library) {}
