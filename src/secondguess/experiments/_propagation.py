"""The benchmark of `compression`: a codec's errors, propagated through a network by each method."""

import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats

from secondguess.core.arrays import Array, Floats
from secondguess.datasets.compression import (
    Codec,
    ErrorStatistics,
    PatchClassStatistics,
    count_stored_bytes,
    read_field,
    write_field,
)
from secondguess.datasets.fields import extract_patches, sample_patch_indices
from secondguess.metrics.pointwise import compute_interval_score
from secondguess.model.model import Model
from secondguess.propagation import correlated, references, tuples
from secondguess.propagation.network import MeanNetwork, Moments

Propagator = Callable[[MeanNetwork, Array, Array], Moments]
"""Maps a network, the inputs' means and a root of their covariance to the output's moments."""

CORRELATED, BASELINE, EQUAL_TIME, PLAIN = "correlated", "32 samples", "samples, equal time", "plain"
CALIBRATION_COVERAGE = 0.92  # on the calibration period, so that another period's stays above 0.9
REFERENCE_SAMPLE_COUNT = 512
REFERENCE_PATCH_COUNT = 20  # of each class


class PeriodPatches(NamedTuple):
    """The patches sampled from one period of a field, of shape (patch, cell)."""

    original: Floats
    decoded: Floats
    restored: list[PatchClassStatistics]


def round_trip_field(
    field: Floats, codec: Codec, patch_count: int, store_path: Path
) -> tuple[dict[str, float], list[PeriodPatches]]:
    """Store a compressed field with its error statistics, and restore patches from the store alone.

    Args:
        field: The uncompressed values, of shape (time, y, x).
        codec: The lossy codec.
        patch_count: The number of patches to sample from each period.
        store_path: Where to write the store.

    Returns:
        The store's `bits` per value, and its `metadata` as a fraction of the field in float32; and
        the patches of the calibration and test periods.
    """
    calibration, test = (
        sample_patch_indices(field, period, patch_count) for period in ("calibration", "test")
    )
    write_field(field, codec, store_path)
    original, decoded = extract_patches(field), extract_patches(read_field(store_path)[0])
    statistics = ErrorStatistics.from_patches(original[calibration], decoded[calibration])
    write_field(field, codec, store_path, extra_variables=statistics.to_dataset())

    statistics = ErrorStatistics.from_dataset(read_field(store_path)[1])
    periods = [
        PeriodPatches(
            original[indices], decoded[indices], [*statistics.restore_patches(decoded[indices])]
        )
        for indices in (calibration, test)
    ]
    field_bytes = count_stored_bytes(store_path / "field")
    mask_bytes = count_stored_bytes(store_path / "sea")
    metadata_bytes = count_stored_bytes(store_path) - field_bytes - mask_bytes
    sizes = {"bits": 8 * field_bytes / field.size, "metadata": metadata_bytes / (4 * field.size)}
    return sizes, periods


def evaluate_propagators(
    model: Model, periods: list[PeriodPatches], seed: int
) -> Iterator[dict[str, object]]:
    """Yield a row of scores and costs for each propagation method, then for plain decompression.

    Args:
        model: A model of one target whose mean is a network.
        periods: The calibration period, which fits each method's scale factor, and the test period.
        seed: The seed of the methods that sample.
    """
    calibration, test = (_PeriodEvaluator(model, period) for period in periods)
    propagators: dict[str, Propagator] = {
        CORRELATED: correlated.propagate,
        BASELINE: partial(references.sampled, seed=seed),
        "independent": correlated.independent,
        "tuples": tuples.propagate,
    }
    runs = {name: test.time_propagation(propagator) for name, propagator in propagators.items()}

    time_ratio = runs[CORRELATED].seconds / runs[BASELINE].seconds
    equal_time_count = max(round(references.DEFAULT_SAMPLE_COUNT * time_ratio), 2)
    sample_counts = {BASELINE: references.DEFAULT_SAMPLE_COUNT, EQUAL_TIME: equal_time_count}
    propagators[EQUAL_TIME] = partial(references.sampled, samples=equal_time_count, seed=seed)
    runs[EQUAL_TIME] = test.time_propagation(propagators[EQUAL_TIME])

    reference = partial(references.sampled, samples=REFERENCE_SAMPLE_COUNT, seed=seed + 1)
    reference_means = test.predict_subset(reference)
    for name, (moments, seconds) in runs.items():
        propagator, quantile = propagators[name], _compute_nominal_quantile(sample_counts.get(name))
        scale = calibration.fit_quantile(propagator, CALIBRATION_COVERAGE) / quantile
        approximation_errors = test.predict_subset(propagator) - reference_means
        yield {
            "way": name,
            "samples": sample_counts.get(name, np.nan),
            **test.score_intervals(moments, quantile, scale),
            "own_miss": test.compute_relative_rms(approximation_errors),
            "microseconds": 1e6 * seconds / len(test.true_outputs),
            "kilobytes": test.measure_peak_bytes(propagator) / 1000,
        }
    yield {"way": PLAIN, **test.score_plain_decompression()}


def _compute_nominal_quantile(sample_count: int | None) -> float:
    """Return the half-width of a 90% interval in σ; for samples, Student's prediction interval."""
    if sample_count is None:
        return stats.norm.ppf(0.95)
    return stats.t.ppf(0.95, sample_count - 1) * np.sqrt(1 + 1 / sample_count)


class _TimedMoments(NamedTuple):
    moments: Moments
    seconds: float


class _PeriodEvaluator:
    """A network with one period's patches, in standardised units and ordered by patch class."""

    def __init__(self, model: Model, period: PeriodPatches) -> None:
        network, scaling = model.build_mean_network(0), model.scalings[0]
        assert network

        def encode_patches(x: Floats) -> Array:
            features = scaling.compute_features(x, model.schema.inputs)
            return np.ascontiguousarray(features.T, np.float32)

        order = np.concatenate([patch_class.patch_indices for patch_class in period.restored])
        self.network = network
        self.decoded = encode_patches(period.decoded[order])
        self.true_outputs = references.plain(network, encode_patches(period.original[order])).mean
        self.classes = [
            (
                encode_patches(patch_class.mean),
                (patch_class.factor / scaling.x_scale[:, None]).astype(np.float32),
            )
            for patch_class in period.restored
        ]

    def propagate_patches(self, propagator: Propagator) -> Moments:
        """Return the output's moments for every patch."""
        by_class = [propagator(self.network, x, factor) for x, factor in self.classes]
        return Moments(*np.hstack(by_class))

    def predict_subset(self, propagator: Propagator) -> Array:
        """Return the output's mean for the first `REFERENCE_PATCH_COUNT` patches of each class."""
        subsets = [(x[:, :REFERENCE_PATCH_COUNT], factor) for x, factor in self.classes]
        return np.hstack([propagator(self.network, x, factor).mean for x, factor in subsets])

    def time_propagation(self, propagator: Propagator) -> _TimedMoments:
        """Return the output's moments for every patch, and the time that `propagator` took."""
        start_time = time.perf_counter()
        return _TimedMoments(self.propagate_patches(propagator), time.perf_counter() - start_time)

    def measure_peak_bytes(self, propagator: Propagator) -> int:
        """Return the peak memory that `propagator` allocates for the first patch class."""
        tracemalloc.start()
        propagator(self.network, *self.classes[0])
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    def fit_quantile(self, propagator: Propagator, coverage: float) -> float:
        """Return the half-width, in predicted σ, at which the intervals have `coverage`."""
        moments = self.propagate_patches(propagator)
        sd = np.sqrt(moments.variance).clip(min=np.finfo(np.float32).eps)
        return float(np.quantile(np.abs(self.true_outputs - moments.mean) / sd, coverage))

    def score_intervals(self, moments: Moments, quantile: float, scale: float) -> dict[str, float]:
        """Score intervals of ± `quantile` σ around `moments`, unscaled and scaled by `scale`."""
        residuals, output_sd = self.true_outputs - moments.mean, self.true_outputs.std()
        half_width = quantile * np.sqrt(moments.variance)
        scaled_width = scale * half_width
        unscaled_scores = compute_interval_score(residuals, -half_width, half_width)
        scaled_scores = compute_interval_score(residuals, -scaled_width, scaled_width)
        return {
            "scale": scale,
            "coverage": np.mean(np.abs(residuals) <= half_width),
            "scaled_coverage": np.mean(np.abs(residuals) <= scaled_width),
            "unscaled_score": unscaled_scores.mean() / output_sd,
            "score": scaled_scores.mean() / output_sd,
            "miss": self.compute_relative_rms(residuals),
        }

    def score_plain_decompression(self) -> dict[str, float]:
        """Return the error and time of one pass on the decoded patches, which gives no interval."""
        start_time = time.perf_counter()
        outputs = references.plain(self.network, self.decoded).mean
        microseconds = 1e6 * (time.perf_counter() - start_time) / len(outputs)
        return {
            "miss": self.compute_relative_rms(self.true_outputs - outputs),
            "microseconds": microseconds,
        }

    def compute_relative_rms(self, residuals: Array) -> float:
        """Return the root mean square of `residuals`, in units of the true outputs' σ."""
        return float(np.sqrt(np.mean(residuals**2)) / self.true_outputs.std())
