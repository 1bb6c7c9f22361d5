"""Prepares each batch on a stream of its own, and forgets to wait for it. With an argument, it waits."""

import sys

import cupy

loader = cupy.cuda.Stream(non_blocking=True)
batch = cupy.zeros(4096, dtype=cupy.float32)
total = cupy.zeros(4096, dtype=cupy.float32)
cupy.cuda.runtime.deviceSynchronize()

for step in range(1, 4):
    with loader:
        batch.fill(step)  # The first
    if sys.argv[1:]:
        cupy.cuda.Stream.null.wait_event(loader.record())
    total += batch  # The second
    print(total.get()[0])
