"""Small simulated observations and predictions for tests."""

import numpy as np
import pandas as pd
import xarray as xr

from secondguess.core.observations import build_observations
from secondguess.core.schema import Column, Schema


def make_observations(x, *targets, group=None):
    """Build a dataset from `x` (condition[, input]) and NaN-padded (condition, repeat) values."""
    x = np.reshape(x, (len(x), -1)).astype(float)
    schema = Schema(
        inputs=[Column(name=f"x{i}") for i in range(x.shape[1])],
        targets=[Column(name=f"y{i}") for i in range(len(targets))],
    )
    y = np.column_stack([np.ravel(target) for target in targets]).astype(float)
    return build_observations(
        schema, x, y, np.repeat(np.arange(len(x)), np.shape(targets[0])[1]), group
    )


def simulate_wave(conditions=200, repeats=2, noise=0.3, seed=0):
    """Return x, of shape (condition,), and repeats of sin 2x, of shape (condition, repeat)."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, conditions)
    return x, np.sin(2 * x)[:, None] + rng.normal(0, noise, (conditions, repeats))


def make_inputs(*inputs):
    """Return a table of `inputs`, named as `make_observations` names them."""
    return pd.DataFrame({f"x{i}": values for i, values in enumerate(inputs)})


def make_predictions(mean, aleatoric, epistemic):
    """Return predictions of one target, from scalars or arrays of shape (condition,)."""
    arrays = np.broadcast_arrays(np.asarray(mean, float), aleatoric, epistemic)
    return xr.Dataset(
        {
            name: (("condition", "target"), values[:, None].astype(float))
            for name, values in zip(["mean", "aleatoric", "epistemic"], arrays, strict=True)
        },
        coords={"condition": np.arange(len(mean)), "target": ["y0"]},
    )


def assert_same_data(actual, expected):
    """Assert that two sets of observations differ at most in their sources and notices."""
    actual, expected = (
        observations.drop_vars(["source_row", "source_index"]).assign_attrs(sources=[], notices=[])
        for observations in (actual, expected)
    )
    xr.testing.assert_identical(actual, expected)
