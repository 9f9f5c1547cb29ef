"""Lossy storage of a field in zarr, with the statistics of its compression error.

The statistics describe an original patch given the decoded one. In a smooth patch, neighbouring
cells have correlated rounding errors; in a rough one, the errors are independent. Patches are
therefore classified by roughness, and each class has a separate Gaussian error model.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numcodecs
import numpy as np
import xarray as xr
from scipy.ndimage import distance_transform_edt

from secondguess.core.arrays import Floats, Indices
from secondguess.core.dependencies import require_package
from secondguess.core.errors import UserError
from secondguess.core.stores import open_store, write_store
from secondguess.core.variables import Description
from secondguess.datasets.fields import FieldSettings

FIELD_DIMS = ("time", "y", "x")
DESCRIPTIONS = {
    "field": Description("Compressed field", "unit of the field"),
    "sea": Description("Whether the cell has a value"),
    "error": Description("Model of the compression error", "1 for slopes, else the field's"),
}
LOSSLESS_COMPRESSOR = numcodecs.Zstd(9)
MAX_CLASS_COUNT = 8
MIN_CLASS_SIZE = 100  # patches
RIDGE_STRENGTH = 10  # in patches; it keeps the slope on a rare pattern near zero


class Codec(NamedTuple):
    """A lossy codec: `name` is a key of `FieldSettings`, and `setting` is one of its values."""

    name: str
    setting: float

    def __str__(self) -> str:
        return f"{self.name} {self.setting:g}"

    def build_encoding(self) -> dict[str, Any]:
        """Return the zarr encoding that applies this codec to a float32 array."""
        if self.name == "zfp":
            require_package("zfpy", "the codec zfp")
            from numcodecs.zfpy import ZFPY

            return {"compressors": [ZFPY(tolerance=self.setting)]}
        if self.name == "bitround":
            rounding = numcodecs.BitRound(int(self.setting))
        else:
            offset = -128 * self.setting  # so that values around zero share their high bytes
            rounding = numcodecs.FixedScaleOffset(offset, 1 / self.setting, "<f4", astype="<i4")
        return {"filters": [rounding, numcodecs.Shuffle(4)], "compressors": [LOSSLESS_COMPRESSOR]}


def list_codecs(settings: FieldSettings) -> list[Codec]:
    """Return one codec for each value that `settings` lists."""
    return [
        *(Codec("quantise", step_size) for step_size in settings.quantise),
        *(Codec("bitround", bit_count) for bit_count in settings.bitround),
        *(Codec("zfp", tolerance) for tolerance in settings.zfp),
    ]


def write_field(
    field: Floats, codec: Codec, path: Path, extra_variables: xr.Dataset | None = None
) -> None:
    """Write the (time, y, x) `field` through `codec` to a zarr store at `path`.

    The store holds the variable `field`, and without loss the mask `sea` and any `extra_variables`.
    """
    filled_field = np.array([_fill_land(frame) for frame in field], np.float32)
    variables = {"field": (FIELD_DIMS, filled_field), "sea": (FIELD_DIMS, np.isfinite(field))}
    single_chunk = {"chunks": field.shape}
    encoding = {"field": codec.build_encoding() | single_chunk, "sea": single_chunk}
    write_store(xr.Dataset({**variables, **(extra_variables or {})}), path, encoding, DESCRIPTIONS)


def read_field(path: Path) -> tuple[Floats, xr.Dataset]:
    """Return the decoded (time, y, x) field at `path`, with NaN on land, and extra variables."""
    store = open_store(path).load()
    return store["field"].where(store["sea"]).values, store.drop_vars(["field", "sea"])


def count_stored_bytes(directory: Path) -> int:
    """Return the total size of the files below `directory`: a store, or one of its variables."""
    return sum(file.stat().st_size for file in directory.rglob("*") if file.is_file())


def _fill_land(frame: Floats) -> Floats:
    """Replace each NaN of the (y, x) `frame` by the nearest finite value.

    Codecs accept no NaN, and ZFP would spread the jump to a constant fill value over its block.
    """
    is_land = ~np.isfinite(frame)
    nearest_indices = distance_transform_edt(is_land, return_distances=False, return_indices=True)
    return frame[tuple(nearest_indices)]


class PatchClassStatistics(NamedTuple):
    """The patches of one class, whose originals are `mean + factor @ ξ` for standard normal ξ."""

    patch_indices: Indices
    """Which of the decoded patches belong to the class."""
    mean: Floats
    """Shape (patch, cell)."""
    factor: Floats
    """Shape (cell, component)."""


@dataclass(frozen=True)
class ErrorStatistics:
    """A linear Gaussian model of the compression error of a patch, for each class of roughness."""

    edges: Floats
    """Shape (class - 1,): the roughness values that separate the classes."""
    slopes: Floats
    """Shape (class, term, cell): the regression of the error on the centred patch and a constant.

    They capture the covariance of signal and error; the constant's slope is the bias.
    """
    factors: Floats
    """Shape (class, cell, component): a square root of the covariance of the residual error."""

    @classmethod
    def from_patches(cls, original: Floats, decoded: Floats) -> Self:
        """Estimate the statistics from matching (patch, cell) arrays that contain no land."""
        if len(decoded) < 2 * MIN_CLASS_SIZE:
            raise UserError(
                f"error statistics need at least {2 * MIN_CLASS_SIZE} patches without land, "
                f"got {len(decoded)}"
            )
        roughness, errors = _compute_roughness(decoded), original - decoded
        edges = _compute_class_edges(roughness)
        class_indices = np.searchsorted(edges, roughness)
        fits = [
            _fit_error_model(decoded[class_indices == index], errors[class_indices == index])
            for index in range(len(edges) + 1)
        ]
        slopes, factors = zip(*fits, strict=True)
        return cls(edges, np.array(slopes), np.array(factors))

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> Self:
        """Return the statistics that `to_dataset` stored in `dataset`."""
        stacked = dataset["error"]
        slopes, factors = np.split(stacked.values, [stacked.sizes["cell"] + 1], axis=1)
        return cls(np.array(stacked.attrs["edges"]), slopes, factors.mT)

    def to_dataset(self) -> xr.Dataset:
        """Return the statistics as one variable, because each variable adds metadata on disk."""
        stacked = np.concatenate([self.slopes, self.factors.mT], axis=1).astype(np.float32)
        attrs = {"edges": self.edges.tolist()}
        return xr.Dataset({"error": (("class", "term", "cell"), stacked, attrs)})

    def restore_patches(self, decoded: Floats) -> Iterator[PatchClassStatistics]:
        """Yield the distribution of the originals of the (patch, cell) `decoded`, by class."""
        class_indices = np.searchsorted(self.edges, _compute_roughness(decoded))
        for class_index in np.unique(class_indices):
            patch_indices = np.flatnonzero(class_indices == class_index)
            patches = decoded[patch_indices]
            mean = patches + _build_design_matrix(patches) @ self.slopes[class_index]
            yield PatchClassStatistics(patch_indices, mean, self.factors[class_index])


def _compute_roughness(patches: Floats) -> Floats:
    return patches.std(axis=1, dtype=float).astype(np.float32)


def _compute_class_edges(roughness: Floats) -> Floats:
    """Return edges of classes of similar size. Ties, which rounding makes common, share a class."""
    ascending, edges, start_index = np.sort(roughness), [], 0
    for remaining_class_count in range(MAX_CLASS_COUNT, 1, -1):
        class_size = max((len(ascending) - start_index) // remaining_class_count, MIN_CLASS_SIZE)
        edge = ascending[start_index + class_size - 1]
        start_index = int(np.searchsorted(ascending, edge, side="right"))
        if len(ascending) - start_index < MIN_CLASS_SIZE:
            break
        edges.append(edge)
    return np.array(edges, float)


def _fit_error_model(decoded: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """Return one class's (term, cell) ridge slopes, and a root of its residual covariance."""
    design = _build_design_matrix(decoded)
    penalty = RIDGE_STRENGTH * np.diag([*[errors.var()] * errors.shape[1], 0])
    slopes = np.linalg.lstsq(design.T @ design + penalty, design.T @ errors)[0]
    eigenvalues, eigenvectors = np.linalg.eigh(np.cov((errors - design @ slopes).T))
    return slopes, eigenvectors * np.sqrt(eigenvalues.clip(min=0))


def _build_design_matrix(patches: Floats) -> Floats:
    return np.column_stack([patches - patches.mean(axis=1, keepdims=True), np.ones(len(patches))])
