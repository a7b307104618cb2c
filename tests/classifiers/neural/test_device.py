"""Device selection, with PyTorch's driver queries mocked. test_cuda.py needs a real GPU."""

import os
import subprocess
import sys
import warnings
from types import SimpleNamespace

import pytest
import torch

from fyke.classifiers.neural.device import choose_device, configure_torch, has_native_bfloat16
from fyke.core.errors import UsageError

# The messages of c10/cuda/CUDAFunctions.cpp.
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12020)."
NO_DRIVER = "Found no NVIDIA driver on your system."
NO_DEVICE = "No CUDA GPUs are available"
UNKNOWN_ERROR = "CUDA unknown error - this may be due to an incorrectly set up environment."
CUDA_13_ARCHITECTURES = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


def mock_gpu(monkeypatch, name, capability, architectures=CUDA_13_ARCHITECTURES):
    properties = SimpleNamespace(name=name, major=capability[0], minor=capability[1])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _=None: properties)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: architectures)


def mock_cuda_failure(monkeypatch, message, visible_devices, nvml_device_count):
    pending_warnings = [] if message in (NO_DRIVER, NO_DEVICE) else [message]

    def is_available():
        if pending_warnings:  # PyTorch warns once per process
            warnings.warn(f"CUDA initialization: {pending_warnings.pop()}", stacklevel=1)
        return False

    def initialize():
        raise RuntimeError(message)

    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    monkeypatch.setattr(torch.cuda, "init", initialize)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: nvml_device_count)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible_devices is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)


@pytest.mark.parametrize("requested", ["auto", "cuda"])
@pytest.mark.parametrize(("name", "capability"), [("Tesla V100", (7, 0)), ("Tesla P100", (6, 0))])
def test_a_gpu_without_kernels_in_this_build_is_an_error(monkeypatch, requested, name, capability):
    mock_gpu(monkeypatch, name, capability)
    with pytest.raises(UsageError, match=rf"{name} has compute capability .*sm_75.*device: cpu"):
        choose_device(requested)
    assert choose_device("cpu").type == "cpu"


@pytest.mark.parametrize(
    ("capability", "architectures"),
    [
        ((7, 5), CUDA_13_ARCHITECTURES),
        ((8, 9), CUDA_13_ARCHITECTURES),
        ((10, 3), CUDA_13_ARCHITECTURES),
        ((7, 0), ["sm_60", "sm_70", "sm_90a"]),
        ((12, 0), ["sm_90", "compute_90"]),
        ((9, 4), ["gfx942"]),
    ],
)
def test_a_gpu_with_compatible_kernels_is_chosen(monkeypatch, capability, architectures):
    mock_gpu(monkeypatch, "GPU", capability, architectures)
    assert choose_device("auto") == torch.device("cuda", 0)


def test_a_gpu_newer_than_the_build_is_an_error_without_ptx(monkeypatch):
    mock_gpu(monkeypatch, "B200", (10, 0), ["sm_80", "sm_90"])
    with pytest.raises(UsageError, match=r"compute capability 10\.0"):
        choose_device("auto")


@pytest.mark.parametrize(
    ("visible_devices", "nvml_device_count"), [("0", 1), (None, 2), ("MIG-5c89852c", 0)]
)
def test_an_old_driver_is_an_error_if_the_job_has_a_gpu(
    monkeypatch, visible_devices, nvml_device_count
):
    mock_cuda_failure(monkeypatch, OLD_DRIVER, visible_devices, nvml_device_count)
    for requested in ("auto", "auto", "cuda"):
        with pytest.raises(UsageError, match=r"driver is too old.*device: cpu"):
            choose_device(requested)
    assert choose_device("cpu").type == "cpu"


def test_any_other_failure_of_a_visible_gpu_is_reported(monkeypatch):
    mock_cuda_failure(monkeypatch, UNKNOWN_ERROR, "0", 1)
    with pytest.raises(UsageError, match=r"CUDA unknown error.*device: cpu"):
        choose_device("auto")


@pytest.mark.parametrize(
    ("message", "visible_devices"),
    [(NO_DRIVER, None), (NO_DRIVER, "0"), (NO_DEVICE, None), (OLD_DRIVER, ""), (OLD_DRIVER, "-1")],
)
def test_a_job_without_a_gpu_runs_on_the_cpu(monkeypatch, message, visible_devices):
    mock_cuda_failure(monkeypatch, message, visible_devices, 0)
    assert choose_device("auto").type == "cpu"
    with pytest.raises(UsageError, match="finds no GPU"):
        choose_device("cuda")


@pytest.mark.parametrize(("capability", "expected"), [((7, 5), False), ((8, 0), True)])
def test_bfloat16_is_used_only_where_it_is_native(monkeypatch, capability, expected):
    mock_gpu(monkeypatch, "GPU", capability)
    monkeypatch.setattr(torch.cuda, "_check_bf16_tensor_supported", lambda _: True)  # emulation
    assert has_native_bfloat16(torch.device("cuda", 0)) == expected


def get_torch_settings():
    return (
        torch.get_num_threads(),
        torch.are_deterministic_algorithms_enabled(),
        torch.backends.cudnn.benchmark,
        torch.backends.cuda.matmul.fp32_precision,
        torch.backends.cudnn.conv.fp32_precision,
        torch.backends.mkldnn.matmul.fp32_precision,
        os.getenv("CUBLAS_WORKSPACE_CONFIG"),
    )


@pytest.fixture
def fast_settings():
    """Settings that a caller might choose for speed."""
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    previous = matmul.fp32_precision, cudnn.benchmark
    matmul.fp32_precision, cudnn.benchmark = "tf32", True
    yield
    matmul.fp32_precision, cudnn.benchmark = previous


@pytest.mark.usefixtures("fast_settings")
@pytest.mark.parametrize("workspace", [None, ":16:8"])
def test_settings_are_strict_in_the_block_and_restored_after_an_error(monkeypatch, workspace):
    monkeypatch.delenv("CUBLAS_WORKSPACE_CONFIG", raising=False)
    if workspace:
        monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", workspace)
    before, inside = get_torch_settings(), []

    def fail():
        with configure_torch(3):
            inside.extend(get_torch_settings())
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert inside == [3, True, False, "ieee", "ieee", "ieee", ":4096:8"]
    assert get_torch_settings() == before


@pytest.mark.slow
def test_only_the_public_determinism_switch_imports_the_compiler():
    """If this fails, `configure_torch` no longer needs PyTorch's private setter."""
    script = """
import sys, torch
from fyke.classifiers.neural.device import configure_torch
with configure_torch(1):
    assert "torch._dynamo" not in sys.modules
torch.use_deterministic_algorithms(True)
assert "torch._dynamo" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
