"""Makes a roctx range of each scope of PyTorch's ``record_function``.

No method is replaced. TorchScript compiles their source, ``torch.compile`` decides by their file
whether to trace them, and a wrapper would show in tracebacks. Two attributes are watched instead:
``__enter__`` sets ``record`` once it has succeeded, and ``__exit__`` always reads
``run_callbacks_on_exit``.
"""

from __future__ import annotations

import ctypes
import sys
import threading
import weakref
from types import CodeType
from typing import Any

# Deeper scopes get no range. This bounds the cost of leaving the oldest of thousands, as tasks do.
_MOST_PUSHED = 64

# PyDLL keeps the GIL. The calls do not wait, and beside a busy thread it takes 5 ms to get it back.
_process = ctypes.PyDLL(None)
_module_code = sys._getframe().f_code


class _Range(weakref.ref[Any]):
    """One entry into a scope, to which it refers. A decorator enters the same scope for every call."""

    __slots__ = ("label", "stack")
    __eq__ = object.__eq__

    # None if the library is not to hear of it.
    label: bytes | None
    stack: _Stack

    def end(self) -> None:
        self.stack.open.pop(id(self), None)
        # Only its own thread can pop it. Any other leaves that to the owner's next update.
        if self.stack is _thread.stack:
            self.stack.update()


class _Stack:
    """A thread's ranges. Scopes end in any order, but the library can only pop the innermost."""

    def __init__(self) -> None:
        # By `id`, outermost first. Removal from a list compares, which fails at the recursion limit.
        self.open: dict[int, _Range] = {}
        self._pushed: list[_Range] = []
        self._is_updating = False

    def update(self) -> None:
        """Pops and pushes until the library has the open ranges."""
        # A signal handler or the garbage collector can get here from within the loop, which then
        # sees their change.
        if self._is_updating:
            return
        pushed = self._pushed
        try:
            self._is_updating = True
            while pushed != (wanted := list(self.open.values())[:_MOST_PUSHED]):
                # From Python 3.10, no KeyboardInterrupt comes between our change and the call.
                depth = len(pushed)
                if pushed == wanted[:depth]:
                    innermost = wanted[depth]
                    pushed += [innermost]
                    if innermost.label is not None:
                        _process.roctxRangePushA(innermost.label)
                else:
                    innermost = pushed[-1]
                    del pushed[-1]
                    if innermost.label is not None:
                        _process.roctxRangePop()
            self._is_updating = False
        except BaseException:
            # Not `finally`, whose first line KeyboardInterrupt can skip.
            self._is_updating = False
            raise


class _Thread(threading.local):
    def __init__(self) -> None:
        self.stack = _Stack()


_thread = _Thread()


def _begin(scope: object, label: bytes | None) -> None:
    # As in PyTorch, a scope that is never left ends when it is freed.
    begun = _Range(scope, _Range.end)
    begun.label = label
    begun.stack = stack = _thread.stack
    key = id(begun)
    try:
        stack.open[key] = begun
        stack.update()
    except BaseException:
        # KeyboardInterrupt or RecursionError makes `__enter__` fail, so no `__exit__` will follow.
        stack.open.pop(key, None)
        raise


def _end(scope: object) -> None:
    stack = _thread.stack
    for own in reversed(list(stack.open.values())):
        if own() is scope:
            # Not through `end`: the recursion limit must not stop this where it let `_begin` pass.
            stack.open.pop(id(own), None)
            return stack.update()
    for other in weakref.getweakrefs(scope):
        if isinstance(other, _Range) and id(other) in other.stack.open:
            return other.end()


def _label(name: object) -> bytes | None:
    if isinstance(name, str):
        name = str.encode(name, "utf-8", "backslashreplace")
    return bytes.replace(name, b"\0", b"\\0") if isinstance(name, bytes) else None


class _WatchedAttribute:
    """An attribute that one method uses. Its value stays in the instance's dictionary."""

    name: str

    def __init__(self, method: CodeType) -> None:
        if self.name not in method.co_names:
            raise NotImplementedError(f"record_function.{method.co_name} does not use {self.name}")
        self._method = method

    def __set__(self, scope: Any, value: object) -> None:
        scope.__dict__[self.name] = value

    def __delete__(self, scope: Any) -> None:
        if self.name not in scope.__dict__:
            raise AttributeError(self.name)
        del scope.__dict__[self.name]


class _SetOnEntry(_WatchedAttribute):
    name = "record"

    def __init__(self, profiler: Any) -> None:
        super().__init__(profiler.record_function.__enter__.__code__)
        self._profiler = profiler
        self._active_profiler = profiler.torch._C._autograd._profiler_type
        self._nvtx = profiler.torch._C._profiler.ActiveProfilerType.NVTX

    def __set__(self, scope: Any, value: object) -> None:
        scope.__dict__[self.name] = value
        if sys._getframe(1).f_code is self._method:
            _begin(scope, None if self._emits_nvtx() else _label(scope.name))

    def _emits_nvtx(self) -> bool:
        """Under ``emit_nvtx``, PyTorch pushes a range for the scope itself."""
        is_profiling = getattr(self._profiler, "_is_profiler_enabled", True)
        return is_profiling and self._active_profiler() == self._nvtx


class _ReadOnExit(_WatchedAttribute):
    name = "run_callbacks_on_exit"

    def __get__(self, scope: Any, owner: object = None) -> object:
        if scope is None:
            return self
        if sys._getframe(1).f_code is self._method:
            _end(scope)
        if self.name not in scope.__dict__:
            raise AttributeError(f"{type(scope).__name__!r} object has no attribute {self.name!r}")
        return scope.__dict__[self.name]


def _hide_from_compiler(code: CodeType, eval_frame: Any) -> None:
    """After a graph break, ``torch.compile`` would take our functions for the program's."""
    if hasattr(eval_frame, "skip_code"):
        eval_frame.skip_code(code)
    else:
        skip = eval_frame._FrameAction.SKIP
        eval_frame.set_code_exec_strategy(code, eval_frame._FrameExecStrategy(skip, skip))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            _hide_from_compiler(constant, eval_frame)


def attach(profiler: Any) -> None:
    """Takes ``torch.autograd.profiler``. Raises, with nothing changed, if it is not as expected."""
    scope_class = profiler.record_function
    # The program may have dropped LD_PRELOAD, or have this file on its path twice.
    has_library = all(hasattr(_process, name) for name in ("hsatap_start", "roctxRangePushA", "roctxRangePop"))
    if not has_library or hasattr(scope_class, _SetOnEntry.name):
        return
    attributes = [_SetOnEntry(profiler), _ReadOnExit(scope_class.__exit__.__code__)]
    _hide_from_compiler(_module_code, profiler.torch._C._dynamo.eval_frame)
    for attribute in attributes:
        setattr(scope_class, attribute.name, attribute)
