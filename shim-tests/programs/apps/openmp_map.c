// OpenMP offload whose `map` clauses say exactly what is copied. Each array has a size of its own.
//
//   function   launches  to the GPU      from the GPU
//   scale      1         1 x 256 KiB     1 x 128 KiB
//   increment  5         5 x 64 KiB      5 x 64 KiB     copies in every round
//   resident   3         1 x 512 KiB     1 x 512 KiB    copies once for all rounds
//
// A kernel's symbol is __omp_offloading_<device>_<file>_<function>_l<line>.
// With --check, the program also verifies the results, which modelled kernels do not compute.

#include <omp.h>
#include <stdio.h>
#include <string.h>

#define INTS_IN_KIB(kib) ((kib) * 1024 / (int)sizeof(int))

enum {
    INPUTS = INTS_IN_KIB(256),
    OUTPUTS = INTS_IN_KIB(128),
    COUNTERS = INTS_IN_KIB(64),
    CELLS = INTS_IN_KIB(512),
    INCREMENT_ROUNDS = 5,
    RESIDENT_ROUNDS = 3,
};

static int inputs[INPUTS], outputs[OUTPUTS], counters[COUNTERS], cells[CELLS];

static void scale(void) {
#pragma omp target teams distribute parallel for map(to : inputs) map(from : outputs)
    for (int i = 0; i < OUTPUTS; i++) outputs[i] = 3 * inputs[2 * i];
}

static void increment(void) {
    for (int round = 0; round < INCREMENT_ROUNDS; round++) {
#pragma omp target teams distribute parallel for map(tofrom : counters)
        for (int i = 0; i < COUNTERS; i++) counters[i]++;
    }
}

static void resident(void) {
#pragma omp target data map(tofrom : cells)
    for (int round = 0; round < RESIDENT_ROUNDS; round++) {
#pragma omp target teams distribute parallel for
        for (int i = 0; i < CELLS; i++) cells[i]++;
    }
}

static int all_equal(const int *values, int count, int wanted) {
    for (int i = 0; i < count; i++)
        if (values[i] != wanted) return 0;
    return 1;
}

int main(int argc, char **argv) {
    int checks = argc == 2 && strcmp(argv[1], "--check") == 0;
    if (argc > 1 && !checks) {
        fputs("Usage: openmp_map [--check]\n", stderr);
        return 2;
    }
    // Without a device, the regions would quietly run on the host.
    if (omp_get_num_devices() == 0) {
        fputs("openmp_map: OpenMP finds no GPU. Run it under scripts/softgpu --rocm 7.2.\n", stderr);
        return 1;
    }

    for (int i = 0; i < INPUTS; i++) inputs[i] = 7;
    scale();
    increment();
    resident();

    if (checks && !(all_equal(outputs, OUTPUTS, 21) && all_equal(counters, COUNTERS, INCREMENT_ROUNDS) &&
                    all_equal(cells, CELLS, RESIDENT_ROUNDS))) {
        fputs("openmp_map: the results are wrong\n", stderr);
        return 1;
    }
    puts("done");
    return 0;
}
