"""For each prototype, the window of a sequence that matches it best."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fyke.classifiers.neural.device import has_native_bfloat16
from fyke.classifiers.neural.embedding_sums import scatter_add_rows


def find_best_matches(
    windows: Tensor, prototypes: Tensor, cpu_mixed_precision: bool = False
) -> tuple[Tensor, Tensor]:
    """Maximise the dot product of each prototype over the windows of each sequence.

    Parameters
    ----------
    windows
        Of shape (sequence_count, window_count, feature_count).
    prototypes
        Of shape (prototype_count, feature_count).
    cpu_mixed_precision
        Whether a CPU with native bfloat16 uses it for the products.

    Returns
    -------
    similarities, window_indices
        The maximum, and the first window that has it, of shape (sequence_count, prototype_count).
    """
    matches: tuple[Tensor, Tensor] = _BestMatches.apply(windows, prototypes, cpu_mixed_precision)
    return matches


class _BestMatches(torch.autograd.Function):
    """Only the best window has a gradient, so this backward pass is sparse, unlike autograd's."""

    @staticmethod
    def forward(
        context: Any, windows: Tensor, prototypes: Tensor, cpu_mixed_precision: bool
    ) -> tuple[Tensor, Tensor]:
        use_bfloat16 = (
            cpu_mixed_precision and windows.is_cpu and has_native_bfloat16(windows.device)
        )
        dtype = torch.bfloat16 if use_bfloat16 else windows.dtype
        # A channels-last image of height 1 has by far the fastest kernels on a CPU.
        image = windows.to(dtype)[:, None].permute(0, 3, 1, 2)
        products = functional.conv2d(image, prototypes.to(dtype)[:, :, None, None])
        maxima, indices = functional.max_pool2d(
            products, (1, windows.shape[1]), return_indices=True
        )
        context.save_for_backward(windows, prototypes, indices.flatten(1))
        return maxima.flatten(1).to(windows.dtype), indices.flatten(1)

    @staticmethod
    def backward(context: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor | None, Tensor, None]:
        windows, prototypes, window_indices = context.saved_tensors
        sequence_count, window_count, _ = windows.shape
        sequence_offsets = window_count * torch.arange(sequence_count, device=windows.device)
        rows = window_indices + sequence_offsets[:, None]  # of the flattened windows
        prototype_gradient = functional.embedding_bag(
            rows.T, windows.flatten(0, 1), per_sample_weights=gradient.T, mode="sum"
        )
        if not context.needs_input_grad[0]:
            return None, prototype_gradient, None
        sources = torch.arange(len(prototypes), device=windows.device).repeat(sequence_count)
        window_gradient = scatter_add_rows(
            sequence_count * window_count, rows.flatten(), prototypes, sources, gradient.flatten()
        )
        return window_gradient.view_as(windows), prototype_gradient, None
