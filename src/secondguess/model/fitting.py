"""Training: from observations in the user's units to a method's problems, and back to models."""

import logging
import operator
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from secondguess.core.arrays import Weights
from secondguess.core.checkpoints import NO_CHECKPOINTS, CheckpointStore
from secondguess.core.errors import NotApplicableError, UserError, add_error_context
from secondguess.core.joint import is_joint
from secondguess.core.observations import get_schema, hash_observations, select_conditions
from secondguess.core.outliers.isolation import summarise_isolated_conditions
from secondguess.core.outliers.suspects import drop_suspects, format_suspects, mark_suspects
from secondguess.core.parallel import CLOCK
from secondguess.core.preprocessing import build_joint_problem, build_problem
from secondguess.core.problem import MethodSettings, Problem, sample_groups
from secondguess.core.provenance import get_provenance
from secondguess.core.registry import METHODS, is_plugin_path
from secondguess.core.scaling import Scaling
from secondguess.methods._base import load_method
from secondguess.model.batch_offsets import BatchVariance, remove_batch_offsets
from secondguess.model.condition_counts import ConditionCounts
from secondguess.model.model import Model
from secondguess.model.scale_selection import select_log_scales
from secondguess.model.target_support import (
    TargetSupport,
    build_supports,
    select_transforms,
    transform_targets,
)
from secondguess.nn.backbone_settings import get_backbone
from secondguess.nn.devices import describe_device, enable_autograd, get_device, resolve_device
from secondguess.nn.settings import NetworkSettings

log = logging.getLogger(__name__)

TrainingTask = tuple[xr.Dataset, int]
"""The training observations and the seed of one model."""


def parse_method_settings(method: str, raw_settings: dict[str, Any]) -> MethodSettings:
    """Validate `raw_settings` against the `Settings` of `method`, and fill in its defaults."""
    settings_type = load_method(method).settings_type
    with add_error_context(f"settings of {method}"):
        return settings_type.parse(raw_settings)


def fit_model(
    observations: xr.Dataset,
    method: str,
    seed: int,
    raw_settings: dict[str, Any],
    *,
    checkpoints: CheckpointStore = NO_CHECKPOINTS,
) -> Model:
    """Train one model of `method` on all `observations`, with `raw_settings` as in a study file.

    The warnings are not logged: they are in the model's `record["suspects"]` and `get_warnings`.

    Raises:
        UserError: If `seed` is negative, a setting is invalid, or training diverged.
    """
    if seed < 0:
        raise UserError(f"the seed must be 0 or more, not {seed}")
    settings = parse_method_settings(method, raw_settings)
    (model,) = fit_models([(observations, seed)], method, settings, checkpoints=checkpoints)
    if not model.has_diverged:
        if any(support.transform for support in model.supports.values()):
            model.predict_encoded(observations["x"].values[:1])  # fail before the model is saved
        return model
    if hasattr(settings, "learning_rate"):
        raise UserError("training diverged; try a lower learning_rate")
    raise UserError(f"the fit failed: {method} returned non-finite weights")


@enable_autograd()
def fit_models(
    tasks: Iterable[TrainingTask],
    method: str,
    settings: MethodSettings,
    *,
    checkpoints: CheckpointStore = NO_CHECKPOINTS,
) -> list[Model]:
    """Train a model for each task, all in one call of the method's `fit`.

    Args:
        tasks: The training observations and the seed of each model. It is iterated once.
        method: A method's name, or the path of a plugin file.
        settings: The method's settings. If `recalibrate` is positive, that fraction of each task's
            groups is held out from training, and calibrates the model.
        checkpoints: The store from which an interrupted fit resumes.

    Returns:
        The models, in the order of `tasks`. Divergence is not an error: see `Model.has_diverged`.

    Raises:
        NotApplicableError: If the method or the recalibration does not apply to the data.
        UserError: If a measurement is outside its target's declared support.
    """
    method = METHODS.resolve_module(method) if is_plugin_path(method) else method
    start_time = CLOCK.get_time()  # screening and the selection of scales are part of the cost
    prepared_tasks = [_prepare_task(*task, method, settings) for task in tasks]
    problems = [problem for task in prepared_tasks for problem in task.problems]
    preparation_seconds = CLOCK.get_time() - start_time
    # A backbone's cost is unknown, so for it `auto` selects any GPU.
    if isinstance(settings, NetworkSettings) and not get_backbone(settings):
        settings = resolve_device(problems, settings)
    device = get_device(getattr(settings, "device", "cpu"))  # a plugin may have this setting too
    log.info("training %s on %s", Path(method).name, describe_device(device))
    start_time = CLOCK.get_time() - preparation_seconds  # without any wait for a GPU
    weights = iter(load_method(method).fit(problems, settings, checkpoints.create_scope(method)))
    cost = {
        "training_seconds": (CLOCK.get_time() - start_time) / len(prepared_tasks),
        "device": device.type,
    }
    return [task.build_model(islice(weights, len(task.problems)), cost) for task in prepared_tasks]


@dataclass(frozen=True)
class _PreparedTask:
    """A model without weights, with the problem and the isolated conditions of each target.

    A joint model has one problem for all targets, and no isolated conditions.
    """

    untrained_model: Model
    problems: list[Problem]
    isolated_weights: list[Weights]
    held_out: xr.Dataset | None
    """The observations on which to recalibrate, if any."""

    def build_model(self, method_weights: Iterable[Weights], cost: dict[str, Any]) -> Model:
        """Return the model that has `method_weights` for `problems`, and `cost` in its record."""
        if is_joint(self.untrained_model.settings):
            weights = list(method_weights) * len(self.untrained_model.scalings)
        else:
            weights = list(map(operator.or_, method_weights, self.isolated_weights))
        record = self.untrained_model.record | cost
        model = replace(self.untrained_model, weights=weights, record=record)
        if self.held_out is None or model.has_diverged:
            return model
        return model.recalibrated(self.held_out)


def _prepare_task(
    observations: xr.Dataset, seed: int, method: str, settings: MethodSettings
) -> _PreparedTask:
    """Validate, screen and split `observations`, and build the problem of each target."""
    schema, supports = get_schema(observations), build_supports(observations, settings)
    observations = _screen_observations(observations, supports, method)
    if (selected := select_transforms(observations, supports, seed)) != supports:
        supports, observations = selected, _screen_observations(observations, selected, method)
    training, held_out = observations, None
    if settings.recalibrate:
        training, held_out = _split_for_recalibration(observations, settings.recalibrate, seed)
        held_out = drop_suspects(held_out)

    transformed = transform_targets(training, supports)
    batch_variances: dict[str, BatchVariance] = {}
    if settings.batch_offsets and "batch" in training:
        transformed, batch_variances = remove_batch_offsets(
            transformed, allow_proportional=load_method(method).separates_variances
        )
    problems, scalings, isolated_weights = _build_problems(transformed, seed, settings)
    record = get_provenance() | {
        "seed": seed,
        "data_sha256": hash_observations(training),
        "suspects": format_suspects(observations),
    }
    model = Model(
        method,
        settings,
        schema,
        scalings,
        weights=[],
        record=record,
        condition_counts=ConditionCounts.from_observations(training),
        supports=supports,
        batch_variances=batch_variances,
    )
    return _PreparedTask(model, problems, isolated_weights, held_out)


def _build_problems(
    marked: xr.Dataset, seed: int, settings: MethodSettings
) -> tuple[list[Problem], list[Scaling], list[Weights]]:
    """Return the problems, the scalings and the isolated conditions that `_PreparedTask` needs."""
    schema, screened = get_schema(marked), drop_suspects(marked)
    if is_joint(settings):
        joint_problem, joint_scalings = build_joint_problem(screened, seed)
        return [joint_problem], joint_scalings, []
    problems, scalings, isolated_weights = [], [], []
    for target in schema.targets:
        log_scales = None
        if settings.learn_input_scales and not schema.input_shape:
            log_scales = select_log_scales(screened, target.name, seed)
        problem, scaling = build_problem(screened, target.name, seed, log_scales)
        problems.append(problem)
        scalings.append(scaling)
        isolated_weights.append(
            summarise_isolated_conditions(marked, target.name, problem, scaling)
        )
    return problems, scalings, isolated_weights


def _screen_observations(
    observations: xr.Dataset, supports: dict[str, TargetSupport], method: str
) -> xr.Dataset:
    """Return `observations` with a robust method's suspects marked, on the transformed scale."""
    transformed = transform_targets(observations, supports)
    if not load_method(method).is_robust:
        return observations
    return mark_suspects(transformed).assign(y=observations["y"])


def _split_for_recalibration(
    observations: xr.Dataset, fraction: float, seed: int
) -> tuple[xr.Dataset, xr.Dataset]:
    """Return the training observations, and those of a random `fraction` of the groups."""
    rng = np.random.default_rng([seed, 0, 0, 1])  # independent of the folds' and members' streams
    is_held_out = sample_groups(observations["group"].values, fraction, rng)
    if not is_held_out.any():
        raise NotApplicableError("recalibration needs conditions in at least two groups")
    training = select_conditions(observations, ~is_held_out)
    return training, select_conditions(observations, is_held_out)
