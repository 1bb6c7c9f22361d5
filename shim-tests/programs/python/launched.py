"""Ranks and workers, started as PyTorch's launchers and servers start them.

Usage: launched.py FOLDER_OF_CODE_OBJECTS SCENARIO
"""

import ctypes
import ctypes.util
import os
import runpy
import subprocess
import sys
import time
from pathlib import Path


def work() -> None:
    """Launches five kernels."""
    runpy.run_path(str(Path(__file__).with_name("hip_by_ctypes.py")))


def count_gpus() -> None:
    """Starts the runtime, and makes no queue."""
    assert ctypes.CDLL(ctypes.util.find_library("amdhip64")).hipInit(0) == 0


def start_worker(**variables: str) -> subprocess.Popen:
    command = [sys.executable, __file__, sys.argv[1], "work"]
    return subprocess.Popen(command, env=os.environ | variables)


def join(*workers: subprocess.Popen) -> None:
    assert {worker.wait() for worker in workers} == {0}


def failing_once() -> None:
    """One of two ranks. Rank 1 fails in the first attempt, and the second does twice the work."""
    rank = os.environ["RANK"]
    work()
    if Path(f"worked-{rank}").exists():
        work()
        return
    Path(f"worked-{rank}").touch()
    if rank == "0":
        time.sleep(300)
    while not Path("worked-0").exists():
        time.sleep(0.01)
    sys.exit(1)


def lightning() -> None:
    count_gpus()
    os.environ.update(NODE_RANK="0", LOCAL_RANK="0", WORLD_SIZE="2")
    worker = start_worker(LOCAL_RANK="1")
    work()
    join(worker)


def vllm() -> None:
    count_gpus()
    join(*[start_worker(ROCR_VISIBLE_DEVICES=gpu) for gpu in "12"])


def with_helper() -> None:
    work()
    join(start_worker())
    work()


globals()[sys.argv[2]]()
