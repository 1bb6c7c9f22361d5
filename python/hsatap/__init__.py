"""Name and choose the GPU work that hsatap records.

Everything here does nothing unless the program runs under ``hsatap run``, or with
``libhsatap.so`` preloaded, so the calls can stay in production code.
"""

from __future__ import annotations

import contextlib
import ctypes
import inspect
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

# `range` is left out, so that a star import does not hide the built-in.
__all__ = ["Error", "is_loaded", "mark", "start", "stop"]

_MAX_GPUS = 64
_Function = TypeVar("_Function", bound="Callable[..., Any]")


class Error(RuntimeError):
    """The library refused a call; the message is its reason."""


def _find_library() -> ctypes.CDLL | None:
    process = ctypes.CDLL(None)
    if not hasattr(process, "hsatap_start"):
        return None
    process.hsatap_last_error.restype = ctypes.c_char_p
    process.roctxMarkA.restype = None
    return process


_library = _find_library()


def is_loaded() -> bool:
    """Whether hsatap's library is in this process."""
    return _library is not None


def _encode(label: str) -> bytes:
    if not isinstance(label, str):
        raise TypeError(f'the label must be a str, as in hsatap.range("step"), not {label!r}')
    return label.replace("\0", "\\0").encode(errors="backslashreplace")


class range(contextlib.ContextDecorator):
    """Names the kernels that this thread launches inside a ``with`` block or decorated function.

    Ranges nest. They belong to a thread, so do not ``await`` or ``yield`` inside one.
    """

    def __init__(self, label: str) -> None:
        self._label = _encode(label)

    def __call__(self, function: _Function) -> _Function:
        suspends = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
        if any(test(function) for test in suspends):
            raise TypeError(
                "the range would end before a coroutine or generator has begun to run; "
                "put `with hsatap.range(...)` around the launches inside it"
            )
        return super().__call__(function)

    def __enter__(self) -> None:
        if _library is not None:
            _library.roctxRangePushA(self._label)

    def __exit__(self, *exception: object) -> None:
        if _library is not None:
            _library.roctxRangePop()


def mark(label: str) -> None:
    """Records a named instant on this thread."""
    encoded = _encode(label)
    if _library is not None:
        _library.roctxMarkA(encoded)


def start(devices: int | Iterable[int] | None = None) -> None:
    """Claims GPUs, all by default, and records on them. Raises `Error` if one is claimed already."""
    _call_on_gpus("hsatap_start", devices)


def stop(devices: int | Iterable[int] | None = None) -> None:
    """Stops recording on GPUs that `start` claimed. Raises `Error` if one is not claimed."""
    _call_on_gpus("hsatap_stop", devices)


def _call_on_gpus(function: str, devices: int | Iterable[int] | None) -> None:
    mask = ctypes.c_uint64(_mask(devices))
    if _library is not None and getattr(_library, function)(mask) != 0:
        raise Error(_library.hsatap_last_error().decode(errors="replace"))


def _mask(devices: int | Iterable[int] | None) -> int:
    if devices is None:
        return (1 << _MAX_GPUS) - 1
    if isinstance(devices, (str, bytes)):
        raise TypeError(f"give GPUs as numbers, such as 0 or [0, 1], not {devices!r}")
    given = devices if isinstance(devices, Iterable) else [devices]
    numbers = {operator.index(device) for device in given}
    if not numbers or not all(0 <= number < _MAX_GPUS for number in numbers):
        raise ValueError(f"give GPU numbers from 0 to {_MAX_GPUS - 1}, not {sorted(numbers)}")
    return sum(1 << number for number in numbers)
