"""A Bayesian network sampled by Hamiltonian Monte Carlo (Neal 1996), for small data sets.

Each member is a chain, which starts from a briefly trained network. The chains run until their
predictions have converged, or to `max_samples`. `nn.posterior` describes the model.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from threadpoolctl import threadpool_limits

from secondguess.core.arrays import Array, Floats, Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.diagnosis import Diagnosis
from secondguess.core.parallel import fit_each_problem
from secondguess.core.problem import Problem, require_max_conditions
from secondguess.core.progress import track_progress
from secondguess.core.serialization import flatten_state, get_substate
from secondguess.nn.convergence import compute_effective_sample_size, compute_r_hat
from secondguess.nn.devices import configure_cpu
from secondguess.nn.hmc import DIVERGENCE_THRESHOLD, Sampler, compute_acceptance
from secondguess.nn.inference import get_mean_networks, predict_mixture
from secondguess.nn.mlp import BatchedMLP
from secondguess.nn.objective import GAUSSIAN_OBJECTIVE
from secondguess.nn.posterior import NetworkPosterior
from secondguess.nn.settings import NetworkSettings, Widths
from secondguess.nn.trainer import train_networks

MAX_R_HAT = 1.05
MIN_EFFECTIVE_SIZE = 100
BLOCK_COUNT = 10  # at most, unless `max_samples` is set
RESTART_R_HAT = 1.25  # above it, early draws are discarded, and the chains warm up again

predict = predict_mixture
mean_networks = get_mean_networks


class Settings(NetworkSettings):
    members: int = Field(4, ge=1)
    """The number of chains."""
    hidden: Widths = (64,)
    epochs: PositiveInt | None = 50
    """Passes over the conditions, in training the networks from which the chains start."""
    learning_rate: float = Field(0.03, gt=0)
    warm_up: PositiveInt = 80
    """Transitions that adapt the step size and the mass matrix, and are discarded."""
    samples: int = Field(100, ge=4)
    """Draws kept from each chain. Convergence is tested after each block of as many transitions."""
    max_samples: PositiveInt | None = None
    """Transitions after which sampling stops without convergence. By default, 10 × `samples`."""
    leapfrog_steps: PositiveInt = 16
    """Gradient evaluations in each transition."""
    jitter: PositiveFloat = 1e-4
    """Added to the noise variance, ÷ the target's variance. Chains mix slowly without any noise."""
    most_conditions: PositiveInt = 200
    """Data sets with more conditions are skipped, because their chains converge too slowly."""


def fit(
    problems: Sequence[Problem], settings: Settings, checkpoints: CheckpointStore = NO_CHECKPOINTS
) -> list[Weights]:
    """Return `members` × `samples` posterior draws, and their diagnostics, for each of `problems`.

    Sampling runs on the CPU, whatever `device` trains the initial networks.
    """
    require_max_conditions(settings.most_conditions, problems, "Hamiltonian Monte Carlo")
    ensembles = train_networks(problems, GAUSSIAN_OBJECTIVE, settings, checkpoints=checkpoints)
    sample = partial(_sample_posterior, settings=settings)
    return fit_each_problem(
        "sampling", sample, problems, settings, ensembles, checkpoints=checkpoints
    )


def diagnose(weights: Weights) -> Diagnosis:
    """Return the chains' diagnostics in `weights`, with a warning unless they have converged."""
    statistics = {name: value.item() for name, value in get_substate(weights, "chains").items()}
    warning = (
        f"the chains have not converged (R-hat above {MAX_R_HAT}, or an effective sample size "
        f"below {MIN_EFFECTIVE_SIZE}); increase max_samples"
    )
    return Diagnosis(statistics, "" if _has_converged(statistics) else warning)


def _has_converged(statistics: Mapping[str, float]) -> bool:
    return (
        statistics["worst_r_hat"] <= MAX_R_HAT
        and statistics["least_effective_size"] >= MIN_EFFECTIVE_SIZE
    )


class _Draw(NamedTuple):
    """The result of one transition of every chain."""

    networks: Weights
    outputs: Array
    """(chain, quantity): both outputs at every training condition."""
    energy_error: Floats


class _Chains:
    """The chains of one problem, which start from `initial_weights`."""

    def __init__(self, problem: Problem, initial_weights: Weights, settings: Settings) -> None:
        self.settings, self.rng = settings, problem.rng()
        self.posterior = NetworkPosterior(
            problem, initial_weights, settings.activation, settings.jitter
        )
        potential, mass = self.posterior.compute_potential, self.posterior.build_mass_matrix()
        self.sampler = Sampler(potential, mass, settings.leapfrog_steps, self.rng)
        self.position = self.posterior.initial_position

    def warm_up(self) -> None:
        for index in range(self.settings.warm_up):
            self._run_transition(index / self.settings.warm_up)

    def draw_networks(self) -> _Draw:
        energy_error = self._run_transition(1.0)
        networks = self.posterior.draw_networks(self.position, self.rng)
        mlp = BatchedMLP.from_weights(networks, self.settings.activation)
        outputs = mlp(torch.from_numpy(self.posterior.x)).flatten(1).numpy()
        return _Draw(networks, outputs, energy_error)

    def _run_transition(self, warm_up_progress: float) -> Floats:
        position = self.posterior.draw_scales(self.position, self.rng)
        self.position, energy_error = self.sampler.run_transition(position, warm_up_progress)
        return energy_error


def _sample_posterior(problem: Problem, initial_weights: Weights, settings: Settings) -> Weights:
    """Run blocks of transitions until convergence, and return evenly spaced draws of them."""
    if not all(np.isfinite(values).all() for values in initial_weights.values()):
        return initial_weights  # training diverged
    chains = _Chains(problem, initial_weights, settings)
    draws: list[_Draw] = []
    block_starts = range(
        0, settings.max_samples or BLOCK_COUNT * settings.samples, settings.samples
    )
    with configure_cpu(max(settings.hidden)), threadpool_limits(1, "blas"):
        for start in track_progress("sampling until convergence", block_starts):
            if not draws:
                chains.warm_up()
            draws += [chains.draw_networks() for _ in range(settings.samples)]
            statistics = _compute_diagnostics(draws)
            if _has_converged(statistics):
                break
            if statistics["worst_r_hat"] > RESTART_R_HAT and start < block_starts[-1] / 3:
                draws.clear()

    kept = [draw.networks for draw in draws[:: len(draws) // settings.samples]]
    by_chain = {name: np.stack([draw[name] for draw in kept], axis=1) for name in kept[0]}
    weights = {name: values.reshape(-1, *values.shape[2:]) for name, values in by_chain.items()}
    diagnostics = {name: np.array([value]) for name, value in statistics.items()}
    return weights | flatten_state(chains=diagnostics)


def _compute_diagnostics(draws: Sequence[_Draw]) -> dict[str, float]:
    """Return the statistics of `draws` that `diagnose` reports.

    Many weight vectors give the same function, so convergence is assessed on the predicted mean
    and variance at every training condition.
    """
    outputs = np.stack([draw.outputs for draw in draws], axis=1)
    energy_errors = np.array([draw.energy_error for draw in draws])
    return {
        "worst_r_hat": compute_r_hat(outputs).max(),
        "least_effective_size": compute_effective_sample_size(outputs).min(),
        "acceptance": compute_acceptance(energy_errors).mean(),
        "divergent_share": (energy_errors > DIVERGENCE_THRESHOLD).mean(),
        "transitions": len(draws),
    }
