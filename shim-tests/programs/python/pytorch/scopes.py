"""Launches kernels inside scopes of `record_function`, with PyTorch or with its stand-in.

Usage: scopes.py FOLDER_OF_CODE_OBJECTS SCENARIO
"""

import contextlib
import ctypes
import ctypes.util
import functools
import gc
import multiprocessing
import signal
import sys
import threading
import traceback
from ctypes import byref, c_void_p
from pathlib import Path

import torch
from torch.profiler import record_function


def check(status):
    if status != 0:
        sys.exit(f"a HIP call failed with status {status}")


@functools.cache
def load_kernel():
    try:
        hip = ctypes.CDLL("libamdhip64.so.5")
    except OSError:
        hip = ctypes.CDLL(ctypes.util.find_library("amdhip64"))
    module, kernel, counter = c_void_p(), c_void_p(), c_void_p()
    check(hip.hipInit(0))
    images = sorted(Path(sys.argv[1]).glob("kernels-*.co"))
    if all(hip.hipModuleLoad(byref(module), bytes(image)) != 0 for image in images):
        sys.exit("no code object suits this GPU")
    check(hip.hipModuleGetFunction(byref(kernel), module, b"_Z4postPj"))
    check(hip.hipHostMalloc(byref(counter), ctypes.c_size_t(4), 0))
    return hip, kernel, counter


def launch():
    hip, kernel, counter = load_kernel()
    arguments = (c_void_p * 1)(ctypes.addressof(counter))
    check(hip.hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None))
    check(hip.hipDeviceSynchronize())


def on_another_thread(function, *arguments):
    thread = threading.Thread(target=function, args=arguments)
    thread.start()
    thread.join()


def suspended_in(name):
    def generate():
        with record_function(name):
            yield

    generator = generate()
    next(generator)
    return generator


def nested():
    @record_function("recursive")
    def recurse(depth):
        if depth:
            recurse(depth - 1)
        else:
            on_another_thread(record_function("thread")(launch))
        launch()

    with record_function("outer") as scope:
        recurse(1)
        # Looking at a scope does not end it.
        print(list(vars(scope)), scope.run_callbacks_on_exit)
        launch()
    launch()


@record_function("endless")
def endless():
    endless()


def errors():
    with record_function("outer"):
        for name in ["fails", None, 7]:
            try:
                with record_function(name):
                    launch()
                    raise ValueError(name)
            except (RuntimeError, TypeError, ValueError):
                traceback.print_exc(file=sys.stdout)
        for name in ["a\0b", "größe", b"bytes"]:
            with record_function(name):
                launch()
        with contextlib.suppress(RuntimeError), record_function("\ud800"):
            pass
        with contextlib.suppress(RecursionError):
            endless()
        launch()
    launch()


def disorder():
    first = suspended_in("first")
    with record_function("second"):
        launch()
        first.close()
        launch()

    moved = suspended_in("moved")
    on_another_thread(record_function("closer")(lambda: (moved.close(), launch())))
    with record_function("next"):
        launch()

    twice = record_function("twice")
    with record_function("kept"):
        with twice:
            pass
        twice.__exit__(None, None, None)
        launch()

    abandoned = record_function("abandoned").__enter__()
    launch()
    del abandoned
    launch()


def interrupted():
    """Has signal handlers and finalisers end and begin scopes at any moment."""

    def handle(*_):
        with record_function("handler"):
            gc.collect(0)

    signal.signal(signal.SIGALRM, handle)
    with record_function("outer"):
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        for _ in range(5000):
            cycle = [suspended_in("garbage")]
            cycle.append(cycle)
        signal.setitimer(signal.ITIMER_REAL, 0)
        del cycle
        gc.collect()
        launch()
    launch()


def launch_in(name):
    with record_function(name):
        launch()


def run_child(name):
    launch_in(name)
    # A forked child would call `_exit`, which may leave its last kernel without times.
    ctypes.CDLL(None).exit(0)


def children():
    for method in ["fork", "spawn", "forkserver"]:
        child = multiprocessing.get_context(method).Process(target=run_child, args=[method])
        child.start()
        child.join()
        check(child.exitcode)


def nvtx():
    with record_function("before"), torch.autograd.profiler.emit_nvtx():
        launch_in("inside")
    launch_in("after")


class Launches:
    """A data set."""

    def __len__(self):
        return 2

    def __getitem__(self, index):
        launch()
        return torch.ones(1)


def training():
    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    schedule = torch.profiler.schedule(wait=0, warmup=1, active=1)

    def print_events(profiler):
        print(sorted((event.key, event.count) for event in profiler.key_averages()))

    with torch.profiler.profile(schedule=schedule, on_trace_ready=print_events) as profiler:
        for batch in torch.utils.data.DataLoader(Launches()):
            with record_function("step"):
                model(batch).sum().backward()
                optimizer.step(launch)
                profiler.step()
                launch()
    launch()


class LaunchesInWorker(Launches):
    def __getitem__(self, index):
        with record_function("item"):
            return super().__getitem__(index)


def workers():
    loader = torch.utils.data.DataLoader(
        LaunchesInWorker(), num_workers=1, multiprocessing_context="spawn"
    )
    print(list(loader))


def compiled():
    def function(x):
        torch.compiler.disable(launch)()
        return x + 1

    with record_function("around"):
        print(torch.compile(function, backend="eager")(torch.ones(1)))
    launch()


if __name__ == "__main__":
    globals()[sys.argv[2]]()
