"""A loop with one slow line and one hidden synchronisation. The test makes `relax` slow, or stuck."""

import cupy

relax = cupy.ElementwiseKernel("float32 x", "float32 y", "y = 0.5f * x + 1", "relax")


def step(field):
    field = field * 2 + field
    field = relax(field)  # The slow line
    return field - 1


def main():
    field = cupy.arange(1 << 16, dtype=cupy.float32)
    for _ in range(20):
        field = step(field)
        if field.sum() < -1:  # The hidden synchronisation
            break
    print(len(field.get()))


main()
