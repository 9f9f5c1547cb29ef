"""The pair model's loss and covariance estimator, as torch functions for a user's own loop.

Both adapt their arguments to the layout of `nn`, and call the code that the method `pair` runs.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from secondguess.core.errors import UserError
from secondguess.methods import pair
from secondguess.nn.data import Batch
from secondguess.nn.pair import build_integration_rule, compute_pair_moments

Head = Callable[[Tensor], Tensor]
MOMENT_NAMES = ("mean", "aleatoric", "epistemic", "covariance", "variance")
SETTINGS = pair.Settings.parse({})


def compute_pair_loss(
    head: Head,
    features: Tensor,
    y: Tensor,
    beta: float = SETTINGS.beta,
    generator: torch.Generator | None = None,
) -> Tensor:
    """Compute the pair model's loss, −log p(y₁ | x) − log p(y₂ | y₁, x), for a batch of conditions.

    One random repeat of each condition is fed back as y₁. The first term is averaged over all its
    repeats, and the second over the others. Each is a Gaussian's, doubled and without its constant.

    Args:
        head: Maps (row, feature + 2) to (row, 2). The two extra inputs are y₁ and a flag of 1, or
            two zeros in the first pass. The outputs are the mean, and the variance before softplus.
        features: The (batch, feature) output of your network, or the inputs themselves.
        y: Standardised measurements, (batch, repeat), with NaN where a condition has fewer.
        beta: The exponent of β-NLL. Use 0, the unweighted loss, for validation.
        generator: Selects y₁. The default is torch's global generator.

    Returns:
        The mean loss of the conditions, as a scalar.

    Raises:
        ValueError: If a shape is not as described, or a condition has no measurement.
    """
    x = _convert_features(features)
    if y.ndim != 2 or len(y) != len(features) or y.shape[1] < 2:
        raise UserError(
            f"y must have the shape ({len(features)}, repeat) with at least 2 repeats, not "
            f"{tuple(y.shape)}"
        )
    y = y.to(features.dtype)
    is_measured = (~y.isnan()).to(y.dtype)
    if not (repeat_count := is_measured.sum(dim=1)).all():
        raise UserError("each row of y must have a measurement that is not NaN")
    mean = y.nanmean(dim=1)
    deviations = y - mean[:, None]
    drawn = deviations.gather(1, torch.multinomial(is_measured, 1, generator=generator))[:, 0]
    summaries = repeat_count, mean, deviations.square().nanmean(dim=1), drawn
    batch = Batch(x, *(values[None] for values in summaries))
    return pair.compute_loss(partial(_run_head, head), batch, beta, SETTINGS).mean()


def estimate_pair_covariance(
    head: Head, features: Tensor, node_count: int = SETTINGS.nodes
) -> dict[str, Tensor]:
    """Estimate the covariance of two repeats, which is the epistemic variance, by quadrature.

    Args:
        head: As for `compute_pair_loss`, in evaluation mode.
        features: As for `compute_pair_loss`.
        node_count: The number of Gauss–Hermite nodes. `head` runs once on each, for every row.

    Returns:
        Differentiable (batch,) tensors in the units of the standardised target: `mean`, the
        variances `aleatoric` and `epistemic`, the signed `covariance` and the total `variance`.

    Raises:
        ValueError: If a shape is not as described, or `node_count` is not from 2 to 200.
    """
    x, settings = _convert_features(features), pair.Settings.parse({"nodes": node_count})
    rule = build_integration_rule(settings, seed=0).to(features)
    moments = compute_pair_moments(partial(_run_head, head), x, rule, settings)
    return {name: moments[name] for name in MOMENT_NAMES}


def _convert_features(features: Tensor) -> Tensor:
    """Return the (batch, feature) `features` as (1, feature, row)."""
    if features.ndim != 2:
        shape = tuple(features.shape)
        raise UserError(f"features must have the shape (batch, feature), not {shape}")
    return features.T[None]


def _run_head(head: Head, x: Tensor) -> Tensor:
    """Call `head` as a `Network` with one member."""
    outputs, expected_shape = head(x[0].T), (x.shape[-1], 2)
    if outputs.shape != expected_shape:
        raise UserError(f"head must return the shape {expected_shape}, not {tuple(outputs.shape)}")
    return outputs.T[None]
