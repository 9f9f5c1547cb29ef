"""One-pass propagation against 32 samples, on fields compressed by real lossy codecs."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from secondguess.core.arrays import Floats
from secondguess.core.errors import UserError
from secondguess.core.files import slugify_name
from secondguess.core.progress import track_progress
from secondguess.core.stores import convert_to_dataset
from secondguess.datasets.base import load_source
from secondguess.datasets.compression import list_codecs
from secondguess.datasets.fields import FieldSettings
from secondguess.experiments._base import CaptionedTable, ExperimentResult, StudyArtifacts
from secondguess.experiments._claims import Claim
from secondguess.experiments._propagation import (
    BASELINE,
    CORRELATED,
    PLAIN,
    evaluate_propagators,
    round_trip_field,
)

CLAIMS_DATASET = "sea_surface"
NETWORKS = ["tanh, 1 layer", "relu, 3 layers", "silu, 3 layers"]
MIN_RELEVANT_ERROR = 0.01  # compression matters if it moves the output by this fraction of its σ

SCORE_COLUMNS = ["coverage", "scale", "scaled_coverage", "relative_score", "miss"]
COST_COLUMNS = ["microseconds", "speed_up", "kilobytes", "samples"]
STORAGE_COLUMNS = ["bits", "metadata", "plain_miss"]
SCORES_CAPTION = (
    "Means over the codecs, rates and seeds at which compression matters. Coverage is of the "
    "output on the uncompressed field, by nominal 90% intervals; scaled, it is after one factor "
    "fitted on the calibration period. The interval score is after that factor, over that of 32 "
    "samples. The error of the mean is from the output on the uncompressed field, and the "
    "propagation's own is from the mean of many samples; both are in the output's σ."
)
COSTS_CAPTION = (
    "On one core, for each patch, from its restored values to the output's mean and variance. The "
    "memory is the peak of the arrays allocated meanwhile."
)
CODECS_CAPTION = (
    "The scores are of “correlated”, as means over networks and seeds. Compression matters if "
    f"plain decompression moves the output by {MIN_RELEVANT_ERROR:.0%} of its σ. Metadata is "
    "everything in the store but the field and its land mask, as a fraction of the float32 field."
)

# column: (statement, measure, upper limit)
UPPER_LIMITS = {
    "relative_score": ("They score no worse than 32 samples.", "highest ratio", 1),
    "miss": ("The mean errs little.", "highest error ÷ σ", 0.05),
    "own_miss": ("The propagation adds little to that error.", "highest own error ÷ σ", 0.05),
    "metadata": ("The metadata are small.", "highest fraction", 0.01),
}


def run_experiment(artifacts: StudyArtifacts) -> ExperimentResult:
    """Return the scores, costs and claims of propagation, on every data set in `artifacts`."""
    rows = [row for name in artifacts.study.datasets for row in _evaluate_dataset(artifacts, name)]
    runs = _add_comparisons(pd.DataFrame(rows))
    has_claims = (runs["way"] == CORRELATED) & runs["matters"] & (runs["dataset"] == CLAIMS_DATASET)
    return ExperimentResult(
        claims={CLAIMS_DATASET: list(_build_claims(runs[has_claims]))},
        tables=_build_tables(runs),
        figure_data={"runs": convert_to_dataset(runs)},
    )


def _evaluate_dataset(artifacts: StudyArtifacts, dataset: str) -> Iterator[dict[str, object]]:
    """Yield a row for each codec, network, seed and propagation method."""
    field, settings = _load_field(artifacts, dataset)
    trials = {network: artifacts.load_trials(dataset, "random", network) for network in NETWORKS}
    store_directory = artifacts.output_directory / "fields" / slugify_name(dataset)
    for codec in track_progress(f"compressing {dataset}", list_codecs(settings)):
        store_path = store_directory / f"{slugify_name(str(codec))}.zarr"
        sizes, periods = round_trip_field(field, codec, settings.conditions, store_path)
        labels = {"dataset": artifacts.get_label(dataset), "codec": str(codec), "kind": codec.name}
        for network in NETWORKS:
            for seed, trial in zip(artifacts.study.seeds, trials[network], strict=True):
                for row in evaluate_propagators(trial.model, periods, seed):
                    yield labels | {"network": network, "seed": seed} | sizes | row


def _load_field(artifacts: StudyArtifacts, dataset: str) -> tuple[Floats, FieldSettings]:
    entry = artifacts.study.datasets[dataset]
    source = load_source(entry.source)
    if source.load_field is None:
        raise UserError(f"the source {entry.source!r} of data set {dataset!r} has no field")
    settings = source.settings_type.parse(entry.settings)
    assert isinstance(settings, FieldSettings)
    return source.load_field(settings), settings


def _add_comparisons(runs: pd.DataFrame) -> pd.DataFrame:
    """Return `runs` with columns that compare each run with the baseline and plain decoding."""
    group_ids = runs.groupby(["dataset", "codec", "network", "seed"], sort=False).ngroup()

    def broadcast_column(method: str, column: str) -> pd.Series:
        return runs[column].where(runs["way"] == method).groupby(group_ids).transform("first")

    compared = runs.assign(
        relative_score=runs["score"] / broadcast_column(BASELINE, "score"),
        speed_up=broadcast_column(BASELINE, "microseconds") / runs["microseconds"],
        plain_miss=broadcast_column(PLAIN, "miss"),
    )
    codec_errors = compared.groupby(["dataset", "codec"])["plain_miss"].transform("mean")
    return compared.assign(matters=codec_errors >= MIN_RELEVANT_ERROR)


def _build_tables(runs: pd.DataFrame) -> dict[str, CaptionedTable]:
    relevant_runs, correlated_runs = runs[runs["matters"]], runs[runs["way"] == CORRELATED]
    scores = _average_runs(
        relevant_runs, ["dataset", "network", "way"], [*SCORE_COLUMNS, "own_miss"]
    )
    costs = _average_runs(runs, ["network", "way"], COST_COLUMNS)
    codecs = _average_runs(
        correlated_runs, ["dataset", "codec", "matters"], STORAGE_COLUMNS + SCORE_COLUMNS
    )
    return {
        "propagation": CaptionedTable(
            scores, "Each propagation method, on the test period", SCORES_CAPTION
        ),
        "propagation_costs": CaptionedTable(costs, "The cost of each method", COSTS_CAPTION),
        "codecs": CaptionedTable(codecs, "Each codec and rate", CODECS_CAPTION),
    }


def _average_runs(runs: pd.DataFrame, keys: list[str], columns: list[str]) -> pd.DataFrame:
    return runs.groupby(keys, sort=False)[columns].mean(skipna=False).reset_index()


def _build_claims(runs: pd.DataFrame) -> Iterator[Claim]:
    """Yield claims on each seed's worst case over a codec's rates and networks, and on speed."""
    for codec, codec_runs in runs.groupby("kind", sort=False):
        minima, maxima = (codec_runs.groupby("seed").agg(extreme) for extreme in ("min", "max"))
        for label, extremes in (("lowest", minima), ("highest", maxima)):
            yield Claim.from_requirement(
                "Intervals cover the uncompressed output.",
                f"{codec}: {label} coverage",
                extremes["scaled_coverage"],
                (0.9, 0.94),
            )
        for column, (statement, measure, limit) in UPPER_LIMITS.items():
            yield Claim.from_requirement(
                statement, f"{codec}: {measure}", maxima[column], (-np.inf, limit)
            )
    for network, network_runs in runs.groupby("network", sort=False):
        yield Claim.from_requirement(
            "One pass is 5 times as fast as 32 samples.",
            f"{network}: median ratio",
            network_runs.groupby("seed")["speed_up"].median(),
            (5, np.inf),
        )
