"""A user's backbone on a GPU."""

import numpy as np
import pytest
import torch
import xarray as xr
from torch import nn

import secondguess


class RecurrentBackbone(nn.Module):
    def __init__(self, input_shape):
        super().__init__()
        self.recurrent = nn.GRU(input_shape[0], 8, batch_first=True)

    def forward(self, x):
        return self.recurrent(x.mT)[0].mean(dim=1)


def build_convolutional_backbone(input_shape):
    layers = nn.Conv1d(input_shape[0], 8, 5), nn.BatchNorm1d(8), nn.SiLU(), nn.Dropout(0.05)
    return nn.Sequential(*layers, nn.Flatten())


@pytest.mark.parametrize("backbone", [build_convolutional_backbone, RecurrentBackbone])
def test_backbone_trains_reproducibly_without_the_global_generator(backbone):
    rng = np.random.default_rng(0)
    amplitude, centre = rng.uniform(0, 4, 800), rng.uniform(6, 14, (800, 1, 1))
    x = amplitude[:, None, None] * np.exp(-((np.arange(20) - centre) ** 2) / 4)
    y = rng.normal(amplitude[:, None, None], 0.3, (800, 2, 1))
    settings = {"device": "cuda", "cuda_graph": True, "members": 2, "epochs": 60}
    predictions = []
    for global_seed in (1, 2):
        torch.manual_seed(global_seed)
        state = torch.cuda.get_rng_state()
        model = secondguess.fit(x[200:], y[200:], "pair", backbone=backbone, **settings)
        assert model.record["device"] == "cuda"
        assert torch.cuda.get_rng_state().equal(state)
        predictions.append(model.predict(x[:200]))
    xr.testing.assert_allclose(*predictions, atol=1e-3)
    assert np.sqrt(np.mean((predictions[0]["mean"][:, 0] - amplitude[:200]) ** 2)) < 0.3
