"""Passive ReLU networks, which only attenuate, split and merge signals, as optical fibre can.

A signed value is encoded as the difference between the powers on two rails. A unit sums the power
that reaches each of its rails, and outputs the difference if it is positive. One source of unit
power supplies all biases.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from secondguess.core.arrays import Array
from secondguess.core.errors import UserError
from secondguess.propagation import correlated
from secondguess.propagation.activations import ACTIVATIONS
from secondguess.propagation.network import Layer, MeanNetwork, Moments


@dataclass(frozen=True)
class Passive:
    """A ReLU network rescaled so that no unit emits more power than it receives."""

    network: MeanNetwork
    """A weight's magnitude is its fraction of its source's power, and its sign selects the rail."""
    constant: float
    """The ratio of this network's output to the original network's."""

    @classmethod
    def of(cls, network: MeanNetwork) -> Self:
        """Rescale `network` so that hidden units are lossless and all attenuation is at the inputs.

        ReLU is positively homogeneous, so a factor can move from a unit's outputs to its inputs.

        Raises:
            UserError: If `network` has several members, or an activation other than ReLU.
        """
        if network.activation is not ACTIVATIONS["relu"]:
            raise UserError("a passive network requires the ReLU activation (activation='relu')")
        if network.member_count > 1:
            raise UserError(
                f"a passive network requires a single ReLU network, got {network.member_count} "
                "members"
            )
        reversed_layers, outgoing_power = [], np.ones((1, 1, 1))
        for weight, bias in [network.output_layer, *network.hidden_layers[::-1]]:
            weight, bias = outgoing_power * weight, outgoing_power * bias
            outgoing_power = np.abs(weight).sum(axis=1)[..., None]
            divisor = np.where(outgoing_power > 0, outgoing_power, 1).mT
            reversed_layers.append(Layer(weight / divisor, bias))

        bias_power = sum(np.abs(layer.bias).sum() for layer in reversed_layers)
        constant = 1 / max(outgoing_power.max(), bias_power)
        reversed_layers[-1] = Layer(constant * weight, bias)  # the first layer has all the loss
        output_layer, *hidden_layers = (
            Layer(layer.weight, constant * layer.bias) for layer in reversed_layers
        )
        rescaled = MeanNetwork(hidden_layers[::-1], output_layer, network.activation)
        return cls(rescaled, float(constant))

    @property
    def loss_db(self) -> float:
        """The attenuation of the output, in decibels."""
        return -10 * np.log10(self.constant)

    def propagate_noise(self, x: Array, noise_sd: float) -> Moments:
        """Return the output's moments if every unit's detector adds noise of `noise_sd`.

        `x` is (feature, row). The result is in the units of the original network's output.
        """
        zero_factor = np.zeros((len(x), 1))
        mean, variance = correlated.propagate_reverse_mode(
            self.network, x, zero_factor, unit_noise_variance=noise_sd**2
        )
        return Moments(mean / self.constant, (variance + noise_sd**2) / self.constant**2)

    def sample_output(self, x: Array, noise_sd: float, rng: np.random.Generator) -> Array:
        """Return one draw per row of the noisy output whose moments `propagate_noise` gives."""
        for layer in self.network.hidden_layers:
            x = rng.normal(self.network.activation.evaluate(layer(x)), noise_sd)
        return rng.normal(self.network.output_layer(x)[0, 0], noise_sd) / self.constant
