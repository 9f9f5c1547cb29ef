"""Collect the loss curves that a fit's models hold among their weights."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from secondguess.core.loss_curve import get_loss_curve
from secondguess.model.model import Model
from secondguess.pipeline.stages._training import ModelKey

COLUMNS = ["step", "training_loss", "held_out_loss"]


def collect_loss_curves(models: Mapping[ModelKey, Model]) -> xr.Dataset:
    """Return `COLUMNS` by seed, fold, target and point, or no variables if no model has a curve.

    A shorter curve is padded with NaN, as is one without a held-out loss.
    """
    curves = {
        (*key, target.name): curve
        for key, model in models.items()
        for target, weights in zip(model.schema.targets, model.weights, strict=True)
        if (curve := get_loss_curve(weights)) is not None
    }
    if not curves:
        return xr.Dataset()
    labels = [list(dict.fromkeys(names)) for names in zip(*curves, strict=True)]
    values = np.full((*map(len, labels), max(map(len, curves.values())), len(COLUMNS)), np.nan)
    for key, curve in curves.items():
        values[tuple(map(list.index, labels, key))][: len(curve), : curve.shape[1]] = curve
    coords = dict(zip(("seed", "fold", "target"), labels, strict=True))
    return xr.Dataset(
        {name: ([*coords, "point"], values[..., index]) for index, name in enumerate(COLUMNS)},
        coords,
    )
