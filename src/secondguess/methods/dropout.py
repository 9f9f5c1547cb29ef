"""MC dropout (Gal and Ghahramani 2016): epistemic variance is that between dropout masks."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from secondguess.core.arrays import Floats, Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.problem import Problem
from secondguess.nn.backbone import draw_mask_seeds
from secondguess.nn.backbone_settings import BackboneSettings
from secondguess.nn.backbone_stack import train_with_backbone
from secondguess.nn.inference import predict_mixture
from secondguess.nn.mlp import draw_dropout_masks
from secondguess.nn.objective import GAUSSIAN_OBJECTIVE


class Settings(BackboneSettings):
    dropout: float = Field(0.003, gt=0, lt=1)
    samples: int = Field(100, ge=2)
    """Dropout masks per member at prediction."""


def fit(
    problems: Sequence[Problem], settings: Settings, checkpoints: CheckpointStore = NO_CHECKPOINTS
) -> list[Weights]:
    """Train networks with dropout on each of `problems`, and draw their masks for prediction."""
    ensembles = train_with_backbone(problems, GAUSSIAN_OBJECTIVE, settings, checkpoints=checkpoints)
    return [
        weights | _draw_prediction_masks(problem.seed, settings)
        for weights, problem in zip(ensembles, problems, strict=True)
    ]


def predict(weights: Weights, x: Floats, settings: Settings) -> dict[str, Floats]:
    """Return the moments of the mixture over members and masks, for each row of `x`."""
    return predict_mixture(mean_networks(weights, settings), x, settings)


def mean_networks(weights: Weights, settings: Settings) -> Weights:
    """Return one network for each member and mask, with dropped units' outgoing weights zeroed."""
    networks = weights | {
        name: np.repeat(values, settings.samples, axis=0)
        for name, values in weights.items()
        if name.startswith(("weight.", "bias."))
    }
    for layer in range(len(settings.hidden)):
        networks[f"weight.{layer + 1}"] *= weights[f"mask.{layer}"]
    return networks


def _draw_prediction_masks(seed: int, settings: Settings) -> Weights:
    """Draw the masks that are saved with the model, so that all rows and calls use the same."""
    (rng,) = np.random.default_rng(seed).spawn(1)
    network_count = settings.members * settings.samples
    masks = {
        f"mask.{layer}": draw_dropout_masks(settings.dropout, (network_count, 1, width), rng)
        for layer, width in enumerate(settings.hidden)
    }
    if settings.backbone is None:
        return masks
    return masks | draw_mask_seeds(settings.members, settings.samples, rng)
