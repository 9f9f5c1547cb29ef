"""What a network method gives the training loop: its loss, and what that loss requires."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from secondguess.nn.architecture import Architecture, Perceptron
from secondguess.nn.likelihoods import Loss, compute_gaussian_loss
from secondguess.nn.mlp import Network
from secondguess.nn.optimiser import RateSchedule, compute_rate_factor
from secondguess.nn.settings import NetworkSettings

MeanFunction = Callable[[Network, Tensor], Tensor]
"""A function from networks and (member, feature, row) features to the (member, row) mean."""


@dataclass(frozen=True)
class Objective:
    """A method's loss, and what the loss requires of the network and the batches."""

    loss: Loss
    extra_input_count: int = 0
    """The number of inputs that the loss appends to the features."""
    pass_count: int = 1
    """The number of rows that the loss passes through the network for each condition."""
    output_count: int = 2
    needs_pairs: bool = False
    """Whether the loss needs two drawn repeats of each condition."""
    architecture: Architecture | None = None
    """The networks that the loss runs, if not the perceptrons of the settings."""
    rate_schedule: RateSchedule = compute_rate_factor

    validation_loss: Loss | None = None
    """What early stopping and the loss curve evaluate, at β = 0, if not `loss`."""
    convert_to_nats: Callable[[float], float] = lambda doubled_nll: doubled_nll / 2
    """Maps an average validation loss to a negative log-likelihood, up to a constant."""
    predict_mean: MeanFunction | None = None
    """If given, training stops sooner once the mean's error is down to the repeats' noise."""

    def get_architecture(self, settings: NetworkSettings) -> Architecture:
        """Return `architecture`, or else the perceptrons that `settings` describes."""
        default = Perceptron(settings, self.extra_input_count, self.pass_count, self.output_count)
        return self.architecture or default


def predict_first_output(network: Network, x: Tensor) -> Tensor:
    """The `MeanFunction` of networks that take only the features."""
    return network(x)[:, 0]


GAUSSIAN_OBJECTIVE = Objective(compute_gaussian_loss, predict_mean=predict_first_output)
