"""The contract of every method that is built on the shared training loop."""

import numpy as np
import pytest
from factories import make_inputs, make_observations, simulate_wave

from secondguess import fit
from secondguess.core.errors import UserError
from secondguess.core.registry import METHODS
from secondguess.methods._base import load_method
from secondguess.nn.settings import NetworkSettings

NETWORK_METHODS = [
    name
    for name in METHODS.list_names()
    if issubclass(load_method(name).settings_type, NetworkSettings)
]
FAST_SETTINGS = {"hmc": {"warm_up": 2, "samples": 4, "max_samples": 4}}

pytestmark = pytest.mark.parametrize("method", NETWORK_METHODS)


def fit_wave(method, **settings):
    observations = make_observations(*simulate_wave())
    return fit(observations, method, **settings, **FAST_SETTINGS.get(method, {}))


def test_fit_trains_distinct_members(method):
    (weights,) = fit_wave(method, members=3, epochs=2).weights
    networks_per_member = len(weights["weight.1"]) // 3
    assert len(np.unique(weights["weight.1"][::networks_per_member], axis=0)) == 3


def test_predict_applies_no_training_dropout(method):
    model = fit_wave(method, dropout=0.5, epochs=5)
    predictions = model.predict(make_inputs([0.3] * 200)).to_dataarray().dropna("variable")
    assert (predictions == predictions.isel(condition=0)).all()


def test_fit_raises_on_divergence(method):
    with pytest.raises(UserError, match="diverged"):
        fit_wave(method, learning_rate=1e20, epochs=10)
