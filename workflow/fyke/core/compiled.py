"""Decorators that compile hot loops with numba, and the disk cache of their machine code.

numba's own cache (`cache=True`) is replaced, for three reasons:

- It detects edits to a kernel's own file only, not to the kernels and constants that it imports.
- It numbers its data files through a shared index, so two processes that compile for different
  CPUs or argument types at the same time can store their code under the same name.
- It imports the whole compiler before loading anything, which costs each process 0.3 s.

Here the name of a cache file is a hash of everything that determines its contents. Concurrent
writers of one file therefore write equivalent code, and need neither an index nor a lock.

This uses private parts of numba (`Dispatcher._cache`, `CompileResult._reduce` and `_rebuild`, and
the option `_nrt`). tests/core/test_compiled.py fails if one of them changes.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import llvmlite
import numba
import numba.cpython.hashing  # defines the symbols that cached code needs to hash strings
import numpy as np
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

from fyke.core.atomic import atomic_path
from fyke.core.cache_directory import ensure_writable_directory, get_cache_directory

# Code from these packages is identified by its name and the package's version.
_VERSIONED_PACKAGES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}
_CHECKSUM_SIZE = hashlib.sha256().digest_size


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that allocates no array, and inline it into the kernels that call it.

    The caller passes every buffer in, so numba can omit the atomic reference counting of each
    array slice. Inlining avoids passing seven machine arguments for each array.
    """
    return _compile(function, _nrt=False, forceinline=True)


def rare_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a `kernel` on a cold path, without forcing it into its caller's loop."""
    return _compile(function, _nrt=False)


def allocating_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that may create and return arrays."""
    return _compile(function, _nrt=True)


def _compile[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    dispatcher._cache = _KernelCache(dispatcher)
    return cast(Function, dispatcher)


class _KernelCache(NullCache):  # type: ignore[misc]
    """Stores each compiled signature of one kernel as a SHA-256 checksum followed by a pickle."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the cached `CompileResult`, or None if its file is missing or corrupt."""
        try:
            data = self._get_path(signature, context).read_bytes()
        except OSError:
            return None
        checksum, payload = data[:_CHECKSUM_SIZE], data[_CHECKSUM_SIZE:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        rtsys.initialize(context)  # defines the memory management symbols that the code links to
        return CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # the code holds addresses of this process
            return
        payload = serialize.dumps(result._reduce())
        path = self._get_path(signature, result.target_context)
        # A full disk costs a later process a compilation, and is no reason to fail this one.
        with suppress(OSError), atomic_path(path) as temporary_path:
            temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)

    def _get_path(self, signature: Any, context: Any) -> Path:
        key = _compute_hash(_describe((self._dispatcher, signature), (), set()))
        name = f"{self._dispatcher.__module__}.{self._dispatcher.__name__}-{key}"
        return _get_target_directory(*context.codegen().magic_tuple()) / name


@cache
def _get_target_directory(triple: str, cpu_model: str, cpu_features: str) -> Path:
    """Return the cache directory for one CPU model, feature set and compiler configuration."""
    configured = os.environ.get("NUMBA_CACHE_DIR")
    if configured and ensure_writable_directory(Path(configured)):
        root = Path(configured)
    else:
        root = get_cache_directory() / "kernels"
    versions = (sys.implementation.cache_tag, *(m.__version__ for m in (numba, llvmlite, np)))
    options = (numba.config.BOUNDSCHECK, numba.config.OPT)
    return root / f"{cpu_model}-{_compute_hash((triple, cpu_features, versions, options))}"


def _compute_hash(description: object) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()[:24]


def _describe(value: Any, names: tuple[str, ...], visited: set[object]) -> object:
    """Describe what numba compiles into a kernel that uses `value`.

    Parameters
    ----------
    value
        A kernel, intrinsic, function, module, constant or numba type.
    names
        The global and attribute names in the code that uses `value`. They select the relevant
        attributes of a module.
    visited
        The functions and modules that have been described already.

    Returns
    -------
    object
        Nested values whose `repr` is the same in every process. It contains no comment,
        docstring, line number or file path.
    """
    match value:
        case tuple() | list():
            items = [_describe(item, names, visited) for item in value]
            return getattr(value, "_fields", ()), items
        case frozenset():
            return sorted(map(repr, value))
        case np.ndarray():
            return value.dtype, value.shape, value.strides, value.tobytes()
        case numba.types.BaseTuple():
            return value.name, getattr(value, "fields", ()), _describe(value.types, names, visited)
        case numba.types.ExternalFunction():
            return value.symbol, value.sig
        case type():
            attributes = ("_fields", "_field_defaults", "__members__")  # of named tuples and enums
            return value, [getattr(value, attribute, None) for attribute in attributes]
        case CodeType():
            constants = _describe(value.co_consts, names, visited)
            parameters = value.co_varnames[: value.co_argcount]
            return value.co_code, value.co_exceptiontable, value.co_names, parameters, constants
        case ModuleType():
            if _is_versioned(value.__name__) or (value, names) in visited:
                return value.__name__
            visited.add((value, names))
            return _describe_namespace(vars(value), names, visited)
        case FunctionType():
            return _describe_function(value, visited)
        case _ if hasattr(value, "__wrapped__"):  # a kernel or an intrinsic
            options = sorted(getattr(value, "targetoptions", {}).items())
            return options, _describe(value.__wrapped__, names, visited)
    return repr(value)


def _describe_function(function: FunctionType, visited: set[object]) -> object:
    name = (function.__module__, function.__qualname__)
    if _is_versioned(function.__module__) or function in visited:
        return name
    visited.add(function)
    code = function.__code__
    if function.__doc__ and code.co_consts[:1] == (function.__doc__,):
        code = code.replace(co_consts=(None, *code.co_consts[1:]))
    names = _list_names(code)
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    body = _describe((code, function.__defaults__, closure), names, visited)
    return name, body, _describe_namespace(function.__globals__, names, visited)


def _describe_namespace(
    namespace: dict[str, Any], names: tuple[str, ...], visited: set[object]
) -> object:
    return [(n, _describe(namespace[n], names, visited)) for n in names if n in namespace]


def _list_names(code: CodeType) -> tuple[str, ...]:
    """Return the global and attribute names in `code` and in the functions nested in it."""
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return code.co_names + tuple(name for inner in nested for name in _list_names(inner))


def _is_versioned(module_name: str) -> bool:
    return module_name.partition(".")[0] in _VERSIONED_PACKAGES
