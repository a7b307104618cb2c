"""Shortens the start and the end of the short processes of a run."""

import atexit
import gc
import os
import sys
from importlib import import_module
from types import ModuleType
from typing import NoReturn


def import_without_gc(name: str) -> ModuleType:
    """Import a module with garbage collection off: an import makes many objects and no garbage."""
    gc.disable()
    module = import_module(name)
    gc.freeze()
    gc.enable()
    return module


def reduce_gc_frequency() -> None:
    """Collect rarely for the rest of the process, and not at exit, which takes 1 s with torch."""
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)


def exit_without_cleanup(status: int) -> NoReturn:
    """End a process whose files are all closed, without unloading its libraries."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
