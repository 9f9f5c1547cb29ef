"""The batched training loop, against plain torch and against members trained separately."""

import numpy as np
import pytest
import torch
from factories import make_inputs, make_observations, simulate_wave

from secondguess import fit
from secondguess.core.problem import Problem
from secondguess.core.repeats import Repeats
from secondguess.nn import packing
from secondguess.nn.architecture import Perceptron
from secondguess.nn.likelihoods import compute_mixture_moments
from secondguess.nn.members import Member
from secondguess.nn.mlp import PooledDropout, initialise_weights
from secondguess.nn.objective import GAUSSIAN_OBJECTIVE, Objective
from secondguess.nn.optimiser import compute_rate_factor
from secondguess.nn.packing import pack_stacks
from secondguess.nn.settings import NetworkSettings
from secondguess.nn.trainer import train_networks

CPU = torch.device("cpu")


def build_problem(seed=0, condition_count=64, scale=1):
    """Return a problem with three repeats per condition, and four conditions per group."""
    x, y = simulate_wave(condition_count, repeats=3, seed=seed)
    repeats = Repeats(scale * y.ravel(), np.repeat(np.arange(condition_count), 3))
    return Problem(x[:, None], repeats, np.arange(condition_count) // 4, seed)


def test_train_networks_matches_a_plain_torch_loop():
    settings = NetworkSettings(
        members=3, hidden=(8,), epochs=20, batch_size=32, early_stopping=False, device="cpu"
    )
    problem = build_problem(1)
    _, stacked = train_networks([build_problem(0), problem], GAUSSIAN_OBJECTIVE, settings)

    member = Member(problem, 2, settings)
    initial = initialise_weights([1, 8, 2], member.rng)
    network = torch.nn.Sequential(torch.nn.Linear(1, 8), torch.nn.SiLU(), torch.nn.Linear(8, 2))
    for layer, linear in enumerate(network[::2]):
        linear.weight.data = torch.tensor(initial[f"weight.{layer}"][0]).float()
        linear.bias.data = torch.tensor(initial[f"bias.{layer}"][0, :, 0]).float()
    batches = []
    while len(batches) < member.shape.step_count:
        batches += list(indices := member.draw_batch_indices(member.shape.epochs_per_callback))
        member.rng.random(indices.shape)  # the variates that select repeats

    optimiser = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.99), weight_decay=0.01)
    x, y = torch.tensor(problem.x).float(), torch.tensor(problem.y.values).float().view(-1, 3)
    for step, rows in enumerate(batches):
        optimiser.param_groups[0]["lr"] = 0.01 * compute_rate_factor(step, len(batches))
        mean, raw_variance = network(x[rows]).split(1, dim=1)
        sd = torch.nn.functional.softplus(raw_variance).sqrt()
        loss = -2 * torch.distributions.Normal(mean, sd).log_prob(y[rows]) * sd.detach()
        optimiser.zero_grad()
        loss.mean().backward()
        optimiser.step()

    assert np.abs(stacked["weight.1"][2] - initial["weight.1"][0]).max() > 0.05
    for layer, linear in enumerate(network[::2]):
        np.testing.assert_allclose(stacked[f"weight.{layer}"][2], linear.weight.data, atol=1e-5)


def test_dropout_and_early_stopping_do_not_depend_on_the_stack(monkeypatch):
    settings = NetworkSettings(members=2, epochs=60, dropout=0.2)
    problems = [build_problem(seed, condition_count=64 + seed) for seed in range(3)]
    stacked = train_networks(problems, GAUSSIAN_OBJECTIVE, settings)
    monkeypatch.setattr(packing, "MAX_STACK_ACTIVATIONS", {"cpu": 1, "cuda": 1})
    separate = train_networks(problems, GAUSSIAN_OBJECTIVE, settings)
    for actual, expected in zip(stacked, separate, strict=True):
        for name in actual:
            np.testing.assert_allclose(actual[name], expected[name], atol=1e-4)


def test_train_networks_isolates_a_diverged_member():
    settings = NetworkSettings(epochs=10)
    problems = [build_problem(scale=1e19), build_problem(1)]
    diverged, actual = train_networks(problems, GAUSSIAN_OBJECTIVE, settings)
    (expected,) = train_networks([build_problem(1)], GAUSSIAN_OBJECTIVE, settings)
    assert np.isnan(diverged["weight.0"]).all()
    np.testing.assert_allclose(actual["weight.0"], expected["weight.0"], atol=1e-5)


def test_train_networks_halves_a_stack_that_runs_out_of_memory():
    settings = NetworkSettings(members=5, epochs=5, dropout=0.1)
    (expected,) = train_networks([build_problem()], GAUSSIAN_OBJECTIVE, settings)

    def compute_loss_with_memory_limit(network, batch, beta):
        if len(batch.x) > 2:
            raise torch.OutOfMemoryError
        return GAUSSIAN_OBJECTIVE.loss(network, batch, beta)

    objective = Objective(compute_loss_with_memory_limit)
    (actual,) = train_networks([build_problem()], objective, settings)
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, atol=1e-5)


def test_members_have_independent_weights_batches_and_masks():
    members = [Member(build_problem(), index, NetworkSettings()) for index in range(2)]
    first, second = (initialise_weights([1, 8, 2], member.rng)["weight.0"] for member in members)
    assert (first != second).all()
    assert (members[0].draw_batch_indices(1) != members[1].draw_batch_indices(1)).mean() > 0.9

    dropout = PooledDropout(0.25, 64 * 64, [member.rng for member in members], CPU)
    masks, next_masks = dropout(torch.ones(2, 64, 64)), dropout(torch.ones(2, 64, 64))
    assert masks.mean() == pytest.approx(1, abs=0.03)
    for independent in ((masks[0], masks[1]), (masks, next_masks)):
        assert torch.ne(*independent).float().mean() == pytest.approx(2 * 0.25 * 0.75, abs=0.03)


@pytest.mark.parametrize("seed", range(5))
def test_member_validates_on_whole_groups_excluded_from_training(seed):
    problem = build_problem(seed)
    member = Member(problem, 0, NetworkSettings())
    training, validation = member.training_indices, member.validation_indices
    assert len(validation) == 16
    assert set(member.draw_batch_indices(3).ravel()) == set(range(64)) - set(validation)
    assert not set(problem.group[validation]) & set(problem.group[training])


def test_early_stopping_prevents_overfitting_to_noise():
    rng = np.random.default_rng(0)
    noise = make_observations(rng.normal(size=(80, 6)), rng.normal(size=(80, 1)))
    with_stopping, without_stopping = (
        fit(noise, "ensemble", early_stopping=is_enabled).predict(noise)["aleatoric"].mean()
        for is_enabled in (True, False)
    )
    assert without_stopping < 0.2
    assert 0.6 < with_stopping < 1.4


def test_mixture_moments_follow_the_law_of_total_variance():
    moments = compute_mixture_moments(torch.tensor([1.0, -1.0]), torch.tensor([0.1, 0.1]) ** 2)
    assert (moments["aleatoric"] + moments["epistemic"]).sqrt() == pytest.approx(1.005, abs=1e-4)
    assert moments["aleatoric"] == pytest.approx(0.01)


def test_fit_and_predict_restore_the_thread_count():
    torch.set_num_threads(2)
    fit(make_observations(*simulate_wave()), epochs=1).predict(make_inputs([0.0]))
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    assert thread_count == 2


def test_pack_stacks_respects_the_memory_limit():
    def get_stack_sizes(condition_count, hidden):
        problem = build_problem(condition_count=condition_count)
        members = [Member(problem, index, NetworkSettings(batch_size=16)) for index in range(16)]
        return [
            len(stack)
            for stack in pack_stacks(members, Perceptron(NetworkSettings(hidden=hidden)), 1, CPU)
        ]

    assert get_stack_sizes(64, (64, 64)) == [16]
    assert get_stack_sizes(64, (1024, 1024, 1024)) == [2] * 8
    assert max(get_stack_sizes(1_000_000, (64, 64))) == 8


def test_pack_stacks_keeps_large_cross_validation_folds_in_one_stack():
    problem, folds = build_problem(condition_count=500_000), np.arange(500_000) % 5
    members = [Member(problem, i, NetworkSettings(), folds == i % 5) for i in range(20)]
    assert len(list(pack_stacks(members, Perceptron(NetworkSettings()), 1, CPU))) == 1
