"""Time per kernel: all variants of a workload run one after the other, round after round."""

import statistics
from collections import defaultdict
from dataclasses import dataclass

from running import Bench, Failed, Variant

# A slower software GPU would hide the tracer's cost.
SLOWEST_VALID_NS = 200
# A peer may be a hundred times slower.
PEER_DIVISOR = 20


@dataclass(frozen=True)
class Workload:
    title: str
    program: str
    scenario: str
    kernels: int
    # The whole process is timed, not only its kernels.
    whole_run: bool = False


BACK_TO_BACK = Workload("Raw HSA, back to back", "hsa", "bench_back_to_back", 1_000_000)
WORKLOADS = [
    BACK_TO_BACK,
    Workload("Raw HSA, submit and wait", "hsa", "bench_submit_and_wait", 100_000),
    Workload("HIP launches", "hip", "bench_launches", 200_000),
    Workload("HIP graph of 1,000 nodes", "hip", "bench_graph", 400_000),
    Workload("Two threads, own queues", "hsa", "bench_own_queues", 1_000_000),
    Workload("Two threads, one queue", "hsa", "bench_shared_queue", 1_000_000),
    Workload("10 µs kernels, whole run", "hsa", "bench_10_us", 100_000, whole_run=True),
]


class Timings:
    """The valid rounds of one workload."""

    def __init__(self, bench: Bench, workload: Workload, in_bursts: bool) -> None:
        self.bench, self.workload, self.in_bursts = bench, workload, in_bursts
        self.variants = [bench.untraced, bench.pass_through, bench.shim]
        if workload == BACK_TO_BACK:
            self.variants += [
                bench.shim_with("hsatap light", HSATAP_MODE="light"),
                bench.shim_with("hsatap buffered", HSATAP_WRITER="buffered"),
                bench.shim_with("hsatap paused", HSATAP_START="paused"),
                bench.shim_with("hsatap off", HSATAP_MODE="off"),
            ]
        self.variants += [bench.peer] if bench.peer else []
        self.ns: dict[str, list[float]] = defaultdict(list)
        self.timed: dict[str, list[float]] = defaultdict(list)
        self.attempts = 0

    def measure(self, rounds: int) -> None:
        while len(self.ns["untraced"]) < rounds and self.attempts < 3 * rounds:
            # Each variant comes first equally often.
            first = self.attempts % len(self.variants)
            self.attempts += 1
            if self.workload != BACK_TO_BACK and not self.is_machine_quick():
                continue
            try:
                results = {v.name: self.run(self.workload, v) for v in self.variants[first:] + self.variants[:first]}
            except Failed as failure:
                # ROCr 7.2's intercept queue corrupts the heap under some workloads.
                if failure.variant != self.bench.pass_through:
                    raise
                self.variants.remove(failure.variant)
                continue
            if self.workload != BACK_TO_BACK or results["untraced"][0] < SLOWEST_VALID_NS:
                for name, (ns, timed) in results.items():
                    self.ns[name].append(ns)
                    self.timed[name] += [] if timed is None else [timed]

    def is_machine_quick(self) -> bool:
        return self.run(BACK_TO_BACK, self.bench.untraced)[0] < SLOWEST_VALID_NS

    def run(self, workload: Workload, variant: Variant) -> tuple[float, float | None]:
        """The ns per kernel, and the share of kernels that were timed."""
        is_shortened = variant == self.bench.peer and not workload.whole_run
        kernels = workload.kernels // (PEER_DIVISOR if is_shortened else 1)
        command = self.bench.command(workload.program, workload.scenario, kernels, int(self.in_bursts))
        with self.bench.run(variant, command) as run:
            return (run.wall_ns if workload.whole_run else run.figures["ns"]) / kernels, self.bench.timed_share(run)

    def show(self) -> None:
        valid = len(self.ns["untraced"])
        print(f"\n{self.workload.title}: {valid} valid rounds of {self.attempts}")
        if not valid:
            print(f"  untraced raw HSA never took under {SLOWEST_VALID_NS} ns; try again when the machine is idle")
            return
        print(f"  {'':14} {'ns per kernel':>22} {'times untraced':>22} {'times pass-through':>22} {'timed':>7}")
        for name in (variant.name for variant in self.variants):
            columns = [spread(self.ns[name], 0), self.ratio(name, "untraced"), self.ratio(name, "pass-through")]
            timed = f"{min(self.timed[name]):.1%}" if self.timed[name] else "-"
            print(f"  {name:14}", *(f"{column:>22}" for column in columns), f"{timed:>7}")
        if self.bench.pass_through not in self.variants:
            print("  the pass-through crashed, and is left out")
        if self.bench.peer:
            ours, theirs = (self.added(name) for name in ("hsatap", self.bench.peer.name))
            print(f"  added to untraced: hsatap {ours:.0f} ns, peer {theirs:.0f} ns")

    def ratio(self, name: str, base: str) -> str:
        if all(variant.name != base for variant in self.variants):
            return "-"
        return spread([ns / base_ns for ns, base_ns in zip(self.ns[name], self.ns[base], strict=True)], 2)

    def added(self, name: str) -> float:
        return statistics.median(ns - base for ns, base in zip(self.ns[name], self.ns["untraced"], strict=True))


def spread(values: list[float], decimals: int) -> str:
    """The median, and in brackets the quartiles."""
    low, median, high = statistics.quantiles(values, method="inclusive") if len(values) > 1 else values * 3
    return f"{median:.{decimals}f} ({low:.{decimals}f}-{high:.{decimals}f})"


def show(bench: Bench, rounds: int, in_bursts: bool, title_part: str) -> None:
    for workload in WORKLOADS:
        if title_part.lower() in workload.title.lower():
            timings = Timings(bench, workload, in_bursts)
            timings.measure(rounds)
            timings.show()
