"""The paper's theorems and Figure 2, on trained models that cannot distinguish x from −x.

Each input stands for two equally likely conditions, so the exact values are averages over the two.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr
from scipy.stats import norm

from secondguess.datasets.sources import symmetric
from secondguess.experiments._base import ExperimentResult, StudyArtifacts
from secondguess.experiments._claims import Claim
from secondguess.experiments._paper import PAIR_AND_BASELINES
from secondguess.metrics.pointwise import flag_chebyshev_violations
from secondguess.model.model import Model
from secondguess.model.operator import compute_operator, covariance_operator, integrate_covariance

X = (np.arange(120) + 0.5) * symmetric.X_MAX / 120
SIGNS = np.array([1, -1])
POINTS = pd.DataFrame({"|x|": X})
OPERATOR_X = 1.5
CHEBYSHEV_BETA = 0.5
HISTOGRAM_PAIR_COUNT = 1_000_000
HISTOGRAM_BIN_COUNT = 30


def run_experiment(artifacts: StudyArtifacts) -> ExperimentResult:
    """Return the theorems' claims and figure data, from the symmetric data sets in `artifacts`."""
    settings = symmetric.Settings.parse(artifacts.get_observations("symmetric").attrs["settings"])
    mean, sd = symmetric.compute_true_moments(SIGNS[:, None] * X, settings)
    truth = xr.Dataset(
        {"true_mean": (("sign", "condition"), mean), "true_sd": (("sign", "condition"), sd)},
        coords={"sign": SIGNS},
    )
    methods = [*PAIR_AND_BASELINES, "pair_couples"]
    noisy = artifacts.predict_profiles("symmetric", "random", methods, POINTS).squeeze("target")
    noise_free = artifacts.predict_profiles("symmetric_exact", "random", ["pair", "zigzag"], POINTS)
    trials = artifacts.load_trials("symmetric", "random", "pair")
    operators = [_compare_operators(trial.model, settings) for trial in trials]

    claims = [
        *_build_moment_claims(noisy, truth),
        _build_histogram_claim(settings, artifacts.study.seeds),
        *_build_network_operator_claims(operators),
        *_build_noise_free_claims(noise_free.squeeze("target"), truth),
        *_build_chebyshev_claims(noisy.sel(method_name="pair"), truth),
    ]
    return ExperimentResult(
        claims={artifacts.get_label("symmetric"): claims},
        figure_data={"profiles": noisy.merge(truth), "operator": operators[0]},
    )


def _average_by_seed(values: xr.DataArray) -> xr.DataArray:
    return values.mean([dim for dim in values.dims if dim != "seed"], skipna=False)


def _build_moment_claims(profiles: xr.Dataset, truth: xr.Dataset) -> Iterator[Claim]:
    pair, couples = (profiles.sel(method_name=method) for method in ("pair", "pair_couples"))
    exact_epistemic = _average_by_seed(truth["true_mean"].var("sign"))
    exact_total = exact_epistemic + _average_by_seed(truth["true_sd"] ** 2)
    mean_errors = pair["mean"] - truth["true_mean"].mean("sign")
    yield Claim(
        "Theorem 2.2",
        "The mean is the average of the true means.",
        "RMS distance from it ÷ the exact total σ",
        (_average_by_seed(mean_errors**2) / exact_total) ** 0.5,
        (-np.inf, 0.1),
    )
    yield Claim(
        "Theorem 2.2",
        "The variance is the aleatoric variance plus the variance of the true means.",
        "variance ÷ exact",
        _average_by_seed(pair["variance"]) / exact_total,
    )
    yield Claim(
        "Theorem 2.4",
        "The second measurement's marginal is calibrated too.",
        "its variance and squared shift ÷ exact",
        _average_by_seed(pair["second_variance"] + pair["second_shift"]) / exact_total,
    )
    yield Claim(
        "Theorem 2.5",
        "The covariance is the variance of the true means.",
        "cov ÷ exact",
        _average_by_seed(pair["covariance"]) / exact_epistemic,
    )
    yield Claim(
        "Theorem 2.6",
        "Trained on couples, the covariance is the total variance.",
        "cov ÷ the exact total",
        _average_by_seed(couples["covariance"]) / exact_total,
    )


def _compare_operators(model: Model, settings: symmetric.Settings) -> xr.Dataset:
    """Return the `learnt` and `exact` operators at `OPERATOR_X`, with integrals as attributes."""
    point = pd.DataFrame({"|x|": [OPERATOR_X]})
    learnt = covariance_operator(model, point, "y")
    exact = _compute_exact_operator(learnt, settings)
    return xr.Dataset(
        {"learnt": learnt, "exact": exact},
        attrs={
            "at": OPERATOR_X,
            "learnt_integral": integrate_covariance(learnt),
            "learnt_covariance": model.predict(point)["covariance"].item(),
            "exact_integral": integrate_covariance(exact),
            "exact_covariance": symmetric.compute_true_moments(OPERATOR_X * SIGNS, settings)[
                0
            ].var(),
        },
    )


def _compute_exact_operator(grid: xr.DataArray, settings: symmetric.Settings) -> xr.DataArray:
    """Return the covariance of the two true densities, on the coordinates of `grid`."""
    mean, sd = symmetric.compute_true_moments(OPERATOR_X * SIGNS, settings)
    return grid.copy(data=np.cov(norm.pdf(grid["y1"].values[:, None], mean, sd), ddof=0))


def _build_operator_claim(
    model_description: str, estimates: list[xr.DataArray], exact_operators: list[xr.DataArray]
) -> Claim:
    return Claim(
        "Theorem 3.2",
        f"The operator is the covariance of the true densities: for {model_description}.",
        f"‖Σ − exact‖ ÷ ‖exact‖ at |x| = {OPERATOR_X}",
        [
            np.linalg.norm(estimate - exact) / np.linalg.norm(exact)
            for estimate, exact in zip(estimates, exact_operators, strict=True)
        ],
        (-np.inf, 0.25),
    )


def _build_histogram_claim(settings: symmetric.Settings, seeds: list[int]) -> Claim:
    """Test Theorem 3.2 on a histogram of many pairs, which is calibrated for any density."""
    estimates = []
    for rng in map(np.random.default_rng, seeds):
        x = OPERATOR_X * rng.choice(SIGNS, HISTOGRAM_PAIR_COUNT)
        y = rng.normal(*symmetric.compute_true_moments(x, settings), size=(2, HISTOGRAM_PAIR_COUNT))
        edges = np.histogram_bin_edges(y, HISTOGRAM_BIN_COUNT)
        density, *_ = np.histogram2d(y[0], y[1], [edges, edges], density=True)
        centres = (edges[1:] + edges[:-1]) / 2
        estimates.append(compute_operator(xr.DataArray(density, {"y1": centres, "y2": centres})))
    exact_operators = [_compute_exact_operator(estimate, settings) for estimate in estimates]
    return _build_operator_claim("a histogram of a million pairs", estimates, exact_operators)


def _build_network_operator_claims(operators: list[xr.Dataset]) -> Iterator[Claim]:
    yield _build_operator_claim(
        "a Gaussian network, which can only approximate a mixture",
        [operator["learnt"] for operator in operators],
        [operator["exact"] for operator in operators],
    )
    yield Claim(
        "Proposition 3.3",
        "The operator's double integral is the covariance.",
        "∬ Σ y₁y₂ on a grid ÷ cov by quadrature",
        [
            operator.attrs["learnt_integral"] / operator.attrs["learnt_covariance"]
            for operator in operators
        ],
        (0.95, 1.05),
    )


def _build_noise_free_claims(profiles: xr.Dataset, truth: xr.Dataset) -> Iterator[Claim]:
    exact_epistemic = _average_by_seed(truth["true_mean"].var("sign"))
    model_descriptions = {
        "pair": "a Gaussian network",
        "zigzag": "a deterministic one (Eq. 18), which cannot be calibrated where it errs",
    }
    for method, description in model_descriptions.items():
        yield Claim(
            "Corollary 3.4",
            f"Without noise, couples give the variance of the true means: for {description}.",
            "cov ÷ exact",
            _average_by_seed(profiles["covariance"].sel(method_name=method)) / exact_epistemic,
        )


def _build_chebyshev_claims(pair: xr.Dataset, truth: xr.Dataset) -> Iterator[Claim]:
    mean_errors = pair["mean"] - truth["true_mean"]
    violations = xr.apply_ufunc(
        flag_chebyshev_violations, mean_errors, pair["epistemic"], CHEBYSHEV_BETA
    )
    yield Claim(
        "Corollary A.1",
        "The covariance is the expected squared error of the mean.",
        "cov ÷ true squared error",
        _average_by_seed(pair["covariance"]) / _average_by_seed(mean_errors**2),
    )
    yield Claim(
        "Corollary A.1",
        "The error exceeds √(cov/β) at most β of the time.",
        f"fraction of violations at β = {CHEBYSHEV_BETA}",
        _average_by_seed(violations),
        (-np.inf, CHEBYSHEV_BETA),
    )
