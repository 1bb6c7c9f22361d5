"""Runs at the start of each Python process under ``hsatap run``, which puts this folder on PYTHONPATH.

It leaves a watcher for PyTorch behind, and then makes way for the ``sitecustomize`` that it hides.
Every interpreter that the program starts reads this file, so it keeps to the syntax of Python 2.7
and imports only what ``site`` has imported.
"""

import os
import sys

FOLDER = os.path.dirname(os.path.normpath(__file__))
OLDEST_PYTHON = (3, 9)


class TorchWatcher:
    """An import finder that finds nothing, and only looks whether ``record_function`` exists yet.

    PyTorch imports hundreds of modules after the one that defines it. Waiting for the next of them
    needs no loader of ours, which would show in tracebacks and in the modules' attributes.
    """

    is_waiting = True

    def find_spec(self, name, path=None, target=None):
        # type: (str, object, object) -> None
        profiler = sys.modules.get("torch.autograd.profiler")
        if profiler is None or not self.is_waiting or not hasattr(profiler, "record_function"):
            return
        self.is_waiting = False
        # A new list, because the import system is going through the old one.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
        try:
            from importlib.machinery import SourceFileLoader

            loader = SourceFileLoader("hsatap_torch", os.path.join(FOLDER, "hsatap_torch.py"))
            module = type(sys)(loader.name)
            loader.exec_module(module)
            module.attach(profiler)
        except Exception:  # noqa: BLE001
            # The program goes on without ranges. As with `site`, -v tells why.
            if sys.flags.verbose:
                sys.excepthook(*sys.exc_info())


if sys.version_info >= OLDEST_PYTHON:
    sys.meta_path.insert(0, TorchWatcher())

sys.path[:] = [it for it in sys.path if not (isinstance(it, str) and os.path.normpath(it) == FOLDER)]
sys.path_importer_cache.pop(FOLDER, None)

# Python 2 would empty this module as soon as nothing refers to it.
this_module = sys.modules.pop("sitecustomize", None)

# The importer gets what this leaves in `sys.modules`, or what it raises. That includes the
# ImportError for a module that does not exist, which `site` expects.
__import__("sitecustomize")
