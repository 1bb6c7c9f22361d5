"""Loads HIP late and privately, as Python packages do, and launches `post` five times.

Usage: hip_by_ctypes.py FOLDER_OF_CODE_OBJECTS
"""

import ctypes
import ctypes.util
import sys
from ctypes import byref, c_uint32, c_void_p
from pathlib import Path


def load_hip() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libamdhip64.so.5")
    except OSError:
        return ctypes.CDLL(ctypes.util.find_library("amdhip64"))


def check(status: int) -> None:
    if status != 0:
        sys.exit(f"a HIP call failed with status {status}")


def main() -> None:
    hip = load_hip()
    module, kernel, counter = c_void_p(), c_void_p(), ctypes.POINTER(c_uint32)()
    check(hip.hipInit(0))
    images = sorted(Path(sys.argv[1]).glob("kernels-*.co"))
    if all(hip.hipModuleLoad(byref(module), bytes(image)) != 0 for image in images):
        sys.exit("no code object suits this GPU")
    check(hip.hipModuleGetFunction(byref(kernel), module, b"_Z4postPj"))
    check(hip.hipHostMalloc(byref(counter), ctypes.c_size_t(4), 0))
    counter[0] = 0
    arguments = (c_void_p * 1)(ctypes.addressof(counter))
    for _ in range(5):
        check(hip.hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None))
    check(hip.hipDeviceSynchronize())
    print("counted", counter[0])


main()
