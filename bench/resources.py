"""What tracing takes besides time per kernel: disk, start-up, memory, idle time and the library itself."""

import os
import re
import statistics
import subprocess
from collections.abc import Sequence

from running import Bench, Variant


def trace_size(bench: Bench) -> None:
    for variant, kernels in [(bench.shim, 4_000_000), *([(bench.peer, 100_000)] if bench.peer else [])]:
        with bench.run(variant, bench.command("hsa", "bench_back_to_back", kernels, 1)) as run:
            print(f"  trace of {variant.name}: {run.written_bytes() / run.figures['all_kernels']:.2f} bytes a kernel")
    with bench.run(bench.shim, bench.command("hip", "bench_launches", 1_000_000)) as run:
        print(f"  trace of HIP launches: {run.written_bytes() / run.figures['all_kernels']:.2f} bytes a kernel")


def added_milliseconds(bench: Bench, command: Sequence[str], rounds: int) -> float:
    def wall_ns(variant: Variant) -> int:
        with bench.run(variant, command) as run:
            return run.wall_ns

    return statistics.median(wall_ns(bench.shim) - wall_ns(bench.untraced) for _ in range(rounds)) / 1e6


def start_up(bench: Bench) -> None:
    with_hsa = added_milliseconds(bench, bench.command("hsa", "bench_10_us", 1), 41)
    # The software GPU needs the same libraries as the shim, which would hide their loading.
    software_gpu = os.environ.pop("LD_PRELOAD", "")
    without = added_milliseconds(bench, ["true"], 301)
    os.environ["LD_PRELOAD"] = software_gpu
    print(f"  start-up and exit: {with_hsa:.1f} ms added with HSA, {without:.2f} ms without")


def memory(bench: Bench) -> None:
    def mebibytes(variant: Variant, *arguments: int) -> float:
        with bench.run(variant, bench.command("hsa", "bench_memory", *arguments)) as run:
            return run.figures["anonymous_kib"] / 1024

    for kernels, queues, full in [(10**6, 1, 0), (10**7, 1, 0), (10**6, 8, 0), (10**6, 1, 1), (10**6, 8, 1)]:
        added = mebibytes(bench.shim, kernels, queues, full) - mebibytes(bench.untraced, kernels, queues, full)
        depth = "16,320" if full else "4,096"
        print(f"  anonymous memory: {added:.1f} MiB added; {kernels:,} kernels, queues: {queues}, each up to {depth} deep")


def resting(bench: Bench) -> None:
    for state, kernels in [("idle", 0), ("in one long kernel with 16,000 behind it", 16_000)]:
        with bench.run(bench.shim, bench.command("hsa", "bench_resting", kernels)) as run:
            print(f"  {state}: {run.figures['shim_ns'] / run.figures['ns']:.2%} of a core")


def library(bench: Bench) -> None:
    stripped = bench.scratch / "stripped.so"
    subprocess.run(["strip", "-o", stripped, str(bench.shim.preload)], check=True)
    dynamic = subprocess.run(["readelf", "-d", stripped], check=True, capture_output=True, text=True).stdout
    needed = ", ".join(re.findall(r"NEEDED.*\[(.*)\]", dynamic))
    print(f"  libhsatap.so, stripped: {stripped.stat().st_size / 1e6:.2f} MB; needs {needed}")


def show(bench: Bench) -> None:
    print("\nResources")
    for measure in (trace_size, start_up, memory, resting, library):
        measure(bench)
