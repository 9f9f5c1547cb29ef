"""The published network baselines, each against an independent answer."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from factories import make_inputs, make_observations, simulate_wave
from scipy import special, stats
from sklearn.neighbors import KernelDensity
from torch.distributions import MultivariateNormal, kl_divergence

from secondguess import fit
from secondguess.core.checkpoints import NO_CHECKPOINTS
from secondguess.core.errors import NotApplicableError
from secondguess.core.problem import VALIDATION_SIZE, Problem
from secondguess.core.repeats import Repeats
from secondguess.core.serialization import get_substate
from secondguess.densities.shapes import from_variables
from secondguess.methods import deup, evidential, random_priors, swag, vbll
from secondguess.methods.deup import density, regression
from secondguess.nn.architecture import NetworkStack
from secondguess.nn.data import Batch
from secondguess.nn.members import Member
from secondguess.nn.mlp import initialise_weights
from secondguess.nn.optimiser import Optimiser
from secondguess.nn.settings import NetworkSettings

GRID = np.linspace(-1.8, 1.8, 30)
CPU = torch.device("cpu")


def make_problem(condition_count=40, group=None):
    """Return a wave whose conditions have one, two or three repeats."""
    x, y = simulate_wave(condition_count, repeats=3)
    indices = np.arange(condition_count)
    y[np.arange(3) > indices[:, None] % 3] = np.nan
    repeats, _ = Repeats.from_measurements(y.ravel(), indices.repeat(3))
    return Problem(x[:, None], repeats, indices if group is None else group, seed=0)


def make_batch(problem):
    """Return all conditions as one member's batch, in which each draws its first repeat."""
    y = problem.y
    columns = problem.x.T, y.count, y.mean, y.scatter, y.deviation[y.offsets]
    return Batch(*(torch.tensor(values[None], dtype=torch.float32) for values in columns))


def simulate_hidden_input():
    """Return a wave with a = 0.09, whose conditions have offsets of variance 0.25."""
    x, y = simulate_wave(600, repeats=3)
    return make_observations(x, y + np.random.default_rng(1).normal(0, 0.5, (600, 1)))


def run_numpy_network(weights, x):
    """Return the (member, output, row) outputs of SiLU networks, and their last hidden layer."""
    layer_count = sum(name.startswith("weight.") for name in weights)
    activations = x.T
    for layer in range(layer_count - 1):
        inputs = weights[f"weight.{layer}"] @ activations + weights[f"bias.{layer}"]
        activations = inputs * special.expit(inputs)
    last = layer_count - 1
    return weights[f"weight.{last}"] @ activations + weights[f"bias.{last}"], activations


# Deep evidential regression

GAMMA, NU, ALPHA, BETA = 0.3, 0.7, 2.5, 0.4
WIDTH = np.sqrt(BETA * (1 + NU) / (ALPHA * NU))


def make_constant_evidential_network():
    raw = [GAMMA, *np.log(np.expm1([NU, ALPHA - 1.1, BETA]))]
    return {"weight.0": np.zeros((1, 4, 1)), "bias.0": np.reshape(raw, (1, 4, 1))}


def compute_evidential_loss(problem, **settings):
    outputs = torch.tensor(make_constant_evidential_network()["bias.0"])
    settings = evidential.Settings(**settings)
    return evidential.compute_loss(lambda x: outputs, make_batch(problem), 0, settings)[0]


def test_evidential_joint_loss_is_the_nll_of_a_multivariate_t():
    problem = make_problem(6)
    expected = [
        -stats.multivariate_t(
            np.full(len(y), GAMMA), BETA / ALPHA * (np.eye(len(y)) + 1 / NU), df=2 * ALPHA
        ).logpdf(y)
        for y in np.split(problem.y.values, problem.y.offsets[1:])
    ]
    np.testing.assert_allclose(compute_evidential_loss(problem, penalty=0), expected, rtol=1e-5)


@pytest.mark.parametrize("variant", ["amini", "meinert"])
def test_evidential_independent_loss_is_the_nll_of_students_t_plus_the_penalty(variant):
    problem = make_problem(6)
    y = problem.y.values[problem.y.offsets]
    error = {"amini": np.abs(y - GAMMA), "meinert": ((y - GAMMA) / WIDTH) ** 2}[variant]
    expected = -stats.t.logpdf(y, 2 * ALPHA, GAMMA, WIDTH) + 0.1 * error * (2 * NU + ALPHA)
    actual = compute_evidential_loss(problem, penalty=0.1, repeats="independent", variant=variant)
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("variant", "aleatoric"),
    [("amini", stats.invgamma.mean(ALPHA, scale=BETA)), ("meinert", WIDTH**2)],
)
def test_evidential_predicts_the_variances_of_its_variant(variant, aleatoric):
    settings = evidential.Settings(variant=variant)
    actual = evidential.predict(make_constant_evidential_network(), np.zeros((1, 1)), settings)
    assert actual["aleatoric"] == pytest.approx(aleatoric)
    assert actual["epistemic"] == pytest.approx(aleatoric / NU)


def test_evidential_predicts_students_t():
    weights = make_constant_evidential_network()
    actual = evidential.predict(weights, np.zeros((1, 1)), evidential.Settings())
    sd = np.sqrt(actual["aleatoric"] + actual["epistemic"])
    quantile = actual["mean"] + sd * from_variables(actual).quantile(0.99)
    assert quantile == pytest.approx(stats.t.ppf(0.99, 2 * ALPHA, GAMMA, WIDTH))


@pytest.mark.parametrize(("method", "members"), [("evidential", 1), ("deup", 2)])
def test_hidden_input_counts_as_epistemic(method, members):
    model = fit(simulate_hidden_input(), method, epochs=40, members=members)
    actual = model.predict(make_inputs(GRID)).mean()
    assert actual["aleatoric"] == pytest.approx(0.09, rel=0.25)
    assert actual["epistemic"] == pytest.approx(0.25, rel=0.25)


# Randomised priors


def test_bootstrap_multiplicities_are_binomial_and_constant_within_groups():
    group = np.arange(6000) // 3 * 7
    counts = random_priors.draw_multiplicities(group, np.random.default_rng(0)).reshape(-1, 3)
    assert (counts == counts[:, :1]).all()
    frequencies = np.bincount(counts[:, 0])[:4] / 2000
    np.testing.assert_allclose(frequencies, stats.binom.pmf(range(4), 2000, 1 / 2000), atol=0.025)


@pytest.mark.parametrize("group", [np.arange(2), np.sqrt(np.arange(300)).astype(int)])
def test_bootstrap_members_share_a_shape_and_validate_on_other_groups(group):
    problem = make_problem(len(group), group)
    members = [random_priors.create_member(problem, i, NetworkSettings()) for i in range(10)]
    assert len({member.shape for member in members}) == 1
    assert len({frozenset(member.training_indices) for member in members}) > 1
    for member in members:
        assert len(member.validation_indices)
        assert set(group[member.training_indices]).isdisjoint(group[member.validation_indices])


def test_bootstrap_limits_the_validation_set():
    member = random_priors.create_member(make_problem(10_000), 0, NetworkSettings())
    assert len(member.validation_indices) == VALIDATION_SIZE


def test_bootstrap_rejects_a_single_group():
    with pytest.raises(NotApplicableError, match="different groups"):
        random_priors.fit([make_problem(5, np.zeros(5, int))], random_priors.Settings())


def test_prior_functions_have_the_size_of_prior_scale():
    rng, settings = np.random.default_rng(0), random_priors.Settings(prior_scale=3)
    x = rng.standard_normal((50, 4))
    priors = [random_priors.draw_prior(4, settings, rng) for _ in range(100)]
    outputs = [run_numpy_network(prior, x)[0] for prior in priors]
    assert np.sqrt(np.mean(np.square(outputs))) == pytest.approx(3, rel=0.3)


def test_priors_are_frozen_and_added_to_the_mean():
    problem = make_problem(100)
    settings = random_priors.Settings(members=3, epochs=150, prior_scale=1)
    (initial,) = random_priors.fit([problem], settings.model_copy(update={"epochs": 1}))
    (weights,) = random_priors.fit([problem], settings)
    prior = get_substate(weights, "prior")
    np.testing.assert_equal(prior, get_substate(initial, "prior"))

    means = sum(run_numpy_network(w, GRID[:, None])[0][:, 0] for w in (weights, prior))
    actual = random_priors.predict(weights, GRID[:, None], settings)
    np.testing.assert_allclose(actual["mean"], means.mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(actual["epistemic"], means.var(axis=0), rtol=1e-3)
    assert np.abs(actual["mean"] - np.sin(2 * GRID)).mean() < 0.15


# SWAG


@pytest.mark.parametrize("rank", [4, 20])
def test_iterate_moments_match_numpy_despite_a_large_offset(rank):
    iterates = (100 + 0.01 * np.random.default_rng(0).standard_normal((9, 2, 3, 1))).astype("f")
    parameter = torch.tensor(iterates[0])
    callback = swag.IterateMoments(
        NetworkStack({"bias.0": parameter}, None, None), None, None, rank
    )
    for iterate in iterates[1:]:
        parameter.copy_(torch.tensor(iterate))
        callback.update_state(0)
    mean, variance, *deviations = callback.get_weights()["bias.0"].numpy().swapaxes(0, 1)

    iterates = iterates.astype(float)
    running_means = iterates.cumsum(axis=0) / np.arange(1, 10).reshape(-1, 1, 1, 1)
    expected_deviations = (iterates - running_means)[1:][-rank:]
    np.testing.assert_allclose(mean, iterates.mean(axis=0), atol=1e-4)
    np.testing.assert_allclose(variance, iterates.var(axis=0), rtol=0.01)
    np.testing.assert_allclose(np.sort(deviations, 0), np.sort(expected_deviations, 0), atol=1e-4)


def test_swag_samples_have_the_diagonal_plus_low_rank_covariance_across_layers():
    rng = np.random.default_rng(0)
    mean, variance, deviations = rng.normal(size=4), rng.random(4), rng.normal(size=(3, 4))
    columns = np.vstack([mean, variance, deviations])[None, :, :, None]
    moments = {"weight.0": columns[:, :, :2], "bias.0": columns[:, :, 2:]}
    networks = swag.sample_networks(moments, swag.Settings(samples=50_000), rng)
    samples = np.hstack([networks["weight.0"], networks["bias.0"]])[..., 0]
    expected = (np.diag(variance) + deviations.T @ deviations / 2) / 2
    np.testing.assert_allclose(samples.mean(axis=0), mean, atol=0.03)
    np.testing.assert_allclose(np.cov(samples.T), expected, atol=0.03)


def test_swag_collects_from_the_pretrained_weights():
    observations, settings = make_observations(*simulate_wave()), {"epochs": 5, "members": 2}
    expected = fit(observations, "ensemble", learning_rate=0.01, **settings)
    actual = fit(observations, "swag", learning_rate=0.01, collection_rate=1e-9, **settings)
    for name in ("mean", "aleatoric", "epistemic"):
        values = [model.predict(make_inputs(GRID))[name] for model in (actual, expected)]
        np.testing.assert_allclose(*values, atol=1e-5)


def test_swag_collects_at_a_constant_rate(monkeypatch):
    rates = []
    monkeypatch.setattr(Optimiser, "step", lambda self, loss, rate: rates.append(float(rate)))
    swag.fit([make_problem()], swag.Settings(epochs=10, collection_epochs=75, collection_rate=0.2))
    assert len(rates) == 85
    assert rates[-50:] == pytest.approx([0.2] * 50)


# Variational last layer


def compute_linear_posterior(weights, problem, settings):
    """Return the mean and covariance of Bayesian linear regression on individual measurements."""
    outputs, hidden = run_numpy_network(weights, problem.x[problem.y.condition])
    design = np.column_stack([hidden[0].T, np.ones(len(problem.y.values))])
    precision = 1 / np.logaddexp(0, outputs[0, 1]) / settings.kl_weight
    prior_precision = np.eye(design.shape[1]) * design.shape[1] / settings.prior_scale
    covariance = np.linalg.inv(design.T * precision @ design + prior_precision)
    return covariance @ design.T @ (precision * problem.y.values), covariance


VBLL_SETTINGS = vbll.Settings(hidden=(6, 5), prior_scale=20, kl_weight=2)


def test_vbll_predicts_the_posterior_of_bayesian_linear_regression(monkeypatch):
    monkeypatch.setattr(vbll, "CHUNK_ROW_COUNT", 16)
    problem, weights = make_problem(), initialise_weights([1, 6, 5, 2], np.random.default_rng(0))
    mean, covariance = compute_linear_posterior(weights, problem, VBLL_SETTINGS)
    design = np.column_stack([run_numpy_network(weights, GRID[:, None])[1][0].T, np.ones(30)])

    solved = vbll.solve_last_layer(weights, problem, VBLL_SETTINGS)
    actual = vbll.predict(solved, GRID[:, None], VBLL_SETTINGS)
    np.testing.assert_allclose(actual["mean"], design @ mean, atol=1e-5)
    np.testing.assert_allclose(actual["epistemic"], np.diag(design @ covariance @ design.T), 1e-4)


def build_variational_networks(problem):
    member = Member(problem, 0, VBLL_SETTINGS, np.zeros(len(problem.x), bool))
    stack = vbll.VariationalPerceptron(VBLL_SETTINGS).build_stack([member], CPU)
    return stack.run_evaluation_pass, stack.parameters


def test_vbll_divergence_matches_torch_distributions():
    networks, parameters = build_variational_networks(make_problem())
    for name in ("triangle", "log_scale"):
        parameters[name].normal_(generator=torch.Generator().manual_seed(0))
    mean = torch.cat([parameters["weight.2"][0, 0], parameters["bias.2"][0, 0]])
    factor = networks.compute_factor()
    expected = kl_divergence(
        MultivariateNormal(mean, scale_tril=factor[0]),
        MultivariateNormal(torch.zeros(6), torch.eye(6) * 20 / 6),
    )
    assert networks.compute_divergence(factor).item() == pytest.approx(expected.item(), rel=1e-5)


def test_vbll_loss_is_stationary_at_the_exact_posterior():
    problem = make_problem()
    networks, parameters = build_variational_networks(problem)
    weights = {name: values.numpy() for name, values in parameters.items()}  # views
    mean, covariance = compute_linear_posterior(weights, problem, VBLL_SETTINGS)

    def compute_max_gradient():
        loss = vbll.compute_loss(networks, make_batch(problem), 0).sum()
        names = "weight.2", "bias.2", "triangle", "log_scale"
        weight, bias, *others = torch.autograd.grad(loss, [parameters[name] for name in names])
        return max(values.abs().max() for values in (weight[:, 0], bias[:, 0], *others))

    for values in parameters.values():
        values.requires_grad_()
    assert compute_max_gradient() > 1
    factor = np.linalg.cholesky(covariance)
    weights["weight.2"][0, 0], weights["bias.2"][0, 0] = mean[:-1], mean[-1]
    weights["triangle"][0] = factor / factor.diagonal() * 6**0.5
    weights["log_scale"][0, 0] = np.log(factor.diagonal())
    assert compute_max_gradient() < 1e-3


def test_vbll_learns_input_dependent_noise():
    x, noise = np.linspace(-2, 2, 400), np.random.default_rng(0).standard_normal((400, 3))
    y = x[:, None] + noise * np.exp(x - 2)[:, None]
    actual = fit(make_observations(x, y), "vbll", epochs=80).predict(make_inputs([-1, 1]))
    np.testing.assert_allclose(actual["aleatoric"].squeeze(), np.exp([-6, -2]), rtol=0.35)


# DEUP


def test_log_density_matches_scikit_learn():
    rng = np.random.default_rng(0)
    x, queries = rng.standard_normal((80, 3)), rng.standard_normal((300, 3))
    expected = KernelDensity(bandwidth="scott").fit(x).score_samples(queries)
    actual = density.compute_log_density(density.fit_density(x, rng), queries)
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_variance_regression_estimates_the_conditional_mean():
    rng = np.random.default_rng(0)
    x = rng.uniform(1000, 1002, (3000, 1))
    squared_error = 1e-4 * np.exp(x[:, 0] - 1000) * rng.chisquare(1, 3000)
    data = regression.VarianceData(x, squared_error, np.arange(3000), seed=0)
    settings = NetworkSettings(epochs=8)
    (weights,) = regression.fit_variance_regressions([data], settings, NO_CHECKPOINTS)
    actual = regression.predict_variance(weights, np.array([[1000.3], [1001.7]]))
    np.testing.assert_allclose(actual, 1e-4 * np.exp([0.3, 1.7]), rtol=0.15)


def test_deup_trains_each_copy_without_the_groups_on_which_it_is_scored(monkeypatch):
    problem, calls = make_problem(60, np.arange(60) // 4), []
    run_predictor = deup._run_predictor

    def record_call(weights, x, settings):
        calls.append((weights["density/centres"], x))
        return run_predictor(weights, x, settings)

    monkeypatch.setattr(deup, "_run_predictor", record_call)
    deup.fit([problem, replace(problem, seed=1)], deup.Settings(epochs=1, members=2, folds=3))
    assert [len(x) for _, x in calls] == [20] * 6
    for training_x, scored_x in calls:
        training, scored = (
            problem.group[np.isin(problem.x[:, 0], x)] for x in (training_x, scored_x)
        )
        assert set(training) == set(problem.group) - set(scored)


def test_deup_detects_the_error_of_a_memorising_predictor():
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((200, 20)), rng.standard_normal((200, 1)).repeat(2, axis=1)
    model = fit(make_observations(x, y), "deup", members=1, epochs=60, early_stopping=False)
    training, new = (model.predict(make_inputs(*v.T)) for v in (x, rng.standard_normal((500, 20))))
    assert ((training["mean"] - y[:, :1]) ** 2).mean() < 0.2
    assert new["epistemic"].mean() == pytest.approx(1 + np.mean(new["mean"].values ** 2), rel=0.3)


def test_deup_without_repeats_reports_the_total_variance_as_epistemic():
    model = fit(make_observations(*simulate_wave(400, repeats=1)), "deup", epochs=40, members=1)
    actual = model.predict(make_inputs(GRID)).mean()
    assert actual["aleatoric"] < 1e-9
    assert actual["epistemic"] == pytest.approx(0.09, rel=0.3)


def test_deup_with_one_repeated_condition_has_its_sample_variance():
    x, y = simulate_wave(30, repeats=8)
    y[1:, 1:] = np.nan
    actual = fit(make_observations(x, y), "deup", epochs=2).predict(make_inputs(GRID))
    np.testing.assert_allclose(actual["aleatoric"], y[0].var(ddof=1), rtol=1e-6)


def test_deup_needs_four_groups():
    with pytest.raises(NotApplicableError, match=r"at least 4 .* there are 3"):
        deup.fit([make_problem(9, np.arange(9) // 3)], deup.Settings())
    (weights,) = deup.fit([make_problem(4)], deup.Settings(folds=2, epochs=2))
    assert np.isfinite(deup.predict(weights, GRID[:, None], deup.Settings())["epistemic"]).all()


def test_vbll_does_not_depend_on_the_default_data_type():
    problem, settings = make_problem(), vbll.Settings(epochs=2, hidden=(4,))
    (expected,) = vbll.fit([problem], settings)
    torch.set_default_dtype(torch.float64)
    try:
        (weights,) = vbll.fit([problem], settings)
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_equal(weights, expected)
