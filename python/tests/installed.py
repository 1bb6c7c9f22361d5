"""Tests of the installed wheel. scripts/test-package runs them on the software GPU."""

import json
import subprocess
import sys
import tempfile
import unittest
from importlib.resources import files
from pathlib import Path

import hsatap

TOOL = Path(sys.executable).with_name("hsatap")

# HIP fills device memory with one kernel.
PRELUDE = """
import ctypes, ctypes.util, hsatap
assert hsatap.is_loaded()
hip = ctypes.CDLL(ctypes.util.find_library("amdhip64") or "libamdhip64.so")
memory = ctypes.c_void_p()
assert hip.hipMalloc(ctypes.byref(memory), ctypes.c_size_t(4096)) == 0

def launch():
    assert hip.hipMemset(memory, 1, ctypes.c_size_t(4096)) == 0
    assert hip.hipDeviceSynchronize() == 0
"""


def ranges_of_kernels(program, *flags):
    with tempfile.TemporaryDirectory() as folder:
        python = [sys.executable, "-c", PRELUDE + program]
        subprocess.run([TOOL, "run", *flags, "--", *python], cwd=folder, check=True)
        order = subprocess.check_output([TOOL, "order", "hsatap.out", "--json"], cwd=folder)
    return [json.loads(line)["range"] for line in order.splitlines()]


class Untraced(unittest.TestCase):
    def test_calls_are_harmless(self):
        self.assertFalse(hsatap.is_loaded())
        hsatap.start()
        hsatap.mark("here")
        hsatap.stop([0, 1])
        self.assertEqual(hsatap.range("twice")(lambda number: 2 * number)(21), 42)
        with self.assertRaises(KeyError), hsatap.range("step"):
            raise KeyError

    def test_mistakes_show_before_tracing_is_turned_on(self):
        self.assertRaises(TypeError, hsatap.range, print)
        self.assertRaisesRegex(TypeError, "as numbers", hsatap.start, "0,1")
        for devices in (-1, [64], []):
            self.assertRaises(ValueError, hsatap.start, devices)

    def test_functions_that_suspend_cannot_be_decorated(self):
        async def coroutine():
            pass

        def generator():
            yield

        async def both():
            yield

        for function in (coroutine, generator, both):
            self.assertRaisesRegex(TypeError, "inside it", hsatap.range("step"), function)

    def test_it_is_typed(self):
        self.assertTrue((files(hsatap) / "py.typed").is_file())


class Traced(unittest.TestCase):
    def test_ranges_nest_decorate_and_close_on_an_exception(self):
        program = """
with hsatap.range("step"):
    hsatap.range("d\\xe9cor")(launch)()
    try:
        with hsatap.range("failing"):
            raise KeyError
    except KeyError:
        launch()
hsatap.mark("done")
launch()
"""
        self.assertEqual(ranges_of_kernels(program), ["décor", "step", None])

    def test_start_and_stop_choose_what_is_recorded(self):
        program = """
launch()
hsatap.start()
hsatap.range("wanted")(launch)()
try:
    hsatap.start(0)
except hsatap.Error as error:
    assert str(error)
else:
    raise SystemExit("a GPU was claimed twice")
hsatap.stop()
launch()
"""
        self.assertEqual(ranges_of_kernels(program, "--start", "paused"), ["wanted"])


if __name__ == "__main__":
    unittest.main()
