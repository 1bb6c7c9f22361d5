"""Runs hsatap. What it reports is the standard that consumers are held to."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# A real run on an MI350X. It is not part of the project, so tests use it only where it is present.
REAL_RUN = ROOT.parent / "shared/samples/mi350x-training-kernel_trace.csv.gz"
# Joining an absolute path to the folder of made-up runs leaves it as it is.
RUNS = ["pipeline", "streams", "hostile", "one_host"] + [str(REAL_RUN)] * REAL_RUN.exists()


def command(*arguments):
    return [os.environ["TEST_TOOL"], *map(str, arguments)]


def hsatap(*arguments):
    return subprocess.run(command(*arguments), stdout=subprocess.PIPE, check=True, timeout=900).stdout


def export(trace, format_name, path, *options):
    hsatap("export", trace, "--format", format_name, "-o", path, *options)
    return path


def report(trace, *options):
    return json.loads(hsatap("report", trace, "--json", *options))


def kernels(trace):
    """Name, start and duration of each timed kernel, sorted."""
    rows = map(json.loads, hsatap("order", trace, "--json").splitlines())
    return sorted((row["name"], row["start_ns"], row["end_ns"] - row["start_ns"]) for row in rows)


def totals(trace):
    """Timed calls and total time, by kernel name. Kernels of one name count as one."""
    sums = {}
    for row in report(trace)["top"]:
        if row["timed"]:
            calls, ns = sums.get(row["name"], (0, 0))
            sums[row["name"]] = (calls + row["timed"], ns + row["total_ns"])
    return sums


def streams(trace):
    """Start and stream of each timed kernel, sorted by start. An unknown stream is -1."""
    rows = map(json.loads, hsatap("order", trace, "--json").splitlines())
    return sorted((row["start_ns"], -1 if row["stream"] is None else row["stream"]) for row in rows)
