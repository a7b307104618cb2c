"""The training loop of every network: seeded, checkpointed and resumable."""

import hashlib
import json
import math
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.optim import AdamW
from torch.optim.lr_scheduler import LambdaLR

from fyke.classifiers.model import TrainingContext
from fyke.classifiers.neural.device import has_native_bfloat16, seed_torch
from fyke.classifiers.registry import METHODS
from fyke.core.atomic import atomic_path
from fyke.core.errors import UsageError

CHECKPOINT_INTERVAL_SECONDS = 60
WARMUP_FRACTION = 0.1

# Samples a batch with the given generator, and returns the network's loss on it.
Loss = Callable[[np.random.Generator], Tensor]


@dataclass(frozen=True)
class Schedule:
    """The number of AdamW steps and their hyperparameters.

    Attributes
    ----------
    learning_rate
        The peak rate, reached by a linear warm-up and followed by cosine annealing to zero
        (Loshchilov and Hutter 2017).
    cpu_mixed_precision
        Whether a CPU with native bfloat16 uses it. A GPU with native bfloat16 always does.
    """

    steps: int
    learning_rate: float
    weight_decay: float = 0
    cpu_mixed_precision: bool = False

    def get_rate_factor(self, step: int) -> float:
        """Return the learning rate of the zero-based `step`, as a fraction of the peak."""
        progress = (step + 0.5) / max(self.steps, 1)
        angle = math.pi * max(progress - WARMUP_FRACTION, 0) / (1 - WARMUP_FRACTION)
        return min(progress / WARMUP_FRACTION, (1 + math.cos(angle)) / 2)


def get_checkpoint_path(context: TrainingContext, method: str, inputs: list[Any]) -> Path | None:
    """Return a path unique to the seed, the version of `method` and the JSON values `inputs`."""
    if context.checkpoints is None:
        return None
    key = json.dumps([context.seed, method, METHODS[method].version, *inputs])
    digest = hashlib.sha256(key.encode()).hexdigest()
    return context.checkpoints / f"network-{digest[:16]}.safetensors"


def clear_checkpoints(context: TrainingContext) -> None:
    if context.checkpoints:
        for checkpoint in context.checkpoints.glob("network-*.safetensors"):
            checkpoint.unlink()


def train_network(
    network: nn.Module, loss: Loss, schedule: Schedule, seed: int, checkpoint: Path | None = None
) -> None:
    """Fit the parameters of `network` that require gradients, on the device that holds them.

    The random numbers of a step depend only on `seed` and the step's index. A run that resumes from
    `checkpoint` therefore ends with exactly the weights of an uninterrupted run.

    Raises
    ------
    UsageError
        If a parameter is not finite after the last step.
    """
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    device = parameters[0].device
    mixed_precision = has_native_bfloat16(device) and (
        schedule.cpu_mixed_precision or device.type == "cuda"
    )
    optimizer = AdamW(
        parameters, schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True
    )
    first_step = _load_checkpoint(checkpoint, network, optimizer) if checkpoint else 0
    scheduler = LambdaLR(optimizer, lambda offset: schedule.get_rate_factor(first_step + offset))
    console = Console(stderr=True)
    steps = range(first_step, schedule.steps)
    next_checkpoint_time = time.monotonic() + CHECKPOINT_INTERVAL_SECONDS
    network.train()
    for step in track(
        steps, "Training", console=console, transient=True, disable=not console.is_terminal
    ):
        rng = np.random.default_rng([seed, step])
        with seed_torch(int(rng.integers(2**63)), device):
            with torch.autocast(device.type, torch.bfloat16, enabled=mixed_precision):
                batch_loss = loss(rng)
            batch_loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
        if time.monotonic() >= next_checkpoint_time:
            if checkpoint:
                _save_checkpoint(checkpoint, network, optimizer, step + 1)
            if not console.is_terminal:
                progress = f"step {step + 1:,} of {schedule.steps:,}, loss {batch_loss.item():.3f}"
                print(f"Training: {progress}", file=sys.stderr)
            next_checkpoint_time = time.monotonic() + CHECKPOINT_INTERVAL_SECONDS
    network.eval()
    if not all(parameter.isfinite().all() for parameter in parameters):
        raise UsageError("Training diverged. Lower learning_rate.")


def _save_checkpoint(path: Path, network: nn.Module, optimizer: AdamW, step_count: int) -> None:
    tensors = {f"network.{name}": tensor for name, tensor in network.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer.{index}.{name}": tensor for name, tensor in state.items()}
    with atomic_path(path) as temporary_path:
        save_file(tensors | {"step_count": torch.tensor(step_count)}, temporary_path)


def _load_checkpoint(path: Path, network: nn.Module, optimizer: AdamW) -> int:
    """Restore `network` and `optimizer`, and return the number of completed steps.

    A missing or corrupt checkpoint counts as zero steps.
    """
    try:
        tensors = load_file(path)
    except FileNotFoundError, SafetensorError:
        return 0
    network.load_state_dict({name: tensors[f"network.{name}"] for name in network.state_dict()})
    states: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        if key.startswith("optimizer."):
            _, index, name = key.split(".")
            states[int(index)][name] = tensor.clone()
    optimizer.load_state_dict(optimizer.state_dict() | {"state": states})
    return int(tensors["step_count"])
