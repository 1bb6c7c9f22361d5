"""Launches kernels from stacks of many kinds, and writes Python's own view of each to a file.

Usage: stacks.py CODE_OBJECT

The number of workgroups tells the launches apart. Each process writes `stacks-PID`, with a line of
JSON for each launch: that number, and the function, file and line of each frame from the innermost.
"""

import asyncio
import atexit
import ctypes
import itertools
import json
import os
import sys
import threading
from ctypes import byref, c_void_p


class Gpu:
    """It keeps all that it needs, so that it works while Python shuts down."""

    def __init__(self):
        self.hip, self.hip_with_gil = ctypes.CDLL("libamdhip64.so.5"), ctypes.PyDLL("libamdhip64.so.5")
        self.kernel, module = c_void_p(), c_void_p()
        assert self.hip.hipInit(0) == 0
        assert self.hip.hipModuleLoad(byref(module), sys.argv[1].encode()) == 0
        assert self.hip.hipModuleGetFunction(byref(self.kernel), module, b"_Z5emptyv") == 0
        self.calls = [self.hip.hipModuleLaunchKernel, self.hip_with_gil.hipModuleLaunchKernel]
        self.synchronize = self.hip.hipDeviceSynchronize
        self.numbers = itertools.count(2)
        self.file = os.open(f"stacks-{os.getpid()}", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self.tools = sys._getframe, os.write, json.encoder.encode_basestring_ascii

    def note(self):
        (frame_at, write, quoted), number, frames = self.tools, self.numbers.__next__(), []
        frame = frame_at(1)
        while frame:
            frames.append(f"[{quoted(frame.f_code.co_name)},{quoted(frame.f_code.co_filename)},{frame.f_lineno}]")
            frame = frame.f_back
        write(self.file, f"[{number},[{','.join(frames)}]]\n".encode())
        return number

    def launch(self):
        for call in self.calls:
            assert call(self.kernel, self.note(), 1, 1, 1, 1, 1, 0, None, None, None) == 0


class Launching:
    def __init__(self, gpu):
        self.gpu = gpu
        gpu.launch()

    def __del__(self):
        self.gpu.launch()
        self.gpu.synchronize()


def nested(gpu, depth):
    return nested(gpu, depth - 1) if depth else gpu.launch()


def inner_generator(gpu):
    gpu.launch()
    yield
    gpu.launch()


def generator(gpu):
    yield from inner_generator(gpu)
    gpu.launch()


async def coroutine(gpu):
    await asyncio.sleep(0)
    gpu.launch()


def größe(gpu):
    gpu.launch()


def 学习(gpu):
    größe(gpu)


def made_up_code(gpu):
    """Each piece is freed before the next is made, at its address and with all else alike."""
    for number in range(40):
        source = "x = 1\n" * 30 + "\n" * (number % 5) + "gpu.launch()"
        exec(compile(source, ["<made up>", "<médé up>", "<made 🚀>"][number // 5 % 3], "exec"), {"gpu": gpu})  # noqa: S102


def everything(gpu):
    # Often enough for the interpreter to specialise its calls.
    for _ in range(20):
        nested(gpu, 3)
        Launching(gpu)
        for _ in generator(gpu):
            gpu.launch()
    nested(gpu, 200)
    [gpu.launch() for _ in range(2)]
    sorted([1, 2], key=lambda _: gpu.launch() or 0)
    asyncio.run(coroutine(gpu))
    学习(gpu)
    made_up_code(gpu)
    try:
        raise KeyError
    except KeyError:
        gpu.launch()


def forked(work):
    if (child := os.fork()) == 0:
        work()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def in_new_process():
    gpu = Gpu()
    nested(gpu, 2)
    Launching(gpu)
    # The trace has the kernels' ends once the runtime's exit handlers have run.
    ctypes.CDLL(None).exit(0)


def keep_busy(stop):
    while not stop.is_set():
        eval("sum(range(100))")


def query_for_ever(gpu):
    while True:
        gpu.hip.hipEventQuery(None)


def main():
    forked(in_new_process)
    gpu = Gpu()
    everything(gpu)
    forked(lambda: eval("1 + 1"))
    stop = threading.Event()
    sys.setswitchinterval(1e-4)
    threads = [threading.Thread(target=keep_busy, args=[stop]), threading.Thread(target=everything, args=[gpu])]
    for thread in threads:
        thread.start()
    everything(gpu)
    stop.set()
    for thread in threads:
        thread.join()
    threading.Thread(target=query_for_ever, args=[gpu], daemon=True).start()
    atexit.register(gpu.launch)
    return Launching(gpu)


# Python clears this after it has freed the states of its other threads.
sys.kept_to_the_end = main()
