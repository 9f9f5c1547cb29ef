"""A user's network as the backbone of each method that accepts one."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from sklearn.base import clone
from torch import nn

import secondguess
from secondguess.core.backbones import BACKBONE_METHODS
from secondguess.core.checkpoints import Checkpoint, CheckpointStore
from secondguess.core.errors import UserError
from secondguess.core.registry import METHODS
from secondguess.methods._base import load_method
from secondguess.model.fitting import fit_model, fit_models, parse_method_settings

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 2, 8))
Y = X.mean(axis=(1, 2))[:, None, None] + RNG.normal(0, 0.1, (40, 2, 1))
BACKBONE_SOURCE = """
from pathlib import Path
from torch import nn
Path("executed").touch()
def build(input_shape):
    return nn.Sequential(nn.Flatten(), nn.LazyLinear(4))
"""


def build_backbone(input_shape, dropout=0.3):
    layers = nn.Conv1d(input_shape[0], 3, 3), nn.BatchNorm1d(3), nn.SiLU(), nn.Dropout(dropout)
    return nn.Sequential(*layers, nn.Flatten())


def fit(backbone=build_backbone, method="pair", **settings):
    return secondguess.fit(X, Y, method, backbone=backbone, **{"epochs": 3} | settings)


def get_state(model, name):
    return model.weights[0][f"backbone/state/{name}"]


@pytest.mark.parametrize("method", BACKBONE_METHODS)
def test_prediction_is_independent_of_other_rows_and_survives_saving(method, tmp_path):
    model = fit(method=method, members=2, **({"samples": 4} if method == "dropout" else {}))
    expected = model.predict(X)
    assert all(np.isfinite(values).all() for values in expected.values())
    np.testing.assert_allclose(model.predict(X[7:8])["mean"], expected["mean"][7:8], atol=1e-6)
    model.save(tmp_path / "model")
    loaded = secondguess.load(tmp_path / "model", backbone=build_backbone)
    xr.testing.assert_identical(loaded.predict(X), expected)


def test_only_the_listed_methods_accept_a_backbone():
    for method in {"crossfit", "gp", "laplace", "zigzag"}:
        with pytest.raises(UserError, match="`backbone` applies only to the methods pair, "):
            fit(method=method)
    assert set(BACKBONE_METHODS) <= set(METHODS.list_names())
    assert all("backbone" in load_method(m).settings_type.model_fields for m in BACKBONE_METHODS)


def test_convolutional_pair_model_recovers_the_true_variances():
    def build_pooled(input_shape):
        layers = nn.Conv1d(1, 4, 5), nn.BatchNorm1d(4), nn.SiLU(), nn.AdaptiveAvgPool1d(1)
        return nn.Sequential(*layers, nn.Flatten())

    rng = np.random.default_rng(0)
    amplitude, centre = rng.uniform(0, 4, 1500), rng.uniform(6, 14, (1500, 1, 1))
    x = amplitude[:, None, None] * np.exp(-((np.arange(20) - centre) ** 2) / 4)
    y = rng.normal(rng.normal(amplitude, 0.6)[:, None, None], 0.3, (1500, 2, 1))
    model = secondguess.fit(x[300:], y[300:], "pair", backbone=build_pooled)
    predictions = model.predict(x[:300]).squeeze("target")
    assert np.sqrt(np.mean((predictions["mean"] - amplitude[:300]) ** 2)) < 0.15
    assert predictions["aleatoric"].mean() == pytest.approx(0.3**2, rel=0.3)
    assert predictions["epistemic"].mean() == pytest.approx(0.6**2, rel=0.3)


def test_fit_neither_reads_nor_advances_the_global_generator():
    predictions = []
    for global_seed in (1, 2):
        state = torch.manual_seed(global_seed).get_state()
        predictions.append(fit(method="dropout", samples=3).predict(X))
        assert torch.get_rng_state().equal(state)
    xr.testing.assert_identical(*predictions)


def test_member_is_independent_of_its_stack():
    observations = secondguess.read_table(X, Y)
    settings = parse_method_settings("pair", {"backbone": build_backbone, "epochs": 3})
    (alone,) = fit_models([(observations, 1)], "pair", settings)
    other, stacked = fit_models([(observations, 0), (observations, 1)], "pair", settings)
    xr.testing.assert_allclose(alone.predict(X), stacked.predict(X), atol=1e-4)
    assert np.abs(get_state(other, "0.weight") - get_state(alone, "0.weight")).max() > 0.1


def test_interrupted_fit_resumes_exactly(tmp_path, monkeypatch):
    observations, settings = (
        secondguess.read_table(X, Y),
        {"backbone": build_backbone, "epochs": 60},
    )
    store, save, saves = CheckpointStore(tmp_path, interval_seconds=0), Checkpoint.save_if_due, []

    def save_and_interrupt(*arguments, is_final):
        save(*arguments, is_final=is_final)
        saves.append(is_final)
        if len(saves) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save_if_due", save_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit_model(observations, "pair", 0, settings, checkpoints=store)
    resumed = fit_model(observations, "pair", 0, settings, checkpoints=store)
    resumed_saves = saves.copy()
    expected = fit_model(observations, "pair", 0, settings).predict(X)
    assert saves == 2 * resumed_saves  # so no epoch ran twice
    xr.testing.assert_identical(resumed.predict(X), expected)


def test_batch_norm_sees_each_training_batch_once_and_no_validation_batch():
    def build_normaliser(input_shape):
        return nn.Sequential(nn.BatchNorm1d(2, momentum=1.0), nn.Flatten())

    x = X[:32] + np.array([[0], [5]])
    standardised = (x - x.mean()) / x.std()
    settings = {"method": "pair", "backbone": build_normaliser, "epochs": 7}
    model = secondguess.fit(x, Y[:32], early_stopping=False, **settings)
    expected_mean = standardised.mean(axis=(0, 2))
    np.testing.assert_allclose(get_state(model, "0.running_mean")[0], expected_mean, atol=1e-5)
    assert get_state(model, "0.num_batches_tracked") == 7
    assert get_state(secondguess.fit(x, Y[:32], **settings), "0.num_batches_tracked") <= 7


def test_backbone_dropout_is_active_in_prediction_only_for_mc_dropout():
    def build_without_dropout(input_shape):
        return build_backbone(input_shape, dropout=0.0)

    for method, settings in {"ensemble": {"members": 1}, "dropout": {"dropout": 1e-9}}.items():
        model = fit(method=method, **settings)
        active = model.predict(X)
        object.__setattr__(model.settings, "backbone", build_without_dropout)
        inactive = model.predict(X)
        assert (inactive["epistemic"] < 1e-12).all()
        assert active.equals(inactive) if method == "ensemble" else active["epistemic"].min() > 1e-7


class UnusualBackbone(nn.Module):
    """Has each kind of state that is not a plain trainable parameter."""

    def __init__(self, input_shape):
        super().__init__()
        self.frozen = nn.Linear(8, 8).requires_grad_(False)
        self.recurrent, self.unused = nn.LSTM(8, 4, batch_first=True), nn.Linear(2, 2)
        self.lazy = nn.Sequential(nn.LazyLinear(4), nn.LazyBatchNorm1d())
        self.first, self.tied = nn.Linear(4, 4), nn.Linear(4, 4)
        self.tied.weight = self.first.weight
        self.gain = nn.Parameter(torch.tensor(1.0))
        self.unregistered = torch.randn(8)
        self.register_buffer("order", torch.randperm(8))
        self.register_buffer("mask", torch.tensor([0, 0, 0, -torch.inf]))
        self.register_buffer("step_count", torch.tensor(2**40))

    def forward(self, x):
        if self.training:
            self.step_count = self.step_count + 1
        x = self.frozen(x.mul_(self.unregistered)[..., self.order])
        x = self.lazy(self.recurrent(x)[0][:, -1])
        return self.gain * (self.tied(self.first(x)) + self.mask).softmax(dim=1)


def test_unusual_state_is_trained_and_restored(tmp_path):
    short, long = (fit(UnusualBackbone, epochs=n, early_stopping=False) for n in (1, 4))
    assert get_state(long, "step_count") == 2**40 + 4
    np.testing.assert_array_equal(
        get_state(short, "frozen.weight"), get_state(long, "frozen.weight")
    )
    for name in ("recurrent.weight_ih_l0", "lazy.0.weight", "first.weight", "gain"):
        assert np.abs(get_state(short, name) - get_state(long, name)).max() > 1e-4
    long.save(tmp_path / "model")
    loaded = secondguess.load(tmp_path / "model", backbone=UnusualBackbone)
    xr.testing.assert_identical(loaded.predict(X), long.predict(X))


def test_shared_instance_is_copied_for_each_member():
    module = build_backbone((2, 8)).double()
    initial_state = {name: values.clone() for name, values in module.state_dict().items()}
    model = fit(lambda input_shape: module, "ensemble", members=2)
    torch.testing.assert_close(dict(module.state_dict()), initial_state, rtol=0, atol=0)
    assert np.ptp(get_state(model, "0.weight"), axis=0).max() > 1e-4


def test_table_with_parameter_free_backbone_supports_input_errors_and_the_operator():
    table = pd.DataFrame({"a": X[:, 0, 0], "kind": ["p", "q"] * 20})
    shapes = set()
    model = secondguess.fit(
        table, Y, "pair", epochs=3, backbone=lambda s: shapes.add(s) or nn.Tanh()
    )
    assert shapes == {(3,)}
    assert (model.predict(table, input_sd={"a": 0.1})["input_var"] > 0).all()
    operator = secondguess.covariance_operator(model, table[:1], "y")
    assert np.isfinite(operator).all()


@pytest.mark.parametrize(
    ("backbone", "message"),
    [
        (nn.Flatten(), "not an instance of Flatten"),
        ("network.py", "expected a function or FILE.py:name"),
        ("missing.py:build", "there is no file"),
        (f"{__file__}:missing", "defines no function 'missing'"),
        (lambda shape: None, "expected a torch.nn.Module, not NoneType"),
        (lambda: nn.Flatten(), r"input_shape=\(2, 8\): TypeError"),
        (lambda shape: nn.Conv1d(2, 4, 3), r"shape \(3, feature\), not \(3, 4, 6\)"),
        (lambda shape: nn.LSTM(8, 4), "not tuple"),
        (lambda shape: nn.Linear(5, 4), r"batch of shape \(3, 2, 8\).*RuntimeError"),
    ],
)
def test_invalid_backbone_is_rejected(backbone, message):
    with pytest.raises(UserError, match=message):
        fit(backbone)


def test_batch_norm_with_batches_of_one_is_rejected():
    with pytest.raises(UserError, match=r"shape \(1, 2, 8\) in training mode"):
        fit(lambda shape: nn.Sequential(nn.Flatten(), nn.BatchNorm1d(16)), batch_size=1)


def test_saved_model_does_not_execute_its_backbone_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("network.py").write_text(BACKBONE_SOURCE)
    model = fit("network.py:build")
    model.save("model")
    assert json.loads(Path("model/model.json").read_text())["settings"]["backbone"] == (
        "network.py:build"
    )
    Path("executed").unlink()
    Path("network.py").write_text(BACKBONE_SOURCE + "# a new version, which is not yet imported")
    with pytest.raises(UserError, match=r"fitted with the backbone 'network\.py:build'"):
        secondguess.load("model")
    assert not Path("executed").exists()
    with pytest.raises(UserError, match="differs from the trained one"):
        secondguess.load("model", backbone=build_backbone)
    assert (
        secondguess.load("model", backbone="network.py:build").predict(X).equals(model.predict(X))
    )


def test_backbone_file_does_not_depend_on_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("network.py").write_text(BACKBONE_SOURCE)
    model = fit("network.py:build")
    expected = model.predict(X)
    Path("other").mkdir()
    monkeypatch.chdir("other")
    Path("network.py").write_text("raise RuntimeError('a different file was executed')")
    assert model.predict(X).equals(expected)


@pytest.mark.parametrize("name", ["pair", "gp"])
def test_load_rejects_a_backbone_for_a_model_without_one(name):
    with pytest.raises(UserError, match="was fitted without a backbone"):
        secondguess.load(Path(__file__).parent / "released" / name, backbone=build_backbone)


def test_unfinished_training_is_reported_beside_too_few_repeats():
    y = X.mean(axis=(1, 2))
    model = secondguess.fit(X, y, "ensemble", backbone=build_backbone, members=1, epochs=2)
    model.weights[0]["loss_curve"] = np.array([[0, 2.0], [50, 1.0], [100, 0.0]])
    training_warning, repeats_warning = model.get_warnings()
    assert "still improving" in training_warning
    assert "are repeats" in repeats_warning


def test_regressor_accepts_a_backbone():
    regressor = clone(secondguess.Regressor("pair", {"epochs": 3}, backbone=build_backbone))
    mean = regressor.fit(X.repeat(2, axis=0), Y.ravel()).predict(X)
    np.testing.assert_array_equal(mean, fit().predict(X)["mean"][:, 0])
