"""A stand-in with as much of PyTorch as hsatap's start-up files use."""

from types import SimpleNamespace

_C = SimpleNamespace(
    _autograd=SimpleNamespace(active="NONE", _profiler_type=lambda: _C._autograd.active),
    _dynamo=SimpleNamespace(eval_frame=SimpleNamespace(skip_code=lambda code: None)),
    _profiler=SimpleNamespace(ActiveProfilerType=SimpleNamespace(NVTX="NVTX")),
)

import torch.autograd.profiler
import torch.profiler  # noqa: F401
