"""Torch tensors in place of arrays."""

import numpy as np
import torch
import xarray as xr

from secondguess import Regressor, fit_density, score
from secondguess.methods._base import parse_weights
from secondguess.methods._prediction import Prediction


def test_method_may_return_tensors_that_require_grad():
    tensor = torch.tensor([1.0, 2.0], dtype=torch.bfloat16, requires_grad=True)
    (weights,) = parse_weights([{"bias": tensor}], 1, "plugin")
    prediction = Prediction.from_variables(
        dict.fromkeys(["mean", "aleatoric", "epistemic"], tensor), 2, "plugin"
    )
    np.testing.assert_array_equal([weights["bias"], prediction.mean], [[1, 2], [1, 2]])


def test_score_accepts_tensors_that_require_grad():
    arrays = np.random.default_rng(0).uniform(1, 2, (3, 50))
    mean, std, y = torch.tensor(arrays, requires_grad=True)
    xr.testing.assert_identical(score((mean, std), y), score(tuple(arrays[:2]), arrays[2]))


def test_regressor_accepts_tensors_that_require_grad():
    x = torch.linspace(0, 1, 20, requires_grad=True)[:, None]
    mean = Regressor("gp").fit(x, 2 * x[:, 0]).predict(x)
    np.testing.assert_allclose(mean, np.linspace(0, 2, 20), atol=0.01)


def test_fit_density_accepts_a_tensor_in_inference_mode():
    sample = np.random.default_rng(0).normal(size=100)
    tensor = torch.tensor(sample, requires_grad=True)
    with torch.inference_mode():
        density = fit_density(tensor, size=1)
    np.testing.assert_array_equal(density.scale, fit_density(sample, size=1).scale)
