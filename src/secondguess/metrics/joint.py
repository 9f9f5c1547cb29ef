"""Scores of all targets together, and the correlations between targets.

Only measurements that hold all targets count. A prediction is treated as the Gaussian with its mean
and covariances, which are diagonal if it has none. `multivariate` defines the symbols.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Self

import numpy as np
import xarray as xr

from secondguess.core.arrays import Floats, Indices, Mask
from secondguess.core.errors import UserError
from secondguess.core.joint import (
    COVARIANCE_NAMES,
    MATRIX_DIMS,
    build_diagonal_matrices,
    get_diagonal,
    replace_variances,
    scale_covariance,
)
from secondguess.core.joint_repeats import JointRepeats
from secondguess.core.variables import NATS, Description, describe_variables
from secondguess.metrics import multivariate
from secondguess.metrics.comparison import DIFFERENCE_VARIABLES, PairedLossAccumulator
from secondguess.metrics.run import Detail
from secondguess.metrics.scoring import align_predictions, get_detail

JOINT_METRICS = {
    "joint_pair_nll": Description("Multivariate pair negative log-likelihood", NATS),
    "diagonal_pair_nll": Description("Multivariate pair NLL without the covariances", NATS),
    "energy_score": Description("Energy score of the standardised targets"),
}
JOINT_DIFFERENCE_VARIABLES = [f"joint_{name}" for name in DIFFERENCE_VARIABLES]
CORRELATIONS = {
    "aleatoric_correlation": Description("Correlation of the mean aleatoric covariance"),
    "epistemic_correlation": Description("Correlation of the mean epistemic covariance"),
    "observed_aleatoric_correlation": Description("Correlation between repeats' deviations"),
    "observed_epistemic_correlation": Description("Estimated correlation of the mean's errors"),
}
JOINT_DESCRIPTIONS = {
    **JOINT_METRICS,
    **CORRELATIONS,
    "joint_metric": Description("Metric of all targets"),
    "joint_difference": Description("Joint metric minus the rival's", "unit of the metric"),
    "joint_difference_low": Description("Lower 95% bound of that difference", "unit of the metric"),
    "joint_difference_high": Description(
        "Upper 95% bound of that difference", "unit of the metric"
    ),
}
MIN_RESOLVED_Z_SCORE = 2  # of an estimated epistemic variance, for its correlations to be given
CORRELATION_TOLERANCE = 1e-4  # for asymmetry and negative eigenvalues, which rounding can cause


@dataclass(frozen=True)
class JointRun:
    """One model's predictions of all targets, at the tested conditions with a complete measurement.

    Attributes:
        y: The complete measurements.
        condition_indices: Each condition's index among all predicted conditions.
        mean_residual: ȳ − μ, as (condition, target).
        aleatoric: A, as (condition, target, other_target).
        epistemic: E, likewise.
    """

    y: JointRepeats
    condition_indices: Indices
    mean_residual: Floats
    aleatoric: Floats
    epistemic: Floats

    @classmethod
    def from_arrays(
        cls, observations: xr.Dataset, is_tested: Mask, mean: Floats, *covariances: Floats
    ) -> Self | None:
        """Return the run, or None if it is empty or a tested prediction is not finite.

        The arrays have a row for each condition of `observations`. `covariances` are A and E.
        """
        condition_of = observations["condition_of"].values
        is_selected = is_tested[condition_of]
        y, indices = JointRepeats.from_complete_measurements(
            observations["y"].values[is_selected], condition_of[is_selected]
        )
        if not len(indices) or not all(
            np.isfinite(v[is_tested]).all() for v in (mean, *covariances)
        ):
            return None
        aleatoric, epistemic = (matrices[indices] for matrices in covariances)
        return cls(y, indices, y.mean - mean[indices], aleatoric, epistemic)

    def compute_terms(self) -> Floats:
        """Return the (metric, condition) terms of `JOINT_METRICS`; the NLLs are NaN where n = 1.

        The energy score divides each target by the standard deviation of its measurements, so that
        no target dominates by its unit. It is NaN if a target is constant.
        """
        terms, is_repeated = (
            np.full((len(JOINT_METRICS), len(self.y.count)), np.nan),
            self.y.count > 1,
        )
        observed = self._estimate_covariances()
        full = self.aleatoric[is_repeated], self.epistemic[is_repeated]
        diagonal = tuple(build_diagonal_matrices(get_diagonal(matrices)) for matrices in full)
        for row, predicted in zip(terms, (full, diagonal), strict=False):
            row[is_repeated] = multivariate.compute_joint_pair_nll(*observed[::-1], *predicted)
        if np.ptp(self.y.values, axis=0).all():
            scales = 1 / self.y.values.std(axis=0)
            scores = multivariate.compute_energy_score(
                (self.y.deviation + self.mean_residual[self.y.condition]) * scales,
                scale_covariance(self.aleatoric + self.epistemic, scales),
                self.y.condition,
            )
            terms[-1] = np.bincount(self.y.condition, scores) / self.y.count
        return terms

    def average_covariances(self) -> Floats:
        """Return the means of A, E, S and C over the conditions with n ≥ 2, and C's standard error.

        Without two such conditions, A and E are averaged over all, and the rest are NaN.
        """
        averages = np.full((len(CORRELATIONS) + 1, *self.aleatoric.shape[1:]), np.nan)
        is_repeated = self.y.count > 1
        if is_repeated.sum() < 2:
            averages[:2] = self.aleatoric.mean(axis=0), self.epistemic.mean(axis=0)
            return averages
        observed = self._estimate_covariances()
        predicted = self.aleatoric[is_repeated], self.epistemic[is_repeated]
        averages[:-1] = [matrices.mean(axis=0) for matrices in (*predicted, *observed)]
        averages[-1] = observed[1].std(axis=0, ddof=1) / np.sqrt(is_repeated.sum())
        return averages

    def _estimate_covariances(self) -> tuple[Floats, Floats]:
        """Return S and C, which estimate A and E, at the conditions with n ≥ 2."""
        is_repeated = self.y.count > 1
        repeat_covariance = self.y.covariance[is_repeated]
        return repeat_covariance, multivariate.estimate_error_covariance(
            self.mean_residual[is_repeated], repeat_covariance, self.y.count[is_repeated]
        )


def has_covariances(predictions: xr.Dataset) -> bool:
    """Return whether `predictions` have covariances between at least two targets."""
    has_variable = any(name in predictions for name in COVARIANCE_NAMES.values())
    return has_variable and predictions.sizes["target"] > 1


def score_joint_predictions(predictions: xr.Dataset, observations: xr.Dataset) -> xr.Dataset:
    """Return `JOINT_METRICS`, by any dimension of `predictions` but `condition` and `target`.

    The arguments are those of `score_predictions`. With one target, the result is empty.
    """
    if predictions.sizes["target"] < 2:
        return xr.Dataset()
    predictions, observations = align_predictions(predictions, observations)
    detail, weights = get_detail(predictions), _compute_weights(observations)
    inputs = _select_inputs(predictions)

    def compute_metrics(is_tested: Mask, *arrays: Floats) -> Floats:
        terms = _compute_terms(_build_run(observations, is_tested, *arrays), detail, weights.shape)
        return _average_terms(terms, weights)

    scores = xr.apply_ufunc(
        compute_metrics,
        *inputs,
        input_core_dims=[[d for d in ("condition", *MATRIX_DIMS) if d in v.dims] for v in inputs],
        output_core_dims=[["joint_metric"]],
        vectorize=True,
        dask="parallelized",
        output_dtypes=[float],
        dask_gufunc_kwargs={
            "output_sizes": {"joint_metric": len(JOINT_METRICS)},
            "allow_rechunk": True,
        },
        keep_attrs=False,
    )
    scores = scores.assign_coords(joint_metric=list(JOINT_METRICS)).to_dataset("joint_metric")
    return describe_variables(scores, descriptions=JOINT_METRICS)


def score_joint_methods(
    predictions_by_method: Mapping[str, xr.Dataset], observations: xr.Dataset, seeds: Sequence[int]
) -> xr.Dataset:
    """Score and compare the methods on one split, given the arguments of `score_methods`.

    Returns:
        By `method_name`, for the methods that ran: `JOINT_METRICS` by seed, the
        `JOINT_DIFFERENCE_VARIABLES` by `joint_metric` and `rival`, and the `CORRELATIONS`, which
        pool the seeds and are NaN for a method without covariances.
    """
    aligned = {
        method: align_predictions(predictions, observations)
        for method, predictions in predictions_by_method.items()
        if "mean" in predictions
    }
    _, observations = next(iter(aligned.values()))
    weights, targets = _compute_weights(observations), observations["target"].values
    _, group_indices = np.unique(observations["group"].values, return_inverse=True)
    accumulators = [PairedLossAccumulator(len(aligned), group_indices, row) for row in weights]
    scores = np.empty((len(JOINT_METRICS), len(aligned), len(seeds)))
    sums = np.zeros((len(CORRELATIONS) + 1, len(aligned), len(targets), len(targets)))
    for seed_index, seed in enumerate(seeds):
        terms = []
        for index, (predictions, _) in enumerate(aligned.values()):
            inputs = _select_inputs(predictions.sel(seed=seed))
            run = _build_run(observations, *(array.values for array in inputs))
            terms.append(_compute_terms(run, get_detail(predictions), weights.shape))
            scores[:, index, seed_index] = _average_terms(terms[-1], weights)
            sums[:, index] += (
                run.average_covariances() if run and has_covariances(predictions) else np.nan
            )
        for accumulator, losses in zip(accumulators, zip(*terms, strict=True), strict=True):
            accumulator.add_seed(losses)

    estimates = [accumulator.estimate_differences() for accumulator in accumulators]
    intervals = np.stack([[e.mean, *e.compute_bounds()] for e in estimates], axis=1)
    blocks = [
        (JOINT_METRICS, ("method_name", "seed"), scores),
        (JOINT_DIFFERENCE_VARIABLES, ("joint_metric", "method_name", "rival"), intervals),
        (CORRELATIONS, ("method_name", *MATRIX_DIMS), _convert_to_correlations(sums)),
    ]
    variables = {
        name: (dims, values)
        for names, dims, arrays in blocks
        for name, values in zip(names, arrays, strict=True)
    }
    return xr.Dataset(variables, dict.fromkeys(MATRIX_DIMS, targets)).assign_coords(
        method_name=list(aligned),
        rival=list(aligned),
        seed=list(seeds),
        joint_metric=list(JOINT_METRICS),
    )


def _select_inputs(predictions: xr.Dataset) -> list[xr.DataArray]:
    """Return the arrays that `_build_run` takes. A missing covariance is the identity."""
    targets, mean = predictions["target"].values, predictions["mean"]
    is_tested = xr.ones_like(predictions["condition"], bool) & (predictions.get("fold", 0) >= 0)
    inputs = [is_tested & (predictions.get("in_region", 0) == 0), mean]
    identity = xr.DataArray(np.eye(len(targets)), dict.fromkeys(MATRIX_DIMS, targets))
    for variance, name in COVARIANCE_NAMES.items():
        matrices = predictions.get(name, identity)
        if not set(targets) <= set(matrices.indexes.get("other_target", [])):
            raise UserError(f"{name!r} needs the dimension `other_target`, labelled by the targets")
        inputs += [predictions.get(variance, mean * np.nan), matrices.sel(other_target=targets)]
    return [v.transpose(..., "condition", *MATRIX_DIMS, missing_dims="ignore") for v in inputs]


def _build_run(
    observations: xr.Dataset, is_tested: Mask, mean: Floats, *variances_and_matrices: Floats
) -> JointRun | None:
    """Return the run whose A and E have the given variances, and the matrices' correlations."""
    covariances = []
    pairs = batched(variances_and_matrices, 2)
    for name, (variances, matrices) in zip(COVARIANCE_NAMES.values(), pairs, strict=True):
        with np.errstate(invalid="ignore"):
            _check_covariances(matrices[np.isfinite(matrices).all(axis=(-2, -1))], name)
            covariances.append(replace_variances(matrices, variances))
    return JointRun.from_arrays(observations, is_tested, mean, *covariances)


def _check_covariances(matrices: Floats, name: str) -> None:
    correlations = replace_variances(matrices, np.ones(matrices.shape[:-1]))
    is_symmetric = np.allclose(correlations, correlations.mT, rtol=0, atol=CORRELATION_TOLERANCE)
    if not is_symmetric or (np.linalg.eigvalsh(correlations) < -CORRELATION_TOLERANCE).any():
        raise UserError(f"{name!r} is not symmetric positive semi-definite for some conditions")


def _compute_weights(observations: xr.Dataset) -> Floats:
    """Return the (metric, condition) weights: 1 for the NLLs, and n for the energy score."""
    weights = np.ones((len(JOINT_METRICS), observations.sizes["condition"]))
    is_complete = observations["y"].notnull().all("target").values
    weights[-1] = np.bincount(observations["condition_of"].values, is_complete, weights.shape[1])
    return weights


def _compute_terms(run: JointRun | None, detail: Detail, shape: tuple[int, ...]) -> Floats:
    """Return the terms of `run` for all conditions, with NaN where they do not apply."""
    terms = np.full(shape, np.nan)
    if run and detail >= Detail.TOTAL_VARIANCE:
        terms[:, run.condition_indices] = run.compute_terms()
    if detail < Detail.SPLIT_VARIANCE:
        terms[:-1] = np.nan
    return terms


def _average_terms(terms: Floats, weights: Floats) -> Floats:
    is_scored = ~np.isnan(terms)
    with np.errstate(invalid="ignore"):
        return (terms * weights).sum(axis=1, where=is_scored) / (weights * is_scored).sum(axis=1)


def _convert_to_correlations(sums: Floats) -> Floats:
    """Return `CORRELATIONS`, given sums of `JointRun.average_covariances` on the first axis."""
    covariances, standard_errors = sums[:-1], get_diagonal(sums[-1])
    thresholds = np.zeros(covariances.shape[:-1])
    thresholds[-1] = MIN_RESOLVED_Z_SCORE * standard_errors
    variances = get_diagonal(covariances)
    return scale_covariance(
        covariances, np.where(variances > thresholds, variances, np.nan) ** -0.5
    )
