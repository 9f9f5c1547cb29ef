"""The pair model with a direct head (Appendix C): the mean and both variances in one pass."""

from collections.abc import Sequence

from torch import Tensor

from secondguess.core.arrays import Floats, Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.problem import Problem, require_repeats
from secondguess.nn.backbone_settings import BackboneSettings
from secondguess.nn.backbone_stack import train_with_backbone
from secondguess.nn.data import Batch
from secondguess.nn.inference import get_mean_networks, predict_in_chunks
from secondguess.nn.likelihoods import compute_mixture_moments, compute_repeats_nll, decode_gaussian
from secondguess.nn.mlp import Network
from secondguess.nn.objective import Objective, predict_first_output

Settings = BackboneSettings
mean_networks = get_mean_networks


def fit(
    problems: Sequence[Problem], settings: Settings, checkpoints: CheckpointStore = NO_CHECKPOINTS
) -> list[Weights]:
    """Train networks with three outputs on the repeats in each of `problems`."""
    require_repeats(problems)
    objective = Objective(compute_loss, output_count=3, predict_mean=predict_first_output)
    return train_with_backbone(problems, objective, settings, checkpoints=checkpoints)


def predict(weights: Weights, x: Floats, settings: Settings) -> dict[str, Floats]:
    """Return the mean, both variances, `covariance` and the total `variance` at each row of `x`."""
    return predict_in_chunks(_predict_chunk, weights, x, settings)


def compute_loss(network: Network, batch: Batch, beta: float) -> Tensor:
    """Return the (member, row) β-NLL of each condition's sample mean and sample variance."""
    mean, aleatoric, epistemic = decode_gaussian(network(batch.x))
    return compute_repeats_nll(batch, mean, aleatoric, epistemic, beta)


def _predict_chunk(network: Network, x: Tensor) -> dict[str, Tensor]:
    mean, aleatoric, epistemic = decode_gaussian(network(x))
    moments = compute_mixture_moments(mean, aleatoric)
    covariance = moments["epistemic"] + epistemic.mean(dim=0)
    variance = moments["aleatoric"] + covariance
    return moments | {"epistemic": covariance, "covariance": covariance, "variance": variance}
