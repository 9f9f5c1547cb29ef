"""A trained model, which predicts in the user's units, and can be saved and loaded."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import xarray as xr

from secondguess.core.arrays import Floats, Weights
from secondguess.core.code_references import CodeReference
from secondguess.core.diagnosis import Diagnosis
from secondguess.core.errors import UserError, add_error_context
from secondguess.core.joint import MATRIX_DIMS, is_joint
from secondguess.core.loss_curve import (
    MIN_NETWORKS_SHARE,
    NETWORKS_SHARE,
    describe_unfinished_training,
)
from secondguess.core.observations import get_repeats, is_observations
from secondguess.core.problem import MethodSettings
from secondguess.core.progress import track_progress
from secondguess.core.repeats import MIN_REPEATS
from secondguess.core.scaling import Scaling
from secondguess.core.schema import Schema
from secondguess.core.variables import describe_predictions
from secondguess.datasets.notices import log_warnings
from secondguess.datasets.tables.encoding import encode_inputs, read_inputs
from secondguess.methods._base import load_method
from secondguess.methods._prediction import Prediction
from secondguess.model.batch_offsets import BatchVariance, remove_batch_offsets
from secondguess.model.condition_counts import ConditionCounts
from secondguess.model.input_error import (
    build_covariance_factor,
    parse_input_sd,
    propagate_input_variance,
    sample_input_variance,
)
from secondguess.model.joint import JointPrediction
from secondguess.model.recalibration import Recalibration
from secondguess.model.serialization import deserialize_model_fields, serialize_model
from secondguess.model.storage import read_model_files, write_model_files
from secondguess.model.target_support import TargetSupport, transform_targets
from secondguess.nn.backbone_settings import get_backbone
from secondguess.nn.inference import load_feature_extractor
from secondguess.nn.joint import select_mean_output
from secondguess.propagation.network import MeanNetwork

CHUNK_ROWS = 2**15
CHUNK_VALUES = 2**23  # of the inputs
FEW_REPEATS_WARNING = (
    f"Fewer than {MIN_REPEATS} measurements are repeats, so the split into aleatoric variance "
    "(measurement noise) and epistemic variance (model error) is assumed."
)
TOTAL_VARIANCE_WARNING = (
    "The method predicts only a total variance. `epistemic` holds it, measurement noise included."
)


@dataclass(frozen=True, repr=False)
class Model:
    """A method that is trained on each target of one data set. `fit` and `load` return one."""

    method: str
    """The method's name, or the absolute path of its plugin file."""
    settings: MethodSettings
    schema: Schema
    """The names, units and categories of the inputs and the targets."""
    scalings: list[Scaling]
    """The standardisation of each target after any transform, in the order of `schema.targets`."""
    weights: list[Weights]
    """The method's fitted arrays for each target, in the same order. Joint targets share them."""
    record: dict[str, Any]
    """Provenance: format and package versions, seed, data hash, suspect rows, device and time."""
    recalibrations: dict[str, Recalibration] = field(default_factory=dict)
    """By target name; empty unless the model is recalibrated."""
    condition_counts: ConditionCounts | None = None
    """The training conditions, for `suggest`; None if the saved model lacks them."""
    supports: dict[str, TargetSupport] = field(default_factory=dict)
    """The bounds and the transform, by target name. A target without an entry has neither."""
    batch_variances: dict[str, BatchVariance] = field(default_factory=dict)
    """By target name, for each target whose batch offsets are modelled."""

    def __repr__(self) -> str:
        target_names = ", ".join(target.name for target in self.schema.targets)
        return f"<{self.method} model of {target_names}>"

    @property
    def has_diverged(self) -> bool:
        """Whether any target has non-finite weights, and therefore NaN predictions."""
        return not all(map(_is_finite, self.weights))

    @property
    def separates_variances(self) -> bool:
        """Whether `aleatoric` and `epistemic` are separate estimates; always if recalibrated."""
        return load_method(self.method).separates_variances or bool(self.recalibrations)

    def predict(self, where: Any, input_sd: Mapping[str, float] | None = None) -> xr.Dataset:
        """Predict the mean and both variances of every target.

        Args:
            where: Observations, a table that has the model's inputs (a path, DataFrame, dict of
                columns or xarray Dataset), or an array (row, input) with the inputs in order. For
                an array input, it is (row, *input_shape).
            input_sd: The standard deviations of independent errors in numeric inputs, by input
                name and in the input's units.

        Returns:
            `mean` in the target's units, the variances `aleatoric` and `epistemic` in their
            square, and any further variables of the method, each as (condition, target).
            `input_sd` adds the variance `input_var`, and batch offsets add `batch_var`, which is
            a part of `aleatoric`. Bounds or a transform add `support_*` and `latent_*`, which
            `interval` and `distribution` read. `condition` holds the labels of the observations'
            conditions, or else the index of each row. If the method gives only a total variance,
            the attribute `separates_variances` is 0. If it gives only quantiles, they are
            variables such as `quantile_0.05`, and both variances are NaN. The setting `joint` adds
            `aleatoric_covariance` and `epistemic_covariance`, as (condition, target, other_target).

        Raises:
            ValueError: If an input is missing or has an invalid value, or `input_sd` is invalid.
        """
        table, warnings = read_inputs(where, self.schema)
        log_warnings(warnings)
        predictions = self.predict_encoded(encode_inputs(table, self.schema.inputs), input_sd)
        if is_observations(where):
            predictions = predictions.assign_coords(condition=where["condition"].values)
        else:
            predictions = predictions.assign_attrs(by_row=1)
        return describe_predictions(predictions, self.schema)

    def predict_encoded(self, x: Floats, input_sd: Mapping[str, float] | None = None) -> xr.Dataset:
        """Predict at inputs that are already validated and encoded as numbers.

        Args:
            x: (row, input), in the inputs' units and with each category as its code.
            input_sd: As for `predict`.

        Returns:
            The variables of `predict`, with the index of each row as its `condition`.
        """
        chunks = [chunk for _, chunk in self.predict_in_chunks(x, input_sd)]
        return xr.concat(chunks, "condition") if len(chunks) > 1 else chunks[0]

    def predict_in_chunks(
        self, x: Floats, input_sd: Mapping[str, float] | None = None
    ) -> Iterator[tuple[slice, xr.Dataset]]:
        """Predict at most `CHUNK_ROWS` rows at a time, which bounds the method's memory.

        Args:
            x: As for `predict_encoded`.
            input_sd: As for `predict`.

        Yields:
            The slice of `x` that a chunk covers, and its predictions.
        """
        if input_sd:
            load_method(self.method).require_variances("`input_sd`")
        sd_by_index = parse_input_sd(input_sd or {}, self.schema)
        chunk_size = min(CHUNK_ROWS, max(CHUNK_VALUES // x.shape[1], 1))
        for start in track_progress("predicting", range(0, len(x), chunk_size)):
            rows = slice(start, min(start + chunk_size, len(x)))
            chunk = self._predict_chunk(x[rows], sd_by_index)
            yield rows, chunk.assign_coords(condition=np.r_[rows])

    def diagnoses(self) -> dict[str, Diagnosis]:
        """Return the method's statistics of each fit, with any warning about it.

        Returns:
            A diagnosis by target name, except for targets that diverged. If the method does not
            define `diagnose`, there is one only for networks that were still improving.
        """
        diagnoses = self._get_method_diagnoses()
        for target, weights in self._get_finite_weights().items():
            figures, warning = diagnoses.get(target, Diagnosis({}))
            if figures.get(NETWORKS_SHARE, 1) < MIN_NETWORKS_SHARE:
                continue
            if training_warning := describe_unfinished_training(weights):
                warnings = filter(None, [warning, training_warning])
                diagnoses[target] = Diagnosis(figures, "; ".join(warnings))
        return diagnoses

    def get_warnings(self) -> list[str]:
        """Return the reasons to distrust this model's predictions, for the caller to log.

        Returns:
            The warning of each target's diagnosis. Unless the method itself gave any, also a
            warning if the method, or the number of repeats, cannot separate the two variances.
        """
        warnings = [
            f"{target}: {diagnosis.warning}."
            for target, diagnosis in self.diagnoses().items()
            if diagnosis.warning
        ]
        has_method_warning = any(warning for _, warning in self._get_method_diagnoses().values())
        if has_method_warning or load_method(self.method).predicts_quantiles:
            return warnings
        if not self.separates_variances:
            return [*warnings, TOTAL_VARIANCE_WARNING]
        if self.condition_counts and self.condition_counts.repeat_count < MIN_REPEATS:
            return [*warnings, FEW_REPEATS_WARNING]
        return warnings

    def get_support(self, target_index: int) -> TargetSupport:
        """Return the bounds and the transform of one target.

        Args:
            target_index: An index into `schema.targets`.

        Returns:
            Its entry in `supports`, or else an unbounded support.
        """
        return self.supports.get(self.schema.targets[target_index].name, TargetSupport())

    def to_latent_model(self) -> Self:
        """Return a copy that predicts each target on its transformed scale, without bounds.

        Returns:
            A model with the same weights and no `supports`.
        """
        return replace(self, supports={})

    def build_mean_network(self, target_index: int) -> MeanNetwork | None:
        """Build the networks whose average output is one target's standardised mean.

        Args:
            target_index: An index into `schema.targets`.

        Returns:
            Networks that take standardised features, or None if the method has none or the model
            has a backbone.

        Raises:
            ValueError: If the target has a transform. The networks of `to_latent_model` give the
                transformed target's mean.
        """
        if self.get_support(target_index).transform:
            name = self.schema.targets[target_index].name
            raise UserError(
                f"{name}: no network outputs the mean of a target that has a `transform`"
            )
        mean_networks = load_method(self.method).mean_networks
        weights = mean_networks(self.weights[target_index], self.settings) if mean_networks else {}
        if not weights or get_backbone(self.settings):
            return None
        if is_joint(self.settings):
            weights = select_mean_output(weights, target_index)
        return MeanNetwork.from_weights(weights, self.settings.model_dump()["activation"])

    def recalibrated(self, held_out: xr.Dataset) -> Self:
        """Return a copy whose aleatoric and epistemic variances are calibrated on `held_out`.

        Args:
            held_out: Observations of conditions that the model was not trained on.

        Returns:
            A model with the same mean, on the transformed scale if there is one. Any earlier
            recalibration is replaced.

        Raises:
            ValueError: If a target has fewer than 10 conditions with repeats in `held_out`, or the
                model has batch offsets and `held_out` has no `batch`.
        """
        method = load_method(self.method)
        method.require_variances("recalibration")
        method_model = replace(self.to_latent_model(), recalibrations={}, batch_variances={})
        predictions = method_model.predict(held_out)
        held_out = self._convert_to_method_scale(held_out)
        recalibrations = {}
        for target in predictions.indexes["target"]:
            y, measured_indices = get_repeats(held_out, target)
            measured = predictions.sel(target=target).isel(condition=measured_indices)
            mean, aleatoric, epistemic = (
                measured[name].values for name in ("mean", "aleatoric", "epistemic")
            )
            recalibrations[target] = Recalibration.fit(
                y, mean, aleatoric, epistemic, method.separates_variances
            )
        return replace(self, recalibrations=recalibrations)

    def with_estimator(self, estimator: str, size: int) -> Self:
        """Return a copy of a pair model that integrates its covariance with another estimator.

        Args:
            estimator: A value of the method's setting `estimator`, such as `quadrature`.
            size: The number of nodes for `quadrature`, and of samples for any other estimator.

        Returns:
            A model with the same weights. Nothing is retrained.

        Raises:
            ValueError: If the method has no such settings, or rejects their values.
        """
        size_key = "nodes" if estimator == "quadrature" else "samples"
        settings = self.settings.model_dump() | {"estimator": estimator, size_key: size}
        return replace(self, settings=self.settings.parse(settings))

    def save(self, path: str | Path) -> None:
        """Write the model atomically, as a directory of `model.json` and `weights.safetensors`.

        Args:
            path: A new or empty directory, or a saved model to replace.

        Raises:
            ValueError: If `path` holds anything else or is not writable, or the settings cannot
                be converted to JSON.
        """
        write_model_files(Path(path), *serialize_model(self))

    def _get_finite_weights(self) -> dict[str, Weights]:
        """Return the weights by target name, except for targets that diverged."""
        pairs = zip(self.schema.targets, self.weights, strict=True)
        return {target.name: weights for target, weights in pairs if _is_finite(weights)}

    def _get_method_diagnoses(self) -> dict[str, Diagnosis]:
        if (diagnose := load_method(self.method).diagnose) is None:
            return {}
        return {target: diagnose(weights) for target, weights in self._get_finite_weights().items()}

    def _convert_to_method_scale(self, observations: xr.Dataset) -> xr.Dataset:
        """Transform `observations` and remove their batch offsets, as was done for training."""
        transformed = transform_targets(observations, self.supports)
        if not self.batch_variances:
            return transformed
        if "batch" not in observations:
            raise UserError("the model has batch offsets, so `held_out` must be read with `batch`")
        corrected, _ = remove_batch_offsets(transformed)
        has_offsets = transformed["target"].isin(list(self.batch_variances))
        return transformed.assign(y=corrected["y"].where(has_offsets, transformed["y"]))

    def _predict_chunk(self, x: Floats, sd_by_index: dict[int, float]) -> xr.Dataset:
        """Predict all targets. A variable that only some targets have is NaN for the others."""
        targets = [target.name for target in self.schema.targets]
        joint = None
        if is_joint(self.settings):
            joint = self._predict_jointly(self.scalings[0].compute_features(x, self.schema.inputs))
        by_target = [
            self._predict_target(x, target_index, sd_by_index, joint).to_variables()
            for target_index in range(len(self.weights))
        ]
        missing = np.full(len(x), np.nan)
        arrays = {
            name: np.stack([variables.get(name, missing) for variables in by_target], axis=1)
            for name in dict.fromkeys(chain(*by_target))
        }
        predictions = xr.Dataset(
            {name: (("condition", "target"), array) for name, array in arrays.items()},
            coords={"target": targets},
            attrs={} if self.separates_variances else {"separates_variances": 0},
        )
        if not joint:
            return predictions
        recalibrations = [self.recalibrations[name] for name in targets if self.recalibrations]
        for name, matrices in joint.compute_covariances(arrays, recalibrations).items():
            predictions[name] = ("condition", *MATRIX_DIMS), matrices
        return predictions.assign_coords(other_target=targets)

    def _predict_jointly(self, features: Floats) -> JointPrediction:
        predict_joint, weights = load_method(self.method).predict_joint, self.weights[0]
        assert predict_joint, "a method that has the setting `joint` must define predict_joint"
        if not _is_finite(weights):
            return JointPrediction.from_diverged_fit(len(features), len(self.weights))
        return JointPrediction.from_variables(predict_joint(weights, features, self.settings))

    def _predict_target(
        self,
        x: Floats,
        target_index: int,
        sd_by_index: dict[int, float],
        joint: JointPrediction | None,
    ) -> Prediction:
        scaling, weights = self.scalings[target_index], self.weights[target_index]
        if not _is_finite(weights):
            missing = np.full(len(x), np.nan)
            return Prediction(missing, missing, missing)

        features = scaling.compute_features(x, self.schema.inputs)
        if joint:
            prediction = joint.marginals[target_index]
        else:
            prediction = load_method(self.method).predict(weights, features, self.settings)
        if sd_by_index:
            factor = build_covariance_factor(sd_by_index, x, scaling, self.schema)
            input_variance = self._compute_input_variance(target_index, features, factor)
            prediction = replace(
                prediction,
                extra_variances={**prediction.extra_variances, "input_var": input_variance},
            )
        target = self.schema.targets[target_index].name
        if recalibration := self.recalibrations.get(target):
            prediction = recalibration.scale_variances(prediction)
        prediction = prediction.restore_units(scaling)
        if batch_variance := self.batch_variances.get(target):
            prediction = batch_variance.add_to_prediction(prediction)
        return self.get_support(target_index).constrain_prediction(prediction)

    def _compute_input_variance(
        self, target_index: int, features: Floats, factor: Floats
    ) -> Floats:
        if network := self.to_latent_model().build_mean_network(target_index):
            return propagate_input_variance(network, features, factor)
        if is_joint(self.settings):
            return sample_input_variance(
                lambda x: self._predict_jointly(x).marginals[target_index].mean, features, factor
            )
        method, weights = load_method(self.method), self.weights[target_index]
        predict_mean = method.predict_mean or (lambda *arguments: method.predict(*arguments).mean)
        return sample_input_variance(
            lambda x: predict_mean(weights, x, self.settings), features, factor
        )


def load(
    path: str | Path,
    method: str | Path | None = None,
    *,
    backbone: CodeReference | None = None,
) -> Model:
    """Read a saved model. Nothing in it is unpickled or executed.

    Args:
        path: The directory that `Model.save` wrote.
        method: The plugin file that fitted the model, if one did. It is required then, because a
            saved model cannot select a file to execute.
        backbone: The function or `FILE.py:name` that built the model's backbone, if it has one.
            It is required then, for the same reason.

    Returns:
        A model that predicts as the saved one did.

    Raises:
        ValueError: If `path` is not a model, is damaged or has a newer format version, or `method`
            does not name the model's plugin file, or `backbone` is missing or does not match.
    """
    with add_error_context(path):
        model = Model(**deserialize_model_fields(*read_model_files(Path(path)), method, backbone))
        for weights in filter(_is_finite, model.weights) if get_backbone(model.settings) else []:
            load_feature_extractor(weights, model.settings)  # raises if the backbone differs
    return model


def _is_finite(weights: Weights) -> bool:
    return all(np.isfinite(array).all() for array in weights.values())
