"""CatBoost's ensemble of Langevin boosters for a Gaussian's mean and scale (Malinin et al. 2021).

The epistemic variance is that of the members' means. The members are independent boosters, which
that paper found better than a virtual ensemble. The catboost package fits the trees. They are
stored and evaluated as arrays, so a saved model needs no package.
"""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from secondguess.core.arrays import Floats, Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.dependencies import require_package
from secondguess.core.errors import NotApplicableError
from secondguess.core.parallel import fit_each_problem
from secondguess.core.problem import MethodSettings, Problem, require_variation
from secondguess.methods._boosting import (
    CHUNK_SIZE,
    EARLY_STOPPING_ROUNDS,
    fit_members,
    predict_members,
    split_measurements,
)


class Settings(MethodSettings):
    members: PositiveInt = 10
    """Boosters, each with different validation groups. With 1, the epistemic variance is zero."""
    rounds: PositiveInt = 1000
    """The maximum number of boosting rounds. Early stopping validates on a fifth of the groups."""
    learning_rate: PositiveFloat = 0.1
    """The shrinkage factor of each round."""
    depth: int = Field(4, ge=1, le=12)
    """The depth of each tree."""
    posterior_sampling: bool = True
    """Langevin boosting, whose noise and shrinkage are those of a posterior; or plain boosting."""


def fit(
    problems: Sequence[Problem], settings: Settings, checkpoints: CheckpointStore = NO_CHECKPOINTS
) -> list[Weights]:
    """Fit an ensemble of `settings.members` boosters to each of `problems`."""
    require_package("catboost", "CatBoost")
    require_variation(problems, "CatBoost")
    fit_problem = partial(fit_members, partial(_fit_member, settings=settings), settings.members)
    return fit_each_problem("boosting", fit_problem, problems, settings, checkpoints=checkpoints)


def predict(weights: Weights, x: Floats, settings: Settings) -> dict[str, Floats]:
    """Return the mean and both variances at each row of the (row, feature) array `x`."""
    return predict_members(partial(_evaluate_trees, x=x), settings.members, weights)


def fit_booster(problem: Problem, member_index: int, settings: Settings) -> Any:
    """Return a `CatBoostRegressor` fitted to `problem`, with the random seed of `member_index`."""
    from catboost import CatBoostError, CatBoostRegressor

    training, validation, seed = split_measurements(problem, member_index)
    booster = CatBoostRegressor(
        loss_function="RMSEWithUncertainty",
        posterior_sampling=settings.posterior_sampling,
        iterations=settings.rounds,
        learning_rate=settings.learning_rate,
        depth=settings.depth,
        random_seed=seed,
        thread_count=1,  # problems are fitted in parallel
        allow_writing_files=False,
        logging_level="Silent",
    )
    try:
        return booster.fit(
            *training, eval_set=validation, early_stopping_rounds=EARLY_STOPPING_ROUNDS
        )
    except CatBoostError as error:  # such as for constant inputs in this member's training groups
        raise NotApplicableError(f"CatBoost cannot fit these data: {error}") from None


def _fit_member(problem: Problem, member_index: int, settings: Settings) -> Weights:
    """Return a booster's symmetric trees, in which all nodes of a level apply the same test.

    `features` and `thresholds` are (tree, level), and bit i of a leaf's index is the result of
    test i. `leaves` is (tree, leaf, 2) and `start` is (2,), for the mean and its log scale.
    """
    with TemporaryDirectory() as directory:
        path = Path(directory, "model.json")
        fit_booster(problem, member_index, settings).save_model(str(path), format="json")
        model = json.loads(path.read_bytes())
    trees, (scale, start) = model["oblivious_trees"], model["scale_and_bias"]
    features = np.zeros((len(trees), settings.depth), np.int32)
    thresholds = np.full(features.shape, np.finfo(np.float32).max)  # pads a shallower tree
    leaves = np.zeros((len(trees), 2**settings.depth, 2))
    for index, tree in enumerate(trees):
        for level, split in enumerate(tree["splits"] or []):
            features[index, level] = split["float_feature_index"]
            thresholds[index, level] = split["border"]
        leaves[index].flat[: len(tree["leaf_values"])] = tree["leaf_values"]
    return {
        "features": features,
        "thresholds": thresholds,
        "leaves": scale * leaves,
        "start": np.array(start),
    }


def _evaluate_trees(trees: Weights, x: Floats) -> Floats:
    """Return the (2, row) mean and log standard deviation, from the result of `_fit_member`."""
    tree_count, depth = trees["features"].shape
    sums = []
    # CatBoost compares in float32.
    for chunk in np.array_split(x.astype(np.float32), 1 + len(x) * tree_count // CHUNK_SIZE):
        leaf = (chunk[:, trees["features"]] > trees["thresholds"]) @ 2 ** np.arange(depth)
        sums.append(trees["leaves"][np.arange(tree_count), leaf].sum(axis=1))
    return (trees["start"] + np.concatenate(sums)).T
