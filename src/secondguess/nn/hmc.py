"""Hamiltonian Monte Carlo (Neal 2011). Positions and gradients are (chain, parameter)."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular

from secondguess.core.arrays import Floats, Indices

INITIAL_STEP_SIZE = 0.1
TARGET_ACCEPTANCE = 0.8
STEP_ADAPTATION_RATE = 0.7
MASS_ADAPTATION_RATE = 0.15
MASS_ADAPTATION_FRACTION = 0.75  # of the warm-up; the rest adapts the step size to that mass
MAX_ADAPTATION_ERROR = 5  # a trajectory with a larger energy error misrepresents the curvature
DIVERGENCE_THRESHOLD = 1000  # an energy error that only a failed integration produces

Potential = Callable[[Floats], tuple[Floats, Floats]]
"""A function from positions to each chain's negative log density, and its gradient."""


class MassMatrix:
    """A mass that is diagonal for the leading parameters, and dense for the others.

    It adapts to the covariance of the gradient, which at equilibrium is the mean curvature. It is
    at least 1, the curvature of a standard normal prior.

    Args:
        groups: The group index of each leading parameter. A group's parameters share one mass.
        initial_diagonal: The initial mass of every parameter.
        group_factors: What each group's mean curvature is multiplied by. A group whose curvature
            is concentrated in a few directions needs more than 1, or it limits the step size.
    """

    def __init__(self, groups: Indices, initial_diagonal: Floats, group_factors: Floats) -> None:
        self.groups, self.group_weights = groups, group_factors / np.bincount(groups)
        self._set_blocks(initial_diagonal[: len(groups)], np.diag(initial_diagonal[len(groups) :]))

    def whiten_gradient(self, gradient: Floats) -> Floats:
        """Return `gradient` in coordinates in which the mass is the identity."""
        return self._multiply(gradient, self.inverse_factor.T)

    def compute_velocity(self, momentum: Floats) -> Floats:
        """Return the position's rate of change, given `momentum` in those coordinates."""
        return self._multiply(momentum, self.inverse_factor)

    def adapt(self, gradients: Floats, rate: float) -> None:
        """Move by the fraction `rate` to the covariance of centred (row, parameter) `gradients`."""
        leading, trailing = np.split(gradients, [len(self.groups)], axis=1)
        variances = np.bincount(self.groups, (leading**2).mean(axis=0)) * self.group_weights
        covariance = trailing.T @ trailing / len(trailing) + np.eye(len(self.dense))
        self._set_blocks(
            self.diagonal + rate * (variances[self.groups].clip(min=1) - self.diagonal),
            self.dense + rate * (covariance - self.dense),
        )

    def _set_blocks(self, diagonal: Floats, dense: Floats) -> None:
        self.diagonal, self.dense, self.inverse_root = diagonal, dense, diagonal**-0.5
        factor = np.linalg.cholesky(dense)
        self.inverse_factor = solve_triangular(factor, np.eye(len(dense)), lower=True)

    def _multiply(self, vectors: Floats, dense_block: Floats) -> Floats:
        size = len(self.groups)
        return np.hstack([vectors[:, :size] * self.inverse_root, vectors[:, size:] @ dense_block])


class Sampler:
    """Transitions of independent chains on one `potential`, with a shared `mass` and step size."""

    def __init__(
        self, potential: Potential, mass: MassMatrix, leapfrog_steps: int, rng: np.random.Generator
    ) -> None:
        self.potential, self.mass, self.rng = potential, mass, rng
        self.leapfrog_steps, self.step_size = leapfrog_steps, INITIAL_STEP_SIZE

    @np.errstate(all="ignore")  # a divergent proposal is rejected
    def run_transition(
        self, position: Floats, warm_up_progress: float = 1.0
    ) -> tuple[Floats, Floats]:
        """Return the positions that follow `position`, and each proposal's energy error.

        The step size and the mass adapt while `warm_up_progress`, from 0 to 1, is below 1.
        """
        momentum = self.rng.standard_normal(position.shape)
        potential, gradient = self.potential(position)
        initial_energy = potential + (momentum**2).sum(axis=1) / 2
        step = self.step_size * self.rng.uniform(0.5, 1, (len(position), 1))  # prevents periodicity
        proposal, gradients = position, [gradient]
        half_update = step / 2 * self.mass.whiten_gradient(gradient)
        for _ in range(self.leapfrog_steps):
            momentum -= half_update
            proposal = proposal + step * self.mass.compute_velocity(momentum)
            potential, gradient = self.potential(proposal)
            half_update = step / 2 * self.mass.whiten_gradient(gradient)
            momentum -= half_update
            gradients.append(gradient)

        energy_error = potential + (momentum**2).sum(axis=1) / 2 - initial_energy
        energy_error[~np.isfinite(energy_error)] = np.inf
        if warm_up_progress < 1:
            self._adapt(np.stack(gradients), energy_error, warm_up_progress)
        is_accepted = self.rng.exponential(size=len(position)) > energy_error
        return np.where(is_accepted[:, None], proposal, position), energy_error

    def _adapt(self, gradients: Floats, energy_error: Floats, warm_up_progress: float) -> None:
        """Adapt to one transition's (step, chain, parameter) `gradients` and `energy_error`."""
        is_accurate = energy_error < MAX_ADAPTATION_ERROR
        if warm_up_progress < MASS_ADAPTATION_FRACTION and is_accurate.any():
            # Centring removes the large mean gradient of a chain that is far from equilibrium.
            centred = gradients[:, is_accurate] - gradients[:, is_accurate].mean(axis=0)
            rate = MASS_ADAPTATION_RATE * is_accurate.mean()
            self.mass.adapt(centred.reshape(-1, centred.shape[2]), rate)
        decay = min((1 - warm_up_progress) / (1 - MASS_ADAPTATION_FRACTION), 1)
        excess_acceptance = compute_acceptance(energy_error).mean() - TARGET_ACCEPTANCE
        self.step_size *= np.exp(STEP_ADAPTATION_RATE * decay * excess_acceptance)


def compute_acceptance(energy_error: Floats) -> Floats:
    """Return the Metropolis acceptance probability of proposals with `energy_error`."""
    return np.exp(-energy_error.clip(min=0))
