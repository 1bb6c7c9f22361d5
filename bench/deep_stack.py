"""Launches kernels from 30 Python frames deep. Usage: deep_stack.py LIBRARY KERNELS

The loop is the library's, so that the interpreter's own work stays out of the count.
"""

import ctypes
import sys


def descend(frames: int) -> None:
    if frames > 1:
        descend(frames - 1)
    else:
        ctypes.CDLL(sys.argv[1]).launch_paced(ctypes.c_uint64(int(sys.argv[2])))


descend(29)
