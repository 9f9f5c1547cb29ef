"""The stored keys of models and stores. A failure here means that the file format has changed."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from factories import make_observations, simulate_wave

from secondguess import fit, load
from secondguess.core import serialization
from secondguess.core.dependencies import is_dependency_missing
from secondguess.core.serialization import flatten_state, get_substate

RELEASED = Path(__file__).with_name("released")
RELEASED_MODELS = sorted(path.parent.name for path in RELEASED.glob("*/model.json"))


def read_description(directory):
    return json.loads((directory / "model.json").read_text())


def read_arrays(directory):
    return safetensors.numpy.load_file(directory / "weights.safetensors")


def test_key_tables_hold_the_released_keys():
    tables = {
        name: list(table.values())
        for name, table in vars(serialization).items()
        if name.endswith("_KEYS")
    }
    assert tables == {
        "SCALING_KEYS": ["x_centre", "x_scale", "y_centre", "y_scale", "x_log_scale"],
        "CONDITION_COUNTS_KEYS": ["keys", "counts"],
        "EXTRAPOLATION_KEYS": ["ends", "slope_variances", "familiar_doubt", "error_per_doubt"],
        "FOREST_KEYS": ["roots", "children", "features", "values"],
        "RECALIBRATION_KEYS": ["noise", "error", "moved", "moved_back"],
        "SUPPORT_KEYS": ["lower", "upper", "is_inferred", "transform", "power", "offset"],
        "BATCH_VARIANCE_KEYS": [
            *("constant", "noise_ratio", "undetected_fraction", "counted_fraction", "batch_count")
        ],
        "DIAGNOSIS_KEYS": ["figures", "warning"],
        "FORECAST_KEYS": ["by_repeats", "by_conditions", "rough"],
    }


def test_save_writes_the_released_keys_outside_the_methods_weights(tmp_path):
    model = fit(make_observations(*simulate_wave(60)), "gp", recalibrate=0.3)
    model.save(tmp_path)
    description, recalibration = read_description(tmp_path), model.recalibrations["y0"]
    assert set(description) == {
        *("format_version", "versions", "seed", "data_sha256", "suspects", "training_seconds"),
        *("device", "method", "settings", "schema", "recalibrations", "weights_sha256"),
        *("supports", "batch_variances"),
    }
    assert description["schema"] == {
        "inputs": [{"name": "x0", "unit": "", "log": False, "categories": []}],
        "targets": [{"name": "y0", "unit": "", "log": False, "categories": []}],
    }
    assert description["recalibrations"]["y0"] == {
        "noise": recalibration.aleatoric_scale,
        "error": recalibration.epistemic_scale,
        "moved": recalibration.transfer_scale,
        "moved_back": 0,
    }
    assert {key for key in read_arrays(tmp_path) if not key.startswith("0/method/")} == {
        *("0/scaling/x_centre", "0/scaling/x_scale", "0/scaling/y_centre", "0/scaling/y_scale"),
        *("0/scaling/x_log_scale", "register/keys", "register/counts"),
    }
    assert load(tmp_path).recalibrations == model.recalibrations


@pytest.mark.parametrize("name", RELEASED_MODELS)
def test_method_writes_the_weight_keys_of_its_released_model(name):
    description = read_description(RELEASED / name)
    if is_dependency_missing(description["method"]):
        pytest.skip(f"needs the package {description['method']}")
    x, y = simulate_wave(20)
    if name == "crossfit_shaped":  # a shape is stored only for noise that is clearly not Gaussian
        x, y = simulate_wave(200, noise=0)
        y = y + np.random.default_rng(0).lognormal(size=y.shape)
    (weights,) = fit(
        make_observations(x, y), description["method"], **description["settings"]
    ).weights
    forest_keys = {key for key in weights if key.startswith(("mean_forest/", "variance_forest/"))}
    optional_keys = {"loss_curve", "chains/transitions"}  # no prediction reads them
    assert set(weights) - forest_keys - optional_keys == set(load(RELEASED / name).weights[0])


def test_get_substate_inverts_flatten_state():
    array = np.ones(1)
    state = flatten_state(mean=flatten_state(kernel={"scale": array}), mean_2={"bias": array})
    assert list(state) == ["mean/kernel/scale", "mean_2/bias"]
    assert get_substate(state, "mean") == {"kernel/scale": array}
    assert get_substate(state, "noise") == {}
