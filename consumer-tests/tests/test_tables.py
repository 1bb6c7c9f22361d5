"""sqlite3 reads the rpd database, and DuckDB and Python the CSV files."""

import csv
import json
import statistics
import subprocess

import duckdb
import pytest
from tool import REAL_RUN, RUNS, export, kernels, report, streams, totals

HEADER = (
    '"Kind","Agent_Id","Queue_Id","Stream_Id","Thread_Id","Dispatch_Id","Kernel_Id","Kernel_Name",'
    '"Correlation_Id","Start_Timestamp","End_Timestamp","LDS_Block_Size","Scratch_Size","VGPR_Count",'
    '"Accum_VGPR_Count","SGPR_Count","Workgroup_Size_X","Workgroup_Size_Y","Workgroup_Size_Z",'
    '"Grid_Size_X","Grid_Size_Y","Grid_Size_Z"'
)


def sqlite(database, statement):
    output = subprocess.check_output(["sqlite3", "-json", database, statement])
    return [tuple(row.values()) for row in json.loads(output or "[]")]


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, strict=True))


def as_cell(name):
    return "'" + name if name[0] in "=+-@" else name


@pytest.mark.parametrize("run", RUNS)
def test_rpd_views_have_our_counts_and_durations(traces, tmp_path, run):
    path = export(traces / run, "rpd", tmp_path / "out.rpd")
    top = sqlite(path, "SELECT Name, TotalCalls, TotalDuration_us FROM top WHERE Name NOT GLOB 'Copy*To*'")
    assert sorted(top) == sorted((name, calls, ns // 1000) for name, (calls, ns) in totals(traces / run).items())
    assert sorted(sqlite(path, "SELECT kernelName, start, duration FROM kernel")) == kernels(traces / run)
    found = sqlite(path, "SELECT start, stream FROM kernel")
    assert sorted((start, int(stream or -1)) for start, stream in found) == streams(traces / run)
    assert sqlite(path, "SELECT args FROM api WHERE apiName != 'UserMarker' AND NOT json_valid(args)") == []
    assert sqlite(path, "PRAGMA integrity_check") == [("ok",)]


def test_rpd_holds_copies_and_markers(traces, tmp_path):
    path = export(traces / "pipeline", "rpd", tmp_path / "out.rpd")
    assert sqlite(path, "SELECT size, duration, srcDevice, dstDevice FROM copyop") == [(1 << 20, 80_000, -1, 0)]
    assert sqlite(path, "SELECT TotalCalls FROM top WHERE Name = 'CopyHostToDevice'") == [(1,)]
    markers = sqlite(path, "SELECT args, end - start FROM napi WHERE apiName = 'UserMarker' ORDER BY 2")
    assert markers == [("checkpoint", 0), ("inner", 39_000), ("outer", 49_000)]
    assert sqlite(path, "SELECT gpuId, WallTime FROM busy") == [(0, 790_003)]


def test_rpd_holds_host_calls_and_the_facts_of_each_launch(traces, tmp_path):
    path = export(traces / "streams", "rpd", tmp_path / "out.rpd")
    calls = sqlite(path, "SELECT apiName, category, count(*), sum(end - start) FROM api WHERE domain = 'hip' GROUP BY 1")
    ours = report(traces / "streams")["host_calls"]
    assert sorted(calls) == sorted((row["name"], row["activity"], row["calls"], row["total_ns"]) for row in ours)
    assert sqlite(path, "SELECT args ->> 'site' FROM api WHERE domain = 'hip' AND args ->> 'unfinished'") == [
        ("step at /job/train.py:21",)
    ]
    nodes = "SELECT args ->> 'launch', args ->> 'node' FROM api WHERE apiName = 'submit' AND args ->> 'graph' ORDER BY start"
    assert sqlite(path, nodes) == [(1, 1), (1, 2), (2, 1)]
    assert sqlite(path, "SELECT stream FROM copyop") == [("1",)]


@pytest.mark.parametrize("run", RUNS)
def test_duckdb_reads_the_kernel_traces(traces, tmp_path, run):
    folder = export(traces / run, "csv", tmp_path / "out")
    files = list(folder.glob("*_kernel_trace.csv"))
    assert {file.read_text().split("\n")[0] for file in files} == {HEADER}
    for sample in REAL_RUN.parent.glob("rocprofv3-7.0-kernel_trace.csv"):
        assert sample.read_text().split("\n")[0] == HEADER
    statement = "SELECT Kernel_Name, Start_Timestamp, End_Timestamp - Start_Timestamp FROM read_csv(?)"
    rows = duckdb.execute(statement, [list(map(str, files))]).fetchall()
    assert sorted(rows) == sorted((as_cell(name), *times) for name, *times in kernels(traces / run))
    rows = duckdb.execute("SELECT Start_Timestamp, Stream_Id FROM read_csv(?)", [list(map(str, files))]).fetchall()
    assert sorted(rows) == sorted((start, max(stream, 0)) for start, stream in streams(traces / run))


def test_statistics_agree_with_the_kernels(traces, tmp_path):
    run = traces / "one_host/2.hsatap"
    (path,) = export(run, "csv", tmp_path / "out").glob("*_kernel_stats.csv")
    rows = read_csv(path)
    assert [row["Name"] for row in rows] == list(totals(run))
    for row in rows:
        times = [duration for name, _, duration in kernels(run) if name == row["Name"]]
        figures = [int(row[column]) for column in ("Calls", "TotalDurationNs", "MinNs", "MaxNs")]
        assert figures == [len(times), sum(times), min(times), max(times)]
        assert float(row["StdDev"]) == pytest.approx(statistics.stdev(times))
    assert sum(float(row["Percentage"]) for row in rows) == pytest.approx(100, abs=0.02)


def test_labels_and_copies_have_their_own_files(traces, tmp_path):
    (markers,) = export(traces / "hostile", "csv", tmp_path / "a").glob("*_marker_api_trace.csv")
    assert {row["Function"] for row in read_csv(markers)} == set(map(as_cell, totals(traces / "hostile")))
    (copies,) = export(traces / "pipeline", "csv", tmp_path / "b").glob("*_memory_copy_trace.csv")
    (copy,) = read_csv(copies)
    assert copy["Direction"] == "MEMORY_COPY_HOST_TO_DEVICE"
    assert int(copy["End_Timestamp"]) - int(copy["Start_Timestamp"]) == 80_000
