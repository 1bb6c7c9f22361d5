"""The shipped queries give the report's figures, on DuckDB and on Spark."""

import os
import subprocess
from contextlib import chdir

import duckdb
import pytest
from tool import ROOT, RUNS, command, export, kernels, report, streams


def sql(name):
    return (ROOT / "queries" / f"{name}.sql").read_text()


def on_duckdb(folder, statement):
    with chdir(folder), duckdb.connect() as connection:
        result = connection.execute(sql("tables.duckdb")).execute(statement)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row)) for row in result.fetchall()]


@pytest.fixture(scope="module")
def spark():
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    # Three short-lived JVMs spend most of their time compiling, unless told not to.
    os.environ["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    from pyspark.sql import SparkSession

    session = SparkSession.builder.master("local-cluster[2,1,1024]").config(map={
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.codegen.wholeStage": "false",
        "spark.network.timeout": "900s",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
    }).getOrCreate()
    yield session
    # The driver counts as one.
    executors = session.sparkContext._jsc.sc().getExecutorMemoryStatus().size() - 1
    session.stop()
    assert executors == 2


@pytest.fixture(params=["duckdb", pytest.param("spark", marks=pytest.mark.slow)])
def engine(request):
    """A function from a data set and a statement to its rows."""
    if request.param == "duckdb":
        return on_duckdb
    session = request.getfixturevalue("spark")
    named = set()

    def on_spark(folder, statement):
        if folder not in named:
            named.add(folder)
            session.conf.set("data", str(folder))
            for definition in sql("tables.spark").strip().split(";\n"):
                session.sql(definition)
        return [row.asDict() for row in session.sql(statement).collect()]

    return on_spark


def pick(rows, *columns):
    return [tuple(row[column] for column in columns) for row in rows]


def export_from_each_node(run, folder):
    nodes = [path for path in run.iterdir() if path.is_dir()] or [run]
    exports = [subprocess.Popen(command("export", node, "--format", "parquet", "-o", folder)) for node in nodes]
    assert [process.wait() for process in exports] == [0] * len(nodes)


@pytest.mark.parametrize("run", RUNS)
def test_top_kernels(engine, traces, tmp_path, run):
    export(traces / run, "parquet", tmp_path)
    columns = ("name", "short_name", "calls", "timed", "total_ns")
    found = pick(engine(tmp_path, sql("top_kernels")), *columns)
    assert sorted(found) == sorted(pick(report(traces / run)["top"], *columns))
    timed = engine(tmp_path, "SELECT name, start_ns, duration_ns FROM kernels WHERE state = 'timed'")
    assert sorted(tuple(row.values()) for row in timed) == kernels(traces / run)
    timed = engine(tmp_path, "SELECT start_ns, coalesce(stream, -1) AS stream FROM kernels WHERE state = 'timed'")
    assert sorted(pick(timed, "start_ns", "stream")) == streams(traces / run)


def test_calls_graphs_and_lines(engine, traces, tmp_path):
    export(traces / "streams", "parquet", tmp_path)
    calls = engine(tmp_path, "SELECT * FROM host_calls ORDER BY begin_ns")
    assert pick(calls, "name", "activity", "state", "duration_ns", "stream", "range_label", "site_line") == [
        ("hipLaunchKernel", "launching", "timed", 3000, 0, "step 1", 10),
        ("hipStreamSynchronize", "synchronizing", "timed", 82_000, 1, "step 1", 13),
        ("hipStreamSynchronize", "synchronizing", "unfinished", None, 2, "step 2", 21),
    ]
    nodes = engine(tmp_path, "SELECT * FROM kernels WHERE graph = 1 ORDER BY submit_ns")
    assert pick(nodes, "graph_launch", "graph_node") == [(1, 1), (1, 2), (2, 1), (2, 2)]
    assert set(pick(nodes, "hip_call", "site_function", "site_file")) == {("hipGraphLaunch", "step", "/job/train.py")}
    blits = engine(tmp_path, "SELECT * FROM kernels WHERE copy_bytes IS NOT NULL")
    assert pick(blits, "copy_bytes", "copy_source_gpu", "copy_destination_gpu") == [(4, 0, None)]
    assert engine(tmp_path, "SELECT name FROM kernels WHERE range_inferred = 1") == [{"name": "backward"}] * 2
    assert pick(engine(tmp_path, "SELECT * FROM copies"), "stream", "hip_call") == [(1, "hipMemcpyAsync")]


def test_a_folder_may_hold_files_that_lack_columns(engine, traces, tmp_path):
    export(traces / "streams", "parquet", tmp_path)
    (whole,) = tmp_path.glob("kernels/*/*/*/*.parquet")
    (folder := tmp_path / "kernels/run=earlier/host=node0/pid=1").mkdir(parents=True)
    narrow = duckdb.read_parquet(str(whole), hive_partitioning=False).select("name, duration_ns")
    narrow.write_parquet(str(folder / "0.parquet"))
    twins = [row["run"] for row in engine(tmp_path, sql("top_kernels")) if row["name"] == "twin"]
    assert twins == ["earlier", "synthetic", "synthetic"]


@pytest.mark.parametrize("run", ["two_hosts", "one_host"])
def test_steps_and_stragglers(engine, traces, tmp_path, run):
    export_from_each_node(traces / run, tmp_path)
    times = ("pid", "gpu", "total_ns", "p50_ns", "p99_ns", "max_ns")
    steps = [report(traces / run, "--rank", rank)["steps"] for rank in range(4)]
    assert pick(engine(tmp_path, sql("step_times")), "step_count", *times) == pick(steps, "count", *times)
    assert steps[0]["count"] == 20

    assert pick(stragglers(engine, traces / run, tmp_path), "rank", "times_last") == [(2, 16)]


def stragglers(engine, run, data_set):
    """Those of the query, which must be the report's."""
    found, ours = engine(data_set, sql("stragglers")), report(run)["collectives"]["stragglers"]
    columns = ("rank", "host", "pid", "gpu", "times_last", "late_ns")
    assert pick(found, *columns) == pick(ours, *columns)
    return found


@pytest.mark.parametrize("run, slow", [("grid", {5}), ("grid_on_hosts", {2, 3, 12}), ("healthy_grid", set())])
def test_stragglers_by_communicator(engine, traces, tmp_path, run, slow):
    export(traces / run, "parquet", tmp_path)
    assert {row["rank"] for row in stragglers(engine, traces / run, tmp_path)} == slow
    sums = "SELECT communicator, operation, sum(bytes) AS bytes FROM collectives GROUP BY communicator, operation"
    rows = report(traces / run)["collectives"]["operations"]
    sharers = {"Send": 1, "Recv": 1}
    ours = [(it["communicator"], it["operation"], it["bytes"] * sharers.get(it["operation"], it["ranks"])) for it in rows]
    assert sorted(pick(engine(tmp_path, sums), "communicator", "operation", "bytes")) == sorted(ours)


def test_an_odd_host_name_survives_as_a_partition(engine, traces, tmp_path):
    export(traces / "hostile", "parquet", tmp_path)
    assert engine(tmp_path, "SELECT host, timed FROM processes") == [{"host": "a/b=c %41", "timed": 10}]
    assert engine(tmp_path, "SELECT * FROM copies") == []


def test_copies_ranges_and_all_steps_of_a_long_run(traces, tmp_path):
    folder = export(traces / "pipeline", "parquet", tmp_path / "pipeline")
    copies = on_duckdb(folder, "SELECT * FROM copies")
    assert pick(copies, "source_gpu", "destination_gpu", "bytes", "duration_ns") == [(None, 0, 1 << 20, 80_000)]
    ranges = on_duckdb(folder, "SELECT label, end_ns - begin_ns AS ns FROM ranges ORDER BY ns")
    assert pick(ranges, "label", "ns") == [("checkpoint", 0), ("inner", 39_000), ("outer", 49_000)]
    folder = export(traces / "flood", "parquet", tmp_path / "flood")
    counts = "SELECT (SELECT count(*) FROM kernels) AS kernels, (SELECT count(*) FROM steps) AS steps"
    assert on_duckdb(folder, counts) == [{"kernels": 600_000, "steps": 12_000}]
