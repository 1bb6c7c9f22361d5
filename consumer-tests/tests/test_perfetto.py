"""Perfetto's trace processor reads the protobuf and the Chrome JSON."""

import json

import pytest
from tool import RUNS, export, kernels
from trace_processor import query

KERNELS = "SELECT name, ts, dur FROM slice WHERE category = 'kernel'"
# A dropped packet is counted at the severity "info", so severity alone would miss it.
COMPLAINTS = """SELECT name, value FROM stats
                WHERE value > 0 AND (severity != 'info' OR name GLOB '*error*' OR name GLOB '*overlap*')"""
FLOWS = """SELECT source.name AS source, target.name AS target FROM flow
           JOIN slice source ON source.id = slice_out JOIN slice target ON target.id = slice_in"""


@pytest.mark.parametrize("run", RUNS)
def test_every_kernel_keeps_its_name_and_times(traces, tmp_path, run):
    path = export(traces / run, "perfetto", tmp_path / "out.pftrace")
    nested = KERNELS + " AND depth > 0"
    slices, complaints, falsely_nested = query(path, KERNELS, COMPLAINTS, nested)
    assert sorted(slices) == kernels(traces / run)
    assert (complaints, falsely_nested) == ([], [])


def test_flows_ranges_copies_and_unfinished_work(traces, tmp_path):
    path = export(traces / "pipeline", "perfetto", tmp_path / "out.pftrace")
    flows, others, arguments = query(
        path,
        FLOWS,
        "SELECT category, name, depth, dur FROM slice WHERE category NOT IN ('kernel', 'submit', 'barrier')",
        """SELECT extract_arg(arg_set_id, 'debug.range') AS label, track.name AS queue
           FROM slice JOIN track ON track.id = track_id WHERE slice.name = 'consume'""",
    )
    copy = "Memcpy HtoD (Host -> Device)"
    submitted = [name for name, _, _ in kernels(traces / "pipeline")] + [copy, "never_ends", "never_starts"]
    dependencies = [(copy, "produce(float*)"), ("produce(float*)", "consume")]
    assert sorted(flows) == sorted([("submit", name) for name in submitted] + dependencies)
    assert sorted(others) == [
        ("copy", copy, 0, 80_000),
        ("mark", "checkpoint", 1, 0),
        ("range", "inner", 1, 39_000),
        ("range", "outer", 0, 49_000),
        ("tag", "produced", 0, 1000),
        ("unfinished", "never_ends", 0, -1),
        ("unfinished", "never_starts", 0, 0),
    ]
    assert arguments == [("inner", "queue 2")]


def test_hosts_share_one_time_axis(traces, tmp_path):
    path = export(traces / "two_hosts", "perfetto", tmp_path / "out.pftrace")
    (slices,) = query(path, KERNELS)
    assert sorted(slices) == kernels(traces / "one_host")


@pytest.mark.parametrize("run", ["pipeline", "one_host"])
def test_the_viewer_drops_nothing_from_chrome_json(traces, tmp_path, run):
    path = export(traces / run, "chrome", tmp_path / "out.json")
    origin = json.loads(path.read_bytes())["bootTimeNanoseconds"]
    slices, complaints, flows = query(path, KERNELS, COMPLAINTS, FLOWS)
    expected = kernels(traces / run)
    assert sorted((name, origin + start, duration) for name, start, duration in slices) == expected
    assert complaints == []
    assert sum(source == "hipLaunchKernel" for source, _ in flows) == len(expected)
