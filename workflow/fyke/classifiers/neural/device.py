"""Device selection, and the numerical settings of PyTorch that every network runs under."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
import torch.utils.deterministic

from fyke.classifiers.neural.settings import Device
from fyke.core.errors import UsageError

CUBLAS_WORKSPACE_VARIABLE = "CUBLAS_WORKSPACE_CONFIG"
# One of the two values for which NVIDIA's cuBLAS manual guarantees reproducible results.
CUBLAS_WORKSPACE = ":4096:8"
CPU_REMEDY = "To run on the CPU instead, set `device: cpu` in the method's settings."


def choose_device(requested: Device) -> torch.device:
    """Resolve the setting `device` to a device that this PyTorch build can run on.

    `auto` gives the CPU only if the process has no GPU: there is no NVIDIA driver or device, or
    CUDA_VISIBLE_DEVICES hides every device.

    Raises
    ------
    UsageError
        If `requested` is `cuda` and there is no GPU, or if it is not `cpu` and the GPU is unusable.
    """
    if requested == "cpu":
        return torch.device("cpu")
    # PyTorch only warns about an unusable GPU. The errors below replace those warnings.
    with warnings.catch_warnings(record=True, action="always") as caught:
        if torch.cuda.is_available():
            device = torch.device("cuda", torch.cuda.current_device())
            _check_compute_capability(device)
            return device
        _check_driver([str(warning.message) for warning in caught])
    if requested == "cuda":
        raise UsageError(f"device is `cuda`, but PyTorch finds no GPU. {CPU_REMEDY}")
    return torch.device("cpu")


def _check_driver(warning_messages: list[str]) -> None:
    """Raise if CUDA, which is unavailable, failed to initialise although the process has a GPU."""
    causes = list(warning_messages)
    try:
        torch.cuda.init()  # repeats the cause that `is_available` reports only on its first call
    except (RuntimeError, AssertionError) as error:
        causes.append(str(error))
    is_outdated = any("too old" in cause for cause in causes)
    # `device_count` queries NVML, which works with any driver version but skips MIG instances.
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    is_allocated = re.match(r"\d|GPU-|MIG-", visible_devices) is not None
    if is_outdated and (is_allocated or torch.cuda.device_count()):
        raise UsageError(
            f"The NVIDIA driver is too old for CUDA {torch.version.cuda}, which PyTorch "
            f"{torch.__version__} was built with. Update the driver, or install a PyTorch build "
            f"for the CUDA version that `nvidia-smi` shows. {CPU_REMEDY}"
        )
    if torch.cuda.device_count():
        raise UsageError(f"A GPU is visible, but CUDA failed: {' '.join(causes[:1])} {CPU_REMEDY}")


def _check_compute_capability(device: torch.device) -> None:
    """Raise if this PyTorch build has no kernels for `device`.

    Machine code (`sm_80`) runs on devices with the same major version and at least its minor
    version. PTX (`compute_80`) runs on every later device too.
    """
    architectures = " ".join(torch.cuda.get_arch_list())
    targets = re.findall(r"(sm|compute)_(\d+)(\d)", architectures)  # none in a ROCm build
    major, minor = torch.cuda.get_device_capability(device)
    if targets and not any(
        (int(target_major), int(target_minor)) <= (major, minor)
        and (kind == "compute" or int(target_major) == major)
        for kind, target_major, target_minor in targets
    ):
        raise UsageError(
            f"The GPU {torch.cuda.get_device_name(device)} has compute capability {major}.{minor}, "
            f"but PyTorch {torch.__version__} has kernels only for {architectures}. Request "
            f"another GPU type, or install a PyTorch build that supports this one. {CPU_REMEDY}"
        )


def has_native_bfloat16(device: torch.device) -> bool:
    """Return whether `device` multiplies bfloat16 in hardware. A T4, for example, emulates it."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def configure_torch(threads: int) -> Iterator[None]:
    """Use `threads` CPU threads, deterministic algorithms and IEEE float32 (no TF32) in a block.

    All training and prediction runs inside this context, which restores the caller's settings on
    exit. The settings are global to the process: enter it around a thread pool, not in a worker.
    """
    backends = torch.backends
    with ExitStack() as stack:

        def override(target: Any, name: str, value: object) -> None:
            stack.callback(setattr, target, name, getattr(target, name))
            setattr(target, name, value)

        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
        # The public `torch.use_deterministic_algorithms` sets the same flag, but also imports the
        # compiler, which adds two thirds to the import time of every prediction job.
        stack.callback(
            torch._C._set_deterministic_algorithms,
            torch.are_deterministic_algorithms_enabled(),
            warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
        )
        torch._C._set_deterministic_algorithms(True, warn_only=False)
        # No network reads uninitialised memory, so filling each new tensor would only cost time.
        override(torch.utils.deterministic, "fill_uninitialized_memory", False)
        override(backends.cudnn, "deterministic", True)
        override(backends.cudnn, "benchmark", False)
        cudnn: Any = backends.cudnn
        mkldnn: Any = backends.mkldnn
        for operation in (backends.cuda.matmul, cudnn.conv, mkldnn.matmul, mkldnn.conv):
            override(operation, "fp32_precision", "ieee")
        if (workspace := os.getenv(CUBLAS_WORKSPACE_VARIABLE)) is None:
            stack.callback(os.environ.pop, CUBLAS_WORKSPACE_VARIABLE, None)
        else:
            stack.callback(os.environ.update, {CUBLAS_WORKSPACE_VARIABLE: workspace})
        os.environ[CUBLAS_WORKSPACE_VARIABLE] = CUBLAS_WORKSPACE
        yield


@contextmanager
def seed_torch(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the generators of the CPU and `device` in a block, and restore their state on exit."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.manual_seed(seed)
        yield
