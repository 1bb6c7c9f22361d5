"""A user's script that follows the manual of the first release (commit ae8581a), and nothing newer.

Never change it to suit the tool: if it fails, a promised name is broken.

Usage: script.py TOOL DEMO_PROGRAM TRACE_WITH_A_STRAGGLER
"""

import csv
import json
import os
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

TOOL, DEMO, SLOW_RANK = sys.argv[1:]
HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[2]

TIMES = "total_ns mean_ns min_ns p10_ns p50_ns p99_ns max_ns p50_low_ns p50_high_ns"
COUNTS = "submitted timed untimed filtered unfinished overwritten"
STEP = "number start_ns duration_ns busy_ns kernels"
CHANGE = "calls p50_ns total_ns percent noise_percent certain_percent verdict"

# Each variable with its flag and a value under which the demo keeps all its kernels but log_metrics.
SETTINGS = {
    "HSATAP_MODE": ("--mode", "full"),
    "HSATAP_MARKERS": ("--markers", "ranges; 4; 5ms"),
    "HSATAP_SERIALIZE": ("--serialize", "*backward*"),
    "HSATAP_SERIALIZE_TIMEOUT": ("--serialize-timeout", "1m 30s"),
    "HSATAP_SHUFFLE": ("--shuffle", "7"),
    "HSATAP_DEVICES": ("--devices", "0"),
    "HSATAP_RANKS": ("--ranks", "all"),
    "HSATAP_INCLUDE": ("--include", "(?i)A|O"),
    "HSATAP_EXCLUDE": ("--exclude", "metrics|rocclr"),
    "HSATAP_START": ("--start", "on"),
    "HSATAP_MAX_SIZE": ("--max-size", "64 mb"),
    "HSATAP_WATCHDOG": ("--watchdog", "60s"),
    "HSATAP_STACKS": ("--stacks", "1"),
    "HSATAP_LOG": ("--log", "error"),
    "HSATAP_RUN": ("--run", "my run"),
    "HSATAP_OUTPUT": ("--output", "set/%h-%p-%r-%j"),
}


def hsatap(*words, status=0, **variables):
    done = subprocess.run([TOOL, *words], env=os.environ | variables, capture_output=True, text=True, check=False)
    assert done.returncode == status, (words, done)
    return done.stdout


def ask(*words, status=0):
    return json.loads(hsatap(*words, "--json", status=status))


def order(*words):
    return [json.loads(line) for line in hsatap("order", *words, "--json").splitlines()]


def require_keys(answer, keys_by_path):
    """A path goes through the first item of each list, so that list must have one."""
    for path, keys in keys_by_path.items():
        value = answer
        for key in filter(None, path.split(".")):
            value = value[key]
            assert value, f"{path} is empty"
            value = value[0] if isinstance(value, list) else value
        assert not set(keys.split()) - set(value), (path, set(keys.split()) - set(value))


def preloaded(**variables):
    return os.environ | variables | {"LD_PRELOAD": hsatap("lib").strip() + ":" + os.environ.get("LD_PRELOAD", "")}


def run_and_report():
    assert "the weights are right" in hsatap("run", "--stacks", "--", DEMO)
    report = ask("report", "--top", "0", "--step", "load_batch", "--hide-runtime")
    require_keys(
        report,
        {
            "": "findings notes empty_reason busy_ns idle_ns kernel_ns span_ns ranges tags copies collectives settings",
            "kernels": COUNTS,
            "injected": "markers barriers",
            "top": f"name short_name runtime calls timed estimated_total_ns {TIMES}",
            "shapes": f"kernel grid workgroup calls {TIMES}",
            "sites": "kernel function file line module address calls total_ns",
            "copies": f"source destination calls bytes bytes_per_second {TIMES}",
            "queues": "pid gpu queue calls total_ns",
            "queues.latency": TIMES,
            "gpus": "host gpu name pci pids calls busy_ns hidden_ns idle_ns gaps",
            "gaps": "cause waited_for count total_ns",
            "longest_gaps": "start_ns duration_ns cause waited_for next_kernel pid gpu queue",
            "critical_path": "pid total_ns exact ending",
            "critical_path.parts": "kind kernel count total_ns",
            "steps": f"count pid gpu kernels_per_step anchor anchor_position {TIMES}",
            "steps.each": STEP,
            "steps.slowest": STEP,
            "steps.positions": f"position kernel occurrence calls {TIMES}",
            "disturbance": "unnatural_order sampled imported idle_ns serialized not_alone invalid_times markers_dropped "
            "unknown_packets missed_packets untraced_queues events_lost clock_error_ns hosts host_clock_error_ns",
            "processes": "pid rank state host command run_start_ns kernels",
        },
    )
    assert (report["top"][0]["calls"], report["steps"]["count"], len(report["top"])) == (3, 3, 6)
    causes = {"host-late", "other-queue", "copy", "host-signal", "hsatap", "dispatch", "unknown"}
    assert {gap["cause"] for gap in report["gaps"]} <= causes
    hsatap("report", "hsatap.out", "--html", "report.html")
    hsatap("report", "hsatap.out", "--html", "report.html", status=2)
    hsatap("report", "hsatap.out", "--html", "report.html", "--force")
    assert ask("explain")["verdict"] == "finished"
    hsatap("run", "--", "sh", "-c", "exit 3", status=3)
    hsatap("run", "--", "./missing", status=127)
    hsatap("run", "--mode", "nonsense", "--", DEMO, status=2)


def order_and_filters():
    rows = order("--hide-runtime")
    keys = "name short_name pid rank gpu queue dispatch submit_ns start_ns end_ns range tie overtaken_by order"
    require_keys(rows[0], {"": keys})
    assert len(rows) == 18
    assert {row["order"] for row in rows[1:]} <= {"queue", "dependency", "submitted-later", "serialized", "chance"}
    chosen = ["--from", "0", "--to", "1h", "--gpu", "0,2-3", "--pid", str(rows[0]["pid"])]
    assert [row["short_name"] for row in order(*chosen, "--name", "ward", "--exclude", "back")] == ["forward"] * 3
    assert len(order(str(next(Path("hsatap.out").rglob("*.hsatap"))), "--hide-runtime")) == 18


def variables_and_flags():
    hsatap("run", *(f"{flag}={value}" for flag, value in SETTINGS.values()), "--", DEMO)
    by_flags = ask("report", "set")
    variables = {name: value for name, (_, value) in SETTINGS.items()} | {"HSATAP_OUTPUT": "preloaded"}
    subprocess.run([DEMO], env=preloaded(**variables), check=True, capture_output=True)
    for report in by_flags, ask("report", "preloaded"):
        assert set(SETTINGS) - {"HSATAP_RUN", "HSATAP_OUTPUT"} <= set(report["settings"]), report["settings"]
        assert report["kernels"]["timed"] == 15 and report["injected"]["markers"] > 0
        assert report["disturbance"]["unnatural_order"] and report["sites"]
    hsatap("run", "--mode", "light", "--output", "light", "--", DEMO)
    assert ask("report", "light")["disturbance"]["sampled"]


def header():
    rocm = Path(os.environ.get("ROCM_PATH", "/opt/rocm"))
    paths = [f"-I{CHECKOUT}/include", f"-isystem{rocm}/include", f"-L{rocm}/lib", f"-Wl,-rpath,{rocm}/lib"]
    source = [HERE / "tagged.c", "-D__HIP_PLATFORM_AMD__", "-lamdhip64", "-ldl"]
    subprocess.run(["cc", *paths, *source, "-o", "tagged"], check=True)
    ns = int(hsatap("run", "--start", "paused", "--output", "tags", "--", "./tagged"))
    report = ask("report", "tags")
    require_keys(report, {"tags": "label pid gpu queue time_ns since_previous_ns"})
    assert (report["tags"][0]["label"], report["kernels"]["timed"]) == ("loaded", 1)
    assert abs(report["tags"][0]["time_ns"] - ns) < 100_000_000


def python_module():
    variables = {"PYTHONPATH": str(CHECKOUT / "python"), "HSATAP_OUTPUT": "python", "HSATAP_START": "paused"}
    hsatap("run", "--", sys.executable, "-B", HERE / "ranges.py", **variables)
    assert [row["range"] for row in order("python", "--range", "step")] == ["forward"] * 8
    report = ask("report", "python")
    require_keys(
        report,
        {
            "ranges": "path calls total_ns busy_ns top_kernel instance_count",
            "ranges.gpu_span": TIMES,
            "ranges.instances": "pid host_begin_ns calls start_ns end_ns busy_ns",
        },
    )
    assert report["kernels"]["timed"] == 8


def runs_and_diff():
    hsatap("run", "--", DEMO)
    assert len([json.loads(line) for line in hsatap("runs", "--json").splitlines()]) == 2
    assert order("hsatap.out@1")[0]["pid"] == order("hsatap.out@-2")[0]["pid"] != order("hsatap.out")[0]["pid"]
    require_keys(
        ask("diff", "hsatap.out@-2", "hsatap.out"),
        {"": "shapes positions step kernels_per_step added lost first_order_difference notes", "kernels": CHANGE},
    )
    same = ask("diff", "python", "python", "--fail-above", "5%")
    assert same["kernels"][0]["verdict"] == "within-noise"


def exports():
    for form, output in ("perfetto", "run.pftrace"), ("chrome", "run.json"), ("csv", "tables"), ("rpd", "run.rpd"):
        hsatap("export", "python", "--format", form, "-o", output)
    assert b"forward" in Path("run.pftrace").read_bytes()
    chrome = json.loads(Path("run.json").read_text())
    require_keys(chrome, {"": "baseTimeNanoseconds bootTimeNanoseconds"})
    assert {"kernel", "user_annotation", "ac2g", "cuda_runtime"} <= {it.get("cat") for it in chrome["traceEvents"]}
    for table in "kernel_trace", "kernel_stats", "memory_copy_trace", "marker_api_trace", "agent_info":
        assert len(list(Path("tables").glob(f"*_*_{table}.csv"))) == 1
    database = sqlite3.connect("run.rpd")
    for view in "top", "busy", "op", "api", "kernel", "copy", "copyop", "nop", "napi":
        database.execute(f"SELECT * FROM {view}")
    assert database.execute("SELECT count(*) FROM kernel").fetchone() == (8,)

    hsatap("export", "python", "--format", "csv", "-o", "kernels.csv")
    hsatap("export", "python", "--format", "csv", "--output", "kernels.csv", "--force")
    with open("kernels.csv", newline="") as file:
        columns = "Kernel_Name Agent_Id Queue_Id Dispatch_Id Correlation_Id Stream_Id Start_Timestamp End_Timestamp"
        require_keys(next(csv.DictReader(file)), {"": f"{columns} LDS_Block_Size"})
    assert ask("report", "kernels.csv")["kernel_ns"] == ask("report", "python")["kernel_ns"]

    hsatap("export", "--format", "parquet", "-o", "data", "--step", "load_batch")
    times = "state range_label tid submit_ns start_ns end_ns duration_ns"
    for table, columns in {
        "kernels": f"gpu queue dispatch name {times} grid_x workgroup_z group_bytes private_bytes collective",
        "copies": f"source_gpu destination_gpu bytes {times}",
        "ranges": "kind label tid begin_ns end_ns",
        "steps": "gpu step start_ns duration_ns busy_ns kernel_count whole",
        "processes": f"state command boot_id start_ns start_unix_ns clock_error_ns {COUNTS}",
    }.items():
        [file] = Path("data", table).glob("run=*/host=*/pid=*/*.parquet")
        # A Parquet file's schema holds each name after its length.
        missing = [name for name in columns.split() if bytes([len(name)]) + name.encode() not in file.read_bytes()]
        assert not missing, (table, missing)


def a_hang():
    job = subprocess.Popen([DEMO, "hang"], env=preloaded(HSATAP_OUTPUT="hung"), stdout=subprocess.PIPE)
    try:
        job.stdout.readline()
        while len(order("hung", "--name", "backward")) < 3:
            time.sleep(0.1)
        explain = ["explain", "hung", "--stuck-after", "1s"]
        while subprocess.run([TOOL, *explain], capture_output=True, check=False).returncode != 1:
            time.sleep(0.1)
        answer = ask(*explain, status=1)
        for action in "pause", "start --devices 0", "stop --devices 0", "resume --timeout 1m", "serialize none":
            hsatap("ctl", "hung", *action.split())
    finally:
        job.kill()
        job.wait()
    require_keys(
        answer,
        {
            "": "verdict headline notes",
            "findings": "verdict summary details nodes",
            "processes": "pid rank label state verdict now_ns",
            "queues": "process pid gpu queue last_finished first_unfinished unfinished unknown kernels_per_second "
            "activity age_ns stuck",
            "graph.nodes": "process kind label gpu queue age_ns waits_for_any is_cause",
            "graph.edges": "from to",
        },
    )
    assert answer["verdict"] == "stuck-kernel" and "all_reduce" in answer["headline"]
    watched = hsatap(*explain, "--watch", "--interval", "100ms", "--json", status=1)
    assert json.loads(watched.splitlines()[-1])["verdict"] == "stuck-kernel"


def doctor():
    hsatap("doctor", "--timeout", "2m", "--", DEMO)


def many_ranks():
    require_keys(
        ask("report", SLOW_RANK, "--rank", "0-3"),
        {
            "collectives": "matched ranks method",
            "collectives.stragglers": "rank pid host gpu times_last late_ns ran_before longest_before idle_before_ns",
        },
    )


for task in (
    run_and_report,
    order_and_filters,
    variables_and_flags,
    header,
    python_module,
    runs_and_diff,
    exports,
    a_hang,
    doctor,
    many_ranks,
):
    task()
    print(task.__name__, flush=True)
