import contextlib
import ctypes

import torch

_is_profiler_enabled = False


class record_function(contextlib.ContextDecorator):
    def __init__(self, name):
        self.name = name
        self.run_callbacks_on_exit = True
        self.record = None

    def __enter__(self):
        if not isinstance(self.name, (str, bytes)):
            raise TypeError("the name must be text")
        if _is_profiler_enabled:
            ctypes.CDLL(None).roctxRangePushA(f"{self.name}, op_id = 1".encode())
        self.record = object()
        return self

    def __exit__(self, *exception):
        if self.run_callbacks_on_exit and _is_profiler_enabled:
            ctypes.CDLL(None).roctxRangePop()


@contextlib.contextmanager
def emit_nvtx():
    global _is_profiler_enabled
    _is_profiler_enabled = True
    torch._C._autograd.active = "NVTX"
    yield
    _is_profiler_enabled = False
    torch._C._autograd.active = "NONE"
