"""Instructions per kernel, counted by callgrind. Unlike times, they do not depend on the machine's load."""

import re
import sys
from collections import Counter
from pathlib import Path

from running import Bench, Failed, Variant

# Two lengths of run, whose difference leaves out the first use of everything.
SHORT, LONG = 40_000, 200_000

# A command that takes the number of kernels as a further argument.
Workload = list[str]


def count(bench: Bench, workload: Workload, variant: Variant, kernels: int) -> Counter[str]:
    command = ["valgrind", "--tool=callgrind", "--separate-threads=yes", "--callgrind-out-file=counts"]
    # Otherwise a thread that spins can keep the one that it waits for from running, for minutes.
    command += ["--fair-sched=yes"]
    # On an unpacked stack, Python starts again under that stack's loader.
    command += ["--trace-children=yes"]
    # The runtime spins for varying times while it starts and stops, so the submissions get a dump of their own.
    command += ["--zero-before=submit_paced", "--dump-after=submit_paced"]
    counts: Counter[str] = Counter()
    with bench.run(variant, command + [*workload, str(kernels)]) as run:
        for path in run.folder.glob("counts*"):
            profile = path.read_text(errors="replace")
            is_collector = "hsatap::collector" in profile and not path.name.endswith("-01")
            thread = "submitter" if "Trigger: --dump-after" in profile else "collector" if is_collector else "other"
            counts[thread] += sum(map(int, re.findall(r"^totals: (\d+)", profile, re.MULTILINE)))
    if not counts["submitter"]:
        raise Failed(variant, f"callgrind never saw {workload[0]} in submit_paced")
    return counts


def per_kernel(bench: Bench, workload: Workload, variant: Variant) -> dict[str, float]:
    short, long = (count(bench, workload, variant, kernels) for kernels in (SHORT, LONG))
    return {thread: (long[thread] - short[thread]) / (LONG - SHORT) for thread in ("submitter", "collector")}


def show(bench: Bench, title_part: str) -> None:
    light = bench.shim_with("hsatap light", HSATAP_MODE="light")
    paused = bench.shim_with("hsatap paused", HSATAP_START="paused")
    no_context = bench.shim_with("no context", HSATAP_CONTEXT="none")
    hip_alone = bench.shim_with("HIP's context", HSATAP_CONTEXT="hip")
    arguments = bench.shim_with("with arguments", HSATAP_ARGUMENTS="1")
    deep = [sys.executable, str(Path(__file__).with_name("deep_stack.py")), str(bench.programs.parent / "liblaunches.so")]
    for title, workload, variants in [
        ("Raw HSA", bench.command("hsa", "bench_paced"), [bench.shim, light, paused]),
        ("HIP graph", bench.command("hip", "bench_paced"), [no_context, bench.shim]),
        ("HIP graph, two pointers a kernel", bench.command("hip", "bench_paced_with_pointers"), [bench.shim, arguments]),
        ("HIP launch under 30 Python frames", deep, [no_context, hip_alone, bench.shim]),
    ]:
        if title_part.lower() not in title.lower():
            continue
        print(f"\n{title}, instructions per kernel\n  {'':14} {'submitter':>10} {'added':>10} {'collector':>10}")
        untraced = None
        for variant in [bench.untraced, *variants]:
            counts = per_kernel(bench, workload, variant)
            untraced = untraced or counts["submitter"]
            columns = (counts["submitter"], counts["submitter"] - untraced, counts["collector"])
            print(f"  {variant.name:14}", *(f"{column:10.0f}" for column in columns))
