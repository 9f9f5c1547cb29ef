"""Which scores are proper, and how uninformative models win on two metrics that are not."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from secondguess.core.summaries import compute_mean_and_sd
from secondguess.densities.shapes import as_variables
from secondguess.experiments._base import CaptionedTable, ExperimentResult, StudyArtifacts, Trial
from secondguess.metrics.properness import (
    PARAMETRIC_SCORES,
    SIMPLEX_SCORES,
    Properness,
    check_proper,
)
from secondguess.metrics.scoring import score_predictions
from secondguess.nn.density_estimation import fit_density

TRUE_PROBABILITIES = np.array([0.2, 0.3, 0.5])
GRID_DIVISIONS = 90  # of each side of the simplex
DATASET, SPLIT, BASELINE = "barrel", "5-fold", "gaussian"
PROPERNESS_CAPTION = (
    "The slope and the least curvature are those of the expected score, at the truth shown. A "
    "proper score has no slope there. Where one fails, the better report scores lower than the "
    "truth."
)
UNINFORMATIVE_CAPTION = (
    "Neither uninformative model uses the inputs. One always predicts the distribution of all "
    "training measurements. The other gives an enormous variance at nine conditions in ten, and "
    "almost none at the tenth. The coverage error is the distance from 0.9. Lower is better "
    "throughout. Each seed's first fold is scored."
)


def run_experiment(artifacts: StudyArtifacts) -> ExperimentResult:
    """Return the example scores' properness, and uninformative models' scores in `artifacts`."""
    return ExperimentResult(
        tables={
            "proper": _build_properness_table(),
            "gamed": _build_uninformative_table(artifacts),
        },
        figure_data={"simplex": _compute_expected_scores()},
    )


def _build_properness_table() -> CaptionedTable:
    checks = {
        name: check_proper(rule, truths=[TRUE_PROBABILITIES])
        for name, rule in SIMPLEX_SCORES.items()
    }
    checks |= {name: check_proper(*arguments) for name, arguments in PARAMETRIC_SCORES.items()}
    rows = [_build_properness_row(name, properness) for name, properness in checks.items()]
    return CaptionedTable(pd.DataFrame(rows), "Which scores are proper", PROPERNESS_CAPTION)


def _build_properness_row(name: str, properness: Properness) -> dict[str, Any]:
    return {
        "score": name,
        "verdict": "proper" if properness else f"fails {properness.failed}",
        "truth": _format_parameters(properness.truth),
        "slope": round(properness.slope, 4),
        "curvature": round(properness.curvature, 4),
        "better": _format_parameters(properness.better),
        "gain": np.nan if properness else properness.gain,
    }


def _format_parameters(parameters: Any) -> str:
    if parameters is None:
        return ""
    return ", ".join(f"{value:.2f}".replace("-", "−") for value in parameters)


def _compute_expected_scores() -> xr.Dataset:
    """Return each score's expected value, on a grid of reports inside the simplex."""
    grid = [
        (i, j, GRID_DIVISIONS - i - j)
        for i in range(1, GRID_DIVISIONS)
        for j in range(1, GRID_DIVISIONS - i)
    ]
    reports, outcomes = np.array(grid) / GRID_DIVISIONS, np.arange(len(TRUE_PROBABILITIES))
    expected_scores = [
        [np.dot(TRUE_PROBABILITIES, rule(report, outcomes)) for report in reports]
        for rule in SIMPLEX_SCORES.values()
    ]
    return xr.Dataset(
        {
            "expected": (("score", "point"), expected_scores),
            "report": (("point", "outcome"), reports),
            "truth": ("outcome", TRUE_PROBABILITIES),
        },
        {"score": list(SIMPLEX_SCORES)},
    )


def _build_uninformative_table(artifacts: StudyArtifacts) -> CaptionedTable:
    by_seed = [_score_models(trial) for trial in artifacts.load_trials(DATASET, SPLIT, BASELINE)]
    scores = xr.concat(by_seed, "seed").isel(target=0)
    scores["coverage_error"] = abs(scores["coverage_90"] - 0.9)
    rows = []
    for model in scores.indexes["model"]:
        row = {"dataset": artifacts.get_label(DATASET), "model": model}
        for metric in ("ence", "coverage_error", "nll", "crps", "pair_nll"):
            row |= compute_mean_and_sd(metric, scores[metric].sel(model=model).values)
        rows.append(row)
    return CaptionedTable(
        pd.DataFrame(rows), "Uninformative models that win", UNINFORMATIVE_CAPTION
    )


def _score_models(trial: Trial) -> xr.Dataset:
    """Return the test metrics of the trained model and of two that ignore the inputs, by model."""
    trained_predictions = trial.model.predict(trial.test)
    ones = xr.ones_like(trained_predictions["mean"])
    marginal = fit_density(trial.train["y"].values[:, 0])
    variances = dict.fromkeys(["aleatoric", "epistemic"], marginal.sd**2 / 2)
    constants = {"mean": marginal.mean, **variances} | as_variables(marginal)
    is_every_tenth = xr.DataArray(np.arange(len(ones)) % 10 == 0, dims="condition")
    extreme_factors = xr.where(is_every_tenth, 1e-6, 1e6)
    by_model = {
        f"pair, {BASELINE}": trained_predictions,
        "ignores the inputs": xr.Dataset({name: value * ones for name, value in constants.items()}),
        "all or nothing": xr.Dataset(
            {"mean": marginal.mean * ones}
            | {name: variance * ones * extreme_factors for name, variance in variances.items()}
        ),
    }
    scores = [score_predictions(predictions, trial.test) for predictions in by_model.values()]
    return xr.concat(scores, xr.Variable("model", list(by_model)))
