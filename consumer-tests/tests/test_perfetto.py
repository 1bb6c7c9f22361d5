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


@pytest.mark.parametrize("run", ["pipeline", "streams", "one_host"])
def test_the_viewer_drops_nothing_from_chrome_json(traces, tmp_path, run):
    path = export(traces / run, "chrome", tmp_path / "out.json")
    origin = json.loads(path.read_bytes())["bootTimeNanoseconds"]
    slices, complaints, flows = query(path, KERNELS, COMPLAINTS, FLOWS)
    expected = kernels(traces / run)
    assert sorted((name, origin + start, duration) for name, start, duration in slices) == expected
    assert complaints == []
    assert sum(source == "hipLaunchKernel" for source, _ in flows) == len(expected)


def rows_and_calls(path):
    """The row of each kernel and copy, by start; and what the threads' tracks hold."""
    return query(
        path,
        """SELECT slice.name, coalesce(track.name, thread.name) AS row FROM slice JOIN track ON track.id = track_id
           LEFT JOIN thread_track ON thread_track.id = track_id LEFT JOIN thread USING (utid)
           WHERE category IN ('kernel', 'copy', 'gpu_memcpy') ORDER BY ts, dur""",
        """SELECT call.name AS call, parent.name AS parent, call.dur FROM slice call
           JOIN thread_track ON thread_track.id = call.track_id LEFT JOIN slice parent ON parent.id = call.parent_id
           WHERE call.category = 'host_call' ORDER BY call.ts""",
    )


@pytest.mark.parametrize("format_name", ["perfetto", "chrome"])
def test_work_is_on_its_streams_row_and_calls_nest_in_ranges(traces, tmp_path, format_name):
    rows, calls = rows_and_calls(export(traces / "streams", format_name, tmp_path / "out"))
    assert rows == [
        ("raw", "queue 1"),
        ("twin", "stream 0 (default)"),
        ("twin", "stream 1"),
        ("Memcpy HtoD (Host -> Device)", "stream 1"),
        ("__amd_rocclr_copyBuffer", "stream 1"),
        ("backward", "stream 1"),
        ("backward", "stream 1"),
        ("left", "stream 2"),
        ("right", "stream 2" if format_name == "perfetto" else "stream 2 (overlapping)"),
        ("left", "stream 2"),
    ]
    assert calls == [
        ("hipLaunchKernel", "step 1", 3000),
        ("hipStreamSynchronize", "step 1", 82_000),
        ("hipStreamSynchronize", "step 2", -1 if format_name == "perfetto" else 60_000_000_000 - 310_000),
    ]


def test_kernels_and_calls_say_where_they_come_from(traces, tmp_path):
    (arguments,) = query(
        export(traces / "streams", "perfetto", tmp_path / "out.pftrace"),
        """SELECT slice.id, category, name, substr(key, 7) AS key, display_value FROM slice
           JOIN args USING (arg_set_id) WHERE key GLOB 'debug.*' ORDER BY ts, dur""",
    )
    slices = {}
    for number, category, name, key, value in arguments:
        slices.setdefault((category, name), {}).setdefault(number, {})[key] = value

    def facts(category, name, *keys):
        return [tuple(map(found.get, keys)) for found in slices[category, name].values()]

    assert facts("kernel", "left", "stream", "queue", "call", "graph", "launch", "node", "site") == [
        ("2", "1", "hipGraphLaunch", "1", launch, "1", "step at /job/train.py:20") for launch in "12"
    ]
    assert facts("unfinished", "right", "launch", "node") == [("2", "2")]
    assert facts("kernel", "__amd_rocclr_copyBuffer", "bytes", "direction") == [("4", "GPU 0 to host")]
    assert facts("kernel", "backward", "range", "range_inferred") == [("step 1", "true")] * 2
    assert facts("kernel", "raw", "stream", "call", "range_inferred") == [(None, None, None)]
    assert len(set(facts("kernel", "twin", "short_name"))) == 2
    assert facts("host_call", "hipStreamSynchronize", "stream", "unfinished") == [("1", None), ("2", "true")]
