"""Bayesian additive regression trees (Chipman et al. 2010), with a second forest for the noise.

The stochtree package samples both forests, in chains that start from greedily grown trees (He and
Hahn 2021). The draws are stored and evaluated as arrays, so a saved model needs no package.
"""

import json
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from secondguess.core.arrays import Floats, Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.dependencies import require_package
from secondguess.core.parallel import fit_each_problem
from secondguess.core.problem import MIN_VARIANCE, MethodSettings, Problem, require_variation
from secondguess.core.serialization import flatten_state, get_substate
from secondguess.forest import CHUNK_SIZE, LEAF, Forest

GROWTH_SWEEPS = 10  # before the first chain's starting point; each further chain adds one
LEAF_NODE_TYPE = 0  # in stochtree's JSON


class Settings(MethodSettings):
    members: PositiveInt = 4
    """The number of chains."""
    trees: PositiveInt = 200
    """Trees whose sum is the mean."""
    variance_trees: PositiveInt = 20
    """Trees whose sum is the logarithm of the aleatoric variance."""
    warm_up: NonNegativeInt = 50
    """Sweeps of each chain that are discarded."""
    samples: PositiveInt = 15
    """Draws kept from each chain."""
    thinning: PositiveInt = 5
    """Sweeps for each draw that is kept."""
    min_leaf_size: PositiveInt = 5
    """The least number of measurements in a leaf of the mean's trees."""


def fit(
    problems: Sequence[Problem], settings: Settings, checkpoints: CheckpointStore = NO_CHECKPOINTS
) -> list[Weights]:
    """Return `members` × `samples` draws of both forests for each of `problems`."""
    require_package("stochtree", "BART")
    require_variation(problems, "BART")
    fit_problem = partial(_fit_problem, settings=settings)
    return fit_each_problem("sampling", fit_problem, problems, settings, checkpoints=checkpoints)


def predict(weights: Weights, x: Floats, settings: Settings) -> dict[str, Floats]:
    """Return the moments of the draws' mixture at each row of the (row, feature) array `x`."""
    mean_forest, variance_forest = (
        Forest.from_weights(get_substate(weights, name)) for name in ("mean", "log_variance")
    )
    moments = []
    for chunk in np.array_split(x, 1 + len(x) * len(mean_forest.roots) // CHUNK_SIZE):
        means = _sum_by_draw(mean_forest, chunk, settings.trees)
        variances = np.exp(_sum_by_draw(variance_forest, chunk, settings.variance_trees))
        moments.append([means.mean(axis=1), variances.mean(axis=1), means.var(axis=1)])
    mean, aleatoric, epistemic = np.hstack(moments)
    return {"mean": mean, "aleatoric": aleatoric + MIN_VARIANCE, "epistemic": epistemic}


def sample_forests(problem: Problem, settings: Settings) -> Any:
    """Return stochtree's `BARTModel`, sampled on every measurement of `problem`."""
    from stochtree import BARTModel

    model = BARTModel()
    model.sample(
        problem.x[problem.y.condition].astype(np.float32).astype(float),  # as `Forest` compares
        problem.y.values,
        num_gfr=GROWTH_SWEEPS + settings.members,
        num_burnin=settings.warm_up,
        num_mcmc=settings.samples,
        general_params={
            "num_chains": settings.members,
            "keep_every": settings.thinning,
            "random_seed": int(problem.rng().integers(2**31)),
            "num_threads": 1,  # problems are fitted in parallel
            # The target is standardised, and the variance forest alone sets the noise.
            "standardize": False,
            "sample_sigma2_global": False,
            "sigma2_init": 1.0,
        },
        mean_forest_params={
            "num_trees": settings.trees,
            "min_samples_leaf": settings.min_leaf_size,
        },
        variance_forest_params={"num_trees": settings.variance_trees},
    )
    return model


def _fit_problem(problem: Problem, settings: Settings) -> Weights:
    model = sample_forests(problem, settings)
    return flatten_state(
        mean=_export_draws(model.forest_container_mean).to_weights(),
        log_variance=_export_draws(model.forest_container_variance).to_weights(),
    )


def _export_draws(container: Any) -> Forest:
    """Return the trees of every draw in stochtree's `ForestContainer`, draw after draw."""
    draws = json.loads(container.dump_json_string())
    trees = [
        draws[f"forest_{draw}"][f"tree_{tree}"]
        for draw in range(draws["num_samples"])
        for tree in range(draws["num_trees"])
    ]

    def concatenate_field(name: str) -> Floats:
        return np.array(list(chain.from_iterable(tree[name] for tree in trees)))

    sizes = [len(tree["left"]) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    is_leaf = concatenate_field("node_type") == LEAF_NODE_TYPE
    children = np.column_stack([concatenate_field("left"), concatenate_field("right")])
    return Forest(
        roots,
        np.where(is_leaf[:, None], LEAF, children + roots.repeat(sizes)[:, None]).astype(np.int32),
        concatenate_field("split_index").astype(np.int32),
        np.where(is_leaf, concatenate_field("leaf_value"), concatenate_field("threshold")),
    )


def _sum_by_draw(forest: Forest, x: Floats, tree_count: int) -> Floats:
    """Return the (row, draw) sums of each `tree_count` consecutive trees of `forest`."""
    starts = np.arange(0, len(forest.roots), tree_count)
    return np.add.reduceat(forest.predict_by_tree(x), starts, axis=1)
