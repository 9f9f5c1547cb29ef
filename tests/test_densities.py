"""Non-Gaussian predictions, from each likelihood through to the scores and the intervals."""

import numpy as np
import pandas as pd
import pytest
import scoringrules
import torch
import xarray as xr
from factories import make_inputs, make_observations, make_predictions
from scipy import integrate, stats

from secondguess import covariance_operator, distribution, fit, fit_density, interval, load, score
from secondguess.cli import main
from secondguess.core.errors import UserError
from secondguess.core.observations import select_conditions
from secondguess.datasets.sources import shaped
from secondguess.densities.kernels import Student
from secondguess.densities.mixture import Mixture
from secondguess.densities.shapes import as_variables, from_variables, select_shape_names
from secondguess.model.operator import integrate_covariance
from secondguess.nn.likelihoods import build_likelihood

NON_GAUSSIAN_DENSITIES = ["student", "mixture", "hermite"]


@pytest.fixture(params=["gaussian", *NON_GAUSSIAN_DENSITIES])
def likelihood(request):
    return build_likelihood(request.param, component_count=3, term_count=5)


def draw_outputs(likelihood, member_count=2, row_count=3):
    """Return random (member, output, row) network outputs for `likelihood`."""
    shape = (member_count, likelihood.output_count, row_count)
    return torch.tensor(np.random.default_rng(0).normal(0, 0.7, shape))


def make_shaped_predictions(mixture, epistemic_fraction=0.3):
    """Return predictions of one target whose distribution at each condition is `mixture`."""
    variance = mixture.sd**2
    aleatoric, epistemic = (1 - epistemic_fraction) * variance, epistemic_fraction * variance
    shape_variables = {
        name: (("condition", "target"), values[:, None])
        for name, values in as_variables(mixture).items()
    }
    return make_predictions(mixture.mean, aleatoric, epistemic).assign(shape_variables)


def simulate_train_test(shape, condition_count=3000, **settings):
    """Return two halves of a data set from the source `shaped`."""
    source_settings = shaped.Settings(shape=shape, conditions=condition_count, **settings)
    observations = shaped.load([], source_settings)
    is_train = np.arange(condition_count) < condition_count / 2
    return select_conditions(observations, is_train), select_conditions(observations, ~is_train)


def test_likelihood_nll_matches_its_predictive_density(likelihood):
    outputs, y = draw_outputs(likelihood), np.array([[-1, 0.3, 50], [2, 0, -4]])
    expected = -likelihood.compute_nll(outputs, torch.tensor(y))
    actual = likelihood.build_distribution(outputs).log_density(y)
    np.testing.assert_allclose(actual, expected, rtol=1e-9)


def test_pooled_mixture_closed_forms_match_numerical_integration(likelihood):
    members = likelihood.build_distribution(draw_outputs(likelihood))
    mixture = members.pooled().take(1)
    assert mixture.density(0.4) == pytest.approx(members.density(0.4)[:, 1].mean())

    def compute_integral(function, lower=-np.inf, upper=np.inf):
        return integrate.quad(function, lower, upper)[0]

    assert mixture.mean == pytest.approx(compute_integral(lambda y: y * mixture.density(y)))
    variance = compute_integral(lambda y: (y - mixture.mean) ** 2 * mixture.density(y))
    assert mixture.sd**2 == pytest.approx(variance)
    assert mixture.cdf(0.4) == pytest.approx(compute_integral(mixture.density, upper=0.4))
    crps = compute_integral(lambda y: mixture.cdf(y) ** 2, upper=2)
    crps += compute_integral(lambda y: (1 - mixture.cdf(y)) ** 2, lower=2)
    assert mixture.mean_distance(2) - mixture.half_gini() == pytest.approx(crps, rel=1e-6)
    points, weights = mixture.quadrature(16)
    assert weights @ (points - mixture.mean) ** 2 == pytest.approx(mixture.sd**2, rel=1e-3)
    assert stats.kstest(mixture.sample(3000, seed=0), mixture.cdf).pvalue > 0.01


def test_shape_round_trips_through_variables(likelihood):
    mixture = likelihood.build_distribution(draw_outputs(likelihood)).pooled()
    restored = from_variables(as_variables(mixture)).affine(mixture.mean, mixture.sd)
    np.testing.assert_allclose(restored.log_density([0, 1, 2]), mixture.log_density([0, 1, 2]))


def test_scores_of_student_and_gaussian_mixture_match_scipy_and_scoringrules():
    rng = np.random.default_rng(0)
    y, (location, scale) = rng.normal(0, 2, (50, 1)), rng.uniform(0.5, 2, (2, 50, 3))
    degrees_of_freedom, weight = rng.uniform(2.5, 9, (50, 1)), rng.dirichlet([1, 1, 1], 50)
    observations = make_observations(np.arange(50), y)

    reference = stats.t(degrees_of_freedom, location[:, :1], scale[:, :1])
    kernel = Student(degrees_of_freedom[..., None])
    student = Mixture(np.ones((50, 1)), location[:, :1], scale[:, :1], kernel)
    predictions = make_shaped_predictions(student)
    scores = score(predictions, observations).squeeze()
    lower, upper = reference.interval(0.9)
    assert scores["nll"] == pytest.approx(-reference.logpdf(y).mean())
    assert scores["crps"] == pytest.approx(scoringrules.crps_t(y, *reference.args).mean(), rel=1e-6)
    assert (scores["below_90"], scores["above_90"]) == ((y < lower).mean(), (y > upper).mean())
    expected = scoringrules.interval_score(y[:, 0], lower[:, 0], upper[:, 0], 0.1).mean()
    assert scores["interval_score_90"] == pytest.approx(expected)
    np.testing.assert_allclose(interval(predictions).to_dataarray(), [lower, upper])

    scores = score(make_shaped_predictions(Mixture(weight, location, scale)), observations)
    expected = scoringrules.crps_mixnorm(y[:, 0], location, scale, weight).mean()
    assert scores["crps"].item() == pytest.approx(expected, rel=1e-6)


def test_interval_is_gaussian_in_rows_without_a_shape():
    bimodal = Mixture(*np.array([[[0.5, 0.5]] * 2, [[-1.0, 1]] * 2, [[0.2, 0.2]] * 2]))
    predictions = make_shaped_predictions(bimodal)
    shape_variables = predictions[select_shape_names(predictions)]
    predictions = predictions.assign(shape_variables.where(predictions["condition"] == 0))
    expected = [bimodal.quantile(0.95)[0], stats.norm.ppf(0.95) * bimodal.sd[1]]
    np.testing.assert_allclose(interval(predictions)["upper"].squeeze(), expected)


@pytest.mark.parametrize(("level", "invalid"), [(0, "0"), ([0.5, 1.5], "1.5"), (np.nan, "nan")])
def test_quantile_names_an_invalid_level(level, invalid):
    with pytest.raises(UserError, match=f"above 0 and below 1, got {invalid}"):
        Mixture(np.ones(1), np.zeros(1), np.ones(1)).quantile(level)


@pytest.mark.parametrize("effect", [0, 0.4])
@pytest.mark.parametrize("shape", shaped.SHAPES)
def test_true_density_matches_the_simulated_data(shape, effect):
    settings = shaped.Settings(shape=shape, effect=effect, conditions=300, repeats=1)
    observations, offsets = shaped.load([], settings), np.linspace(-12, 0, 400)
    pit_values = [
        np.trapezoid(shaped.compute_true_density(x, y + offsets, settings), offsets)
        for x, y in np.c_[observations["x"].values[:60, 0], observations["y"].values[:60, 0]]
    ]
    assert stats.kstest(pit_values, "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    ("density", "shape"), [("student", "heavy"), ("mixture", "bimodal"), ("hermite", "skewed")]
)
def test_pair_with_matching_density_improves_nll_and_separates_variances(density, shape):
    # An effect above 0.2 would merge the two modes.
    train, test = simulate_train_test(shape, effect=0.2 if shape == "bimodal" else 0.3)
    model = fit(train, "pair", density=density, epochs=50)
    baseline = fit(train, "pair", density="gaussian", epochs=50)
    scores = score(model.predict(test), test).squeeze()
    baseline_scores = score(baseline.predict(test), test).squeeze()
    assert scores["nll"] < baseline_scores["nll"] - 0.02
    assert scores["aleatoric_ratio"] == pytest.approx(1, abs=0.25)
    assert scores["epistemic_ratio"] == pytest.approx(1, abs=0.45)

    row = pd.DataFrame({"x": [2.0]})
    covariance = integrate_covariance(covariance_operator(model, row, "y"))
    assert covariance == pytest.approx(model.predict(row)["covariance"].item(), rel=0.2)


@pytest.mark.parametrize("density", NON_GAUSSIAN_DENSITIES)
def test_shape_is_invariant_to_units_other_rows_and_saving(density, tmp_path):
    rng = np.random.default_rng(0)
    x, y = rng.uniform(-2, 2, 80), rng.exponential(1, (80, 3))
    y[::2, 1:] = np.nan  # unequal repeat counts
    settings, inputs = {"density": density, "epochs": 5, "members": 2}, make_inputs([-1, 1])
    model = fit(make_observations(x, y), "pair", **settings)
    expected = model.predict(inputs)

    rescaled_model = fit(make_observations(x, 1000 * y - 1e6), "pair", **settings)
    rescaled_interval = (interval(rescaled_model.predict(inputs)) + 1e6) / 1000
    xr.testing.assert_allclose(rescaled_interval, interval(expected), atol=1e-3)

    last_rows = model.predict(make_inputs([*[1e3] * 700, -1, 1])).to_dataarray()[:, -2:]
    np.testing.assert_allclose(last_rows, expected.to_dataarray(), rtol=1e-6)

    model.save(tmp_path / "model")
    xr.testing.assert_identical(load(tmp_path / "model").predict(inputs), expected)


def test_pair_rejects_a_sampling_estimator_for_a_non_gaussian_density():
    observations = make_observations([0, 1], [[0, 1], [1, 2]])
    with pytest.raises(UserError, match="needs the estimator 'quadrature'"):
        fit(observations, "pair", density="hermite", estimator="printed")


def test_crossfit_interval_is_skewed_only_near_the_training_data(tmp_path):
    train, test = simulate_train_test("skewed", 1000)
    model = fit(train, members=1, epochs=60)
    scores = score(model.predict(test), test).squeeze()
    assert 0.03 < scores["below_90"] < 0.07
    assert 0.03 < scores["above_90"] < 0.07

    model_path, input_path, output_path = (tmp_path / n for n in ("model", "in.csv", "out.csv"))
    model.save(model_path)
    input_path.write_text("x\n0.5\n60\n")
    main(["predict", str(model_path), str(input_path), "--out", str(output_path)])
    rows = pd.read_csv(output_path)
    near_ratio, far_ratio = (rows["y_upper"] - rows["y_mean"]) / (rows["y_mean"] - rows["y_lower"])
    assert near_ratio == pytest.approx(2.744 / 1.645, rel=0.2)  # that of the gamma distribution
    assert far_ratio == pytest.approx(1, abs=0.1)
    mixture = distribution(model.predict(rows[["x"]]).squeeze("target"))
    np.testing.assert_allclose(mixture.cdf(rows["y_upper"]), 0.95)


def test_score_of_a_shape_is_equal_by_row_and_by_condition():
    train, test = simulate_train_test("skewed", 100)
    model = fit(train, "pair", density="hermite", epochs=5)
    by_row = score(model.predict(test["x"].values[test["condition_of"]]), test)
    by_condition = score(model.predict(test), test)
    xr.testing.assert_allclose(by_row[["nll", "crps"]], by_condition[["nll", "crps"]])


def test_crossfit_predicts_no_shape_for_gaussian_noise():
    train, test = simulate_train_test("gaussian", 600)
    assert not select_shape_names(fit(train, members=1, epochs=100).predict(test))


@pytest.mark.parametrize(
    ("density", "true_distribution"),
    [
        ("hermite", stats.gamma(3, 1e6, 0.01)),
        ("hermite", stats.dweibull(3)),
        ("student", stats.t(4)),
    ],
)
def test_fit_density_recovers_the_true_distribution(density, true_distribution):
    train, test = true_distribution.rvs((2, 2000), random_state=0)
    estimate = fit_density(train, density)
    assert np.mean(true_distribution.logpdf(test) - estimate.log_density(test)) < 0.02
    assert stats.kstest(test, estimate.cdf).statistic < 0.04


@pytest.mark.parametrize("sample", [[1, 2], [3] * 20, [*range(20), np.nan], np.ones((20, 2))])
def test_fit_density_rejects_an_invalid_sample(sample):
    with pytest.raises(UserError, match="the sample"):
        fit_density(sample)
