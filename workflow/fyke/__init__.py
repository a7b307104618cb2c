"""eDNA metabarcoding from raw reads to species tables."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fyke.api import classify, train

__version__ = "0.2.0"
__all__ = ["classify", "train"]

# By default torch's threads spin while they wait, which is ten times slower on a busy machine.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")


def __getattr__(name: str) -> Any:
    """Every job imports this package, and few need the API."""
    if name in __all__:
        return getattr(import_module("fyke.api"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
