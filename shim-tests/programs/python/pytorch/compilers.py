"""Prints what torch.compile, torch.export and TorchScript make of code that uses `record_function`."""

import logging
import re
import sys

import torch
from torch._dynamo.utils import counters
from torch.profiler import record_function


def show(*things):
    """Prints without the addresses and times, which differ from run to run."""
    text = " ".join(map(str, things))
    print(re.sub(r"0x[0-9a-f]+|\d{7,}|[\d.]+(e-\d+)? us\b", "N", text))


class Show(logging.Handler):
    def emit(self, record):
        show(record.getMessage())


class Subclass(record_function):
    def __enter__(self):
        return super().__enter__()


MADE_OUTSIDE = record_function("made outside")


def plain(x):
    with record_function("plain"):
        return x.sin() + 1


@record_function("decorated")
def decorated(x):
    return x.sin()


def calls_decorated(x):
    return decorated(x) + 1


def made_outside(x):
    with MADE_OUTSIDE:
        return x.sin()


def broken(x):
    with record_function("broken"):
        x = x.sin()
        torch._dynamo.graph_break()
        return x.cos()


def by_hand(x):
    scope = record_function("by hand")
    scope.__enter__()
    x = x.sin()
    scope.__exit__(None, None, None)
    return x.cos()


def subclassed(x):
    with Subclass("subclassed"):
        return x.sin()


WEIGHT = torch.nn.Parameter(torch.ones(1))
OPTIMIZER = torch.optim.SGD([WEIGHT], lr=0.1)


def trains(x):
    OPTIMIZER.zero_grad()
    for batch in torch.utils.data.DataLoader([x]):
        (batch * WEIGHT).sum().backward()
    OPTIMIZER.step()
    return WEIGHT.detach()


def print_graph(graph, inputs):
    show(graph.code)
    return graph


def compile_and_run(function, **options):
    show("==", function.__name__, options)
    torch._dynamo.reset()
    counters.clear()
    compiled = torch.compile(function, backend=print_graph, **options)
    try:
        for size in [2, 2, 3]:
            show(compiled(torch.ones(size)))
    except torch._dynamo.exc.TorchDynamoException as error:
        show(error)
    show(sorted((group, sorted(counts.items())) for group, counts in counters.items()))


class Module(torch.nn.Module):
    def forward(self, x):
        return plain(x)


def main():
    torch._logging.set_logs(guards=True, graph_breaks=True, recompiles=True)
    for name in ["torch._dynamo", "torch._logging"]:
        logging.getLogger(name).handlers = [Show()]
    for function in [plain, decorated, calls_decorated, made_outside, broken, by_hand, subclassed, trains]:
        compile_and_run(function)
    for function in [plain, calls_decorated, subclassed]:
        compile_and_run(function, fullgraph=True)
    if hasattr(torch._dynamo.config, "capture_profiler_record_function"):
        with torch._dynamo.config.patch(capture_profiler_record_function=True):
            for function in [plain, made_outside, broken]:
                compile_and_run(function)

    show("== export", torch.export.export(Module(), (torch.ones(2),)).graph)
    scripted = torch.jit.script(plain)
    show("== script", scripted.inlined_graph, scripted(torch.ones(2)))
    show("== trace", torch.jit.trace(plain, torch.ones(2)).graph)
    print("watched:", "record" in vars(record_function), file=sys.stderr)


main()
