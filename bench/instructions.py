"""Instructions per kernel, counted by callgrind. Unlike times, they do not depend on the machine's load."""

import re
from collections import Counter

from running import Bench, Variant

# Two lengths of run, whose difference leaves out the first use of everything.
SHORT, LONG = 40_000, 200_000


def count(bench: Bench, program: str, variant: Variant, kernels: int) -> Counter[str]:
    command = ["valgrind", "--tool=callgrind", "--separate-threads=yes", "--callgrind-out-file=counts"]
    # Otherwise a thread that spins can keep the one that it waits for from running, for minutes.
    command += ["--fair-sched=yes"]
    # The runtime spins for varying times while it starts and stops, so the submissions get a dump of their own.
    command += ["--zero-before=submit_paced", "--dump-after=submit_paced"]
    counts: Counter[str] = Counter()
    with bench.run(variant, command + bench.command(program, "bench_paced", kernels)) as run:
        for path in run.folder.glob("counts*"):
            profile = path.read_text(errors="replace")
            is_collector = "hsatap::collector" in profile and not path.name.endswith("-01")
            thread = "submitter" if "Trigger: --dump-after" in profile else "collector" if is_collector else "other"
            counts[thread] += sum(map(int, re.findall(r"^totals: (\d+)", profile, re.MULTILINE)))
    return counts


def per_kernel(bench: Bench, program: str, variant: Variant) -> dict[str, float]:
    short, long = (count(bench, program, variant, kernels) for kernels in (SHORT, LONG))
    return {thread: (long[thread] - short[thread]) / (LONG - SHORT) for thread in ("submitter", "collector")}


def show(bench: Bench, title_part: str) -> None:
    light = bench.shim_with("hsatap light", HSATAP_MODE="light")
    paused = bench.shim_with("hsatap paused", HSATAP_START="paused")
    for title, program, variants in [
        ("Raw HSA", "hsa", [bench.shim, light, paused]),
        ("HIP graph", "hip", [bench.shim]),
    ]:
        if title_part.lower() not in title.lower():
            continue
        print(f"\n{title}, instructions per kernel\n  {'':14} {'submitter':>10} {'added':>10} {'collector':>10}")
        untraced = None
        for variant in [bench.untraced, *variants]:
            counts = per_kernel(bench, program, variant)
            untraced = untraced or counts["submitter"]
            columns = (counts["submitter"], counts["submitter"] - untraced, counts["collector"])
            print(f"  {variant.name:14}", *(f"{column:10.0f}" for column in columns))
