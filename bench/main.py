"""The benchmark proper. scripts/bench builds what it needs and starts it on a ROCm stack."""

import argparse
from pathlib import Path

import instructions
import resources
import times
from running import Bench, Variant

PARTS = ["times", "instructions", "resources"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description="What tracing costs.")
    parser.add_argument("--rocm", help="the stack, as for scripts/softgpu (default: 7.2 if it can be had)")
    parser.add_argument("--peer", type=Path, metavar="LIBRARY", help="another tool, loaded through HSA_TOOLS_LIB")
    parser.add_argument("--rounds", type=int, default=11, help="valid rounds of each workload (default: 11)")
    parser.add_argument("--only", choices=PARTS, help="run one part")
    parser.add_argument("--workload", default="", metavar="TEXT", help="only workloads with this in their title")
    for built in ("programs", "release", "shim", "scratch"):
        parser.add_argument(f"--{built}", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--in-bursts", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peer and not options.peer.is_file():
        parser.error(f"--peer: {options.peer} is not a file; name the tool's shared library")

    def tool(name: str, library: Path) -> Variant:
        return Variant(name, variables={"HSA_TOOLS_LIB": f'"{library.resolve()}"'})

    bench = Bench(
        programs=options.programs,
        tool=options.release / "hsatap",
        scratch=options.scratch,
        untraced=Variant("untraced"),
        pass_through=tool("pass-through", options.scratch / "libpassthrough.so"),
        shim=Variant("hsatap", options.shim),
        peer=options.peer and tool("peer", options.peer),
    )
    parts = [options.only] if options.only else PARTS
    if "times" in parts:
        print("Medians, with quartiles in brackets. Ratios are taken within each round.")
        times.show(bench, options.rounds, options.in_bursts, options.workload)
    if "instructions" in parts:
        instructions.show(bench, options.workload)
    if "resources" in parts:
        resources.show(bench)


if __name__ == "__main__":
    main()
