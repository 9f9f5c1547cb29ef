"""Prediction with trained networks on the CPU, in chunks of rows that stay in the cache."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from secondguess.core.arrays import Floats, Weights
from secondguess.core.problem import MethodSettings
from secondguess.core.progress import Progress
from secondguess.nn.backbone import TrainedBackbones
from secondguess.nn.backbone_settings import get_backbone
from secondguess.nn.devices import configure_cpu
from secondguess.nn.likelihoods import compute_mixture_moments, decode_gaussian
from secondguess.nn.mlp import BatchedMLP, Network
from secondguess.nn.settings import NetworkSettings

CHUNK_ACTIVATIONS = 2**18  # per layer
CHUNK_ROW_MULTIPLE = 64


@torch.no_grad()
def predict_in_chunks(
    predict: Callable[[BatchedMLP, Tensor], dict[str, Tensor]],
    weights: Weights,
    x: Floats,
    settings: NetworkSettings,
    pass_count: int = 1,
) -> dict[str, Floats]:
    """Apply `predict` to chunks of `x`, and concatenate its results along their last axis.

    The last chunk is padded to full size. Every row then goes through the same kernels, so that
    not even its rounding depends on the other rows.

    Args:
        predict: Maps the networks and a (1, feature, row) chunk to named (…, row) tensors. With
            a backbone, it gets the heads, and each member's features of the chunk.
        weights: The trained networks.
        x: Standardised inputs, (row, feature).
        settings: Supplies `hidden`, `activation` and any `backbone`.
        pass_count: The cost of `predict` in forward passes per row, which sets the chunk size.
    """
    mlp = BatchedMLP.from_weights(weights, settings.activation)
    extract_features = load_feature_extractor(weights, settings)
    activations_per_row = len(weights["bias.0"]) * max(settings.hidden) * pass_count
    # A backbone's activations can be of any size, so it gets the smallest chunks.
    max_rows = 0 if get_backbone(settings) else CHUNK_ACTIVATIONS // activations_per_row
    chunk_size = CHUNK_ROW_MULTIPLE * max(1, max_rows // CHUNK_ROW_MULTIPLE)
    progress = Progress("predicting", len(x))
    results: dict[str, Floats] = {}
    with configure_cpu(max(settings.hidden)):
        for start in range(0, len(x), chunk_size):
            rows = x[start : start + chunk_size]
            chunk = torch.zeros(1, x.shape[1], chunk_size, dtype=torch.float32)
            chunk[0, :, : len(rows)] = torch.as_tensor(rows.T)
            for name, values in predict(mlp, extract_features(chunk)).items():
                if name not in results:
                    results[name] = np.empty((*values.shape[:-1], len(x)))
                results[name][..., start : start + chunk_size] = values[..., : len(rows)].numpy()
            progress.advance(len(rows))
    return results


def load_feature_extractor(weights: Weights, settings: MethodSettings) -> Network:
    """Return the trained backbones in `weights`, or the identity if `settings` has no backbone."""
    if reference := get_backbone(settings):
        return TrainedBackbones.from_weights(weights, reference).extract_features
    return lambda x: x


def predict_mixture(weights: Weights, x: Floats, settings: NetworkSettings) -> dict[str, Floats]:
    """Return the moments of an equal mixture of the members' Gaussians, for each row of `x`."""

    def predict_chunk(mlp: BatchedMLP, chunk: Tensor) -> dict[str, Tensor]:
        return compute_mixture_moments(*decode_gaussian(mlp(chunk)))

    return predict_in_chunks(predict_chunk, weights, x, settings)


def get_mean_networks(weights: Weights, settings: NetworkSettings) -> Weights:
    """Return `weights`: the `mean_networks` of a method whose networks take only the features."""
    return weights
