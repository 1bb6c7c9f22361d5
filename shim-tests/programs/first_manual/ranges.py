"""Uses the Python module as the first release described it: eight steps, and a fill before and after."""

import ctypes
import ctypes.util

import hsatap

hip = ctypes.CDLL(ctypes.util.find_library("amdhip64") or "libamdhip64.so")
memory = ctypes.c_void_p()
assert hsatap.is_loaded()
assert hip.hipMalloc(ctypes.byref(memory), ctypes.c_size_t(4096)) == 0


@hsatap.range("forward")
def forward():
    assert hip.hipMemset(memory, 1, ctypes.c_size_t(4096)) == 0
    assert hip.hipDeviceSynchronize() == 0


forward()
hsatap.start(devices=[0])
try:
    hsatap.start(0)
except hsatap.Error:
    hsatap.mark("claimed")
for _ in range(8):
    with hsatap.range("step"):
        forward()
hsatap.stop(0)
forward()
