"""Training on a CUDA device, against the CPU."""

import numpy as np
import pytest
import torch

from secondguess.core.checkpoints import NO_CHECKPOINTS, enable_checkpoints
from secondguess.core.problem import Problem
from secondguess.core.registry import METHODS
from secondguess.core.repeats import Repeats
from secondguess.nn import data
from secondguess.nn.graphs import GraphedFunction
from secondguess.nn.sampling import DeviceSampler

METHOD_NAMES = ["ensemble", "dropout", "pair", "pair_couples", "pair_direct", "zigzag", "laplace"]
METHOD_NAMES += ["crossfit", "evidential", "random_priors", "deup", "swag", "vbll"]
VARIANTS = {method: (method, {}) for method in METHOD_NAMES} | {
    density: ("pair", {"density": density}) for density in ("student", "mixture", "hermite")
}
TEST_INPUTS = np.linspace(-1.5, 1.5, 7)[:, None]


@pytest.fixture(autouse=True)
def use_equal_batches(monkeypatch):
    """Make the CPU draw the same batches as a GPU."""
    monkeypatch.setattr(data, "build_sampler", DeviceSampler)


def build_problem(seed):
    rng, conditions = np.random.default_rng(seed), np.arange(200)
    x = rng.uniform(-2, 2, (200, 1))
    y = Repeats((np.sin(2 * x) + rng.normal(0, 0.3, (200, 2))).ravel(), conditions.repeat(2))
    return Problem(x, y, conditions, seed)


def fit_and_predict(method, seeds=(0,), checkpoints=NO_CHECKPOINTS, **overrides):
    """Return the mean and both variances of the first seed's model."""
    module = METHODS.load_module(method)
    defaults = {"epochs": 20, "dropout": 0.05, "device": "cuda", "cuda_graph": True}
    settings = module.Settings(**defaults | overrides)
    weights, *_ = module.fit([build_problem(seed) for seed in seeds], settings, checkpoints)
    prediction = module.predict(weights, TEST_INPUTS, settings)
    return np.stack([prediction[name] for name in ("mean", "aleatoric", "epistemic")])


@pytest.mark.parametrize(("method", "overrides"), VARIANTS.values(), ids=VARIANTS)
def test_graphed_training_matches_the_cpu_and_eager_training(method, overrides):
    graphed = fit_and_predict(method, **overrides)
    expected = fit_and_predict(method, device="cpu", **overrides)
    np.testing.assert_allclose(graphed, expected, atol=5e-3)
    np.testing.assert_array_equal(graphed, fit_and_predict(method, cuda_graph=False, **overrides))


@pytest.mark.filterwarnings("ignore:::torch")  # the compiler's advice and deprecations
@pytest.mark.parametrize(
    ("method", "overrides"),
    [("ensemble", {"dropout": 0}), ("pair", {"dropout": 0}), ("dropout", {})],
)
def test_compiled_training_matches_the_cpu(method, overrides):
    compiled = fit_and_predict(method, compile=True, **overrides)
    expected = fit_and_predict(method, device="cpu", **overrides)
    np.testing.assert_allclose(compiled, expected, atol=0.02)


def test_hmc_samples_the_same_posterior_as_on_the_cpu():
    overrides = {"epochs": None, "dropout": 0}  # rounding makes the trajectories differ
    expected = fit_and_predict("hmc", device="cpu", **overrides)
    np.testing.assert_allclose(fit_and_predict("hmc", **overrides), expected, atol=0.05)


def test_training_does_not_depend_on_other_members():
    stacked = fit_and_predict("pair", seeds=range(3))
    np.testing.assert_allclose(stacked, fit_and_predict("pair"), atol=1e-3)


def test_interrupted_fit_resumes_exactly(monkeypatch, tmp_path):
    expected = fit_and_predict("pair", epochs=40)
    monkeypatch.setenv("SECONDGUESS_CHECKPOINT_SECONDS", "0")
    draw_epochs, start_epochs = DeviceSampler.draw_epochs, []

    def interrupt_once(sampler, epochs):
        start_epochs.append(epochs.start)
        if len(start_epochs) == 3:
            raise KeyboardInterrupt
        return draw_epochs(sampler, epochs)

    monkeypatch.setattr(DeviceSampler, "draw_epochs", interrupt_once)
    directory = tmp_path / "checkpoints"
    with pytest.raises(KeyboardInterrupt), enable_checkpoints(directory, "code") as checkpoints:
        fit_and_predict("pair", checkpoints=checkpoints, epochs=40)
    with enable_checkpoints(directory, "code") as checkpoints:
        actual = fit_and_predict("pair", checkpoints=checkpoints, epochs=40)
    np.testing.assert_array_equal(actual, expected)
    assert start_epochs[3] == start_epochs[2] > 0


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("method", ["pair", "crossfit"])
def test_training_loop_never_synchronises(monkeypatch, method):
    """Check from the sixth block, when all graphs are captured, to the twelfth."""
    call, modes = GraphedFunction.__call__, iter(["default"] * 5 + ["error"] * 6)

    def call_and_set_mode(*arguments):
        call(*arguments)
        torch.cuda.set_sync_debug_mode(next(modes, "default"))

    monkeypatch.setattr(GraphedFunction, "__call__", call_and_set_mode)
    try:
        fit_and_predict(method, epochs=100)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert next(modes, None) is None
