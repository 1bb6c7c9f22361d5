"""flamegraph.pl draws the folded stacks."""

import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from tool import RUNS, export, report

# Debian has it in a Perl profiler's package.
FLAMEGRAPH = shutil.which("flamegraph.pl") or "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"


def frames(path):
    """The name and the nanoseconds of each box of the graph."""
    # Older versions cut names by bytes, unless Perl is told that they are UTF-8.
    arguments = ["perl", "-CSD", FLAMEGRAPH, "--countname", "ns", "--minwidth", "0", path]
    result = subprocess.run(arguments, capture_output=True, check=True, timeout=300)
    assert result.stderr == b""
    titles = ElementTree.fromstring(result.stdout).iter("{http://www.w3.org/2000/svg}title")
    boxes = [re.fullmatch(r"(.*) \(([\d,]+) ns, [\d.]+%\)", title.text) for title in titles]
    return [(box[1], int(box[2].replace(",", ""))) for box in boxes]


@pytest.mark.parametrize("run", RUNS)
def test_the_graph_has_all_kernel_time(traces, tmp_path, run):
    assert ("all", report(traces / run)["kernel_ns"]) in frames(export(traces / run, "folded", tmp_path / "out"))


def test_each_kernel_has_the_time_that_the_report_gives_it(traces, tmp_path):
    boxes = frames(export(traces / "streams", "folded", tmp_path / "out"))
    kernels = [(row["short_name"], row["total_ns"]) for row in report(traces / "streams")["top"]]
    assert set(boxes) >= {*kernels, ("graph 1", 100_000), ("step (train.py:20)", 100_000), ("step N", 142_000)}


def test_hostile_text_makes_no_further_frame(traces, tmp_path):
    boxes = frames(export(traces / "hostile", "folded", tmp_path / "out"))
    # Each of the ten kernels has a range and a Python frame.
    assert len(boxes) <= 1 + 3 * 10
    assert {ns for _, ns in boxes} >= {5000 * number for number in range(1, 11)}
