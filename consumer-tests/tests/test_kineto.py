"""HolisticTraceAnalysis, and a strict JSON parser, read the Chrome JSON."""

import json
from decimal import Decimal

import pytest
from hta.trace_analysis import TraceAnalysis
from tool import RUNS, export, kernels, report, streams


@pytest.mark.parametrize("run", RUNS)
def test_names_and_times_are_exact(traces, tmp_path, run):
    path = export(traces / run, "chrome", tmp_path / "out.json")
    document = json.loads(path.read_bytes().decode("utf-8"), parse_float=Decimal)
    origin = document["bootTimeNanoseconds"]
    events = [event for event in document["traceEvents"] if event.get("cat") == "kernel"]
    found = [(event["name"], origin + event["ts"] * 1000, event["dur"] * 1000) for event in events]
    assert sorted(found) == kernels(traces / run)
    found = [(origin + event["ts"] * 1000, event["args"].get("hip_stream", -1)) for event in events]
    assert sorted(found) == streams(traces / run)


def test_hta_finds_each_rank_with_our_counts_and_durations(traces, tmp_path):
    export(traces / "one_host", "chrome", tmp_path)
    analysis = TraceAnalysis(trace_dir=str(tmp_path))
    _, table = analysis.get_gpu_kernel_breakdown(visualize=False, duration_ratio=1.0, num_kernels=10)
    breakdown = analysis.get_temporal_breakdown(visualize=False).set_index("rank")
    queue_lengths = analysis.get_queue_length_time_series(ranks=[0, 1, 2, 3])
    for rank in range(4):
        ours = report(traces / "one_host", "--rank", rank)
        theirs = table[table["rank"] == rank].set_index("name")["sum (us)"]
        assert len(theirs) == len(ours["top"]) == 3
        # It rounds each start and end to whole microseconds.
        for row in ours["top"]:
            assert theirs[row["name"]] == pytest.approx(row["total_ns"] / 1000, abs=2 * row["calls"])
        calls = ours["kernels"]["timed"]
        assert breakdown["idle_time(us)"][rank] == pytest.approx(ours["idle_ns"] / 1000, abs=2 * calls)
        # It has linked every launch with its kernel.
        assert list(queue_lengths[rank]["queue_length"]) == [1, 0] * calls


def test_hta_counts_the_default_stream_and_takes_no_call_for_gpu_work(traces, tmp_path):
    export(traces / "streams", "chrome", tmp_path)
    analysis = TraceAnalysis(trace_dir=str(tmp_path))
    events = analysis.t.get_trace(0)
    assert events[events["stream"] != -1]["stream"].value_counts().to_dict() == {1: 5, 2: 3, 1000: 1, 1001: 1}
    lengths = analysis.get_queue_length_time_series(ranks=[0])[0]
    assert set(lengths["stream"]) == {1, 2, 1000, 1001}
