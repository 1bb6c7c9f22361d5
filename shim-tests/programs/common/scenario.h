// What all test programs share: named scenarios, checks and ways to talk to the test.
//
// A program is run as `PROGRAM SCENARIO [ARGUMENT...]`. Its stdout must be the same on every run,
// since tests compare it traced and untraced; figures that vary go through measure().
#pragma once

#include <cstdint>
#include <cstdio>
#include <string>

/// Defines a scenario. Any source file in a program's folder may hold some.
#define SCENARIO(name)                                                     \
    static void scenario_##name();                                         \
    static const bool known_##name = add_scenario(#name, scenario_##name); \
    static void scenario_##name()

/// Ends the program with status 1 unless the condition holds.
#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition, 0))

/// The same for a call that returns zero on success, as those of HSA, HIP and OpenCL do.
#define OK(call) check_status(__FILE__, __LINE__, #call, (call))

bool add_scenario(const char *name, void (*body)());
[[noreturn]] void fail(const char *file, int line, const char *what, long status);

inline void check_status(const char *file, int line, const char *call, long status) {
    if (status != 0) fail(file, line, call, status);
}

/// The scenario's argument at `index`, counted from 0.
const char *argument(int index);

/// The same as a number, with a default.
uint64_t number(int index, uint64_t otherwise);

/// Appends a figure to the file `measurements` in the current folder.
void measure(const char *name, uint64_t value);

void sleep_ms(unsigned milliseconds);

std::string read_file(const std::string &path);

/// The path of this program.
std::string own_path();

/// The kernels of kernels.hip as a code object for `architecture`, such as gfx906.
std::string kernels_image(const std::string &architecture);
