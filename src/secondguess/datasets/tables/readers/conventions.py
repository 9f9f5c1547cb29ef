"""Decode missing and packed values by the NetCDF conventions, which zarr and HDF5 also use.

Reference: NetCDF User Guide, "Attribute Conventions". xarray implements neither the default fill
value nor the valid range, and both apply before unpacking.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from secondguess.core.arrays import Mask
from secondguess.core.errors import UserError

PACKING_ATTRIBUTES = ("scale_factor", "add_offset")
DEFAULT_FLOAT_FILL = 9.969209968386869e36
DEFAULT_INTEGER_FILLS = {
    "i2": -(2**15) + 1,
    "u2": 2**16 - 1,
    "i4": -(2**31) + 1,
    "u4": 2**32 - 1,
    "i8": -(2**63) + 2,
    "u8": 2**64 - 2,
}
"""From netcdf.h. Every value of a byte is valid unless `_FillValue` is set."""


def is_packed(attributes: Mapping[str, Any]) -> bool:
    """Return whether a variable's `attributes` include a scale factor or an offset."""
    return any(key in attributes for key in PACKING_ATTRIBUTES)


def decode_values(
    name: str, stored: NDArray[Any], attributes: Mapping[str, Any], is_netcdf: bool = False
) -> tuple[NDArray[Any], list[str]]:
    """Unpack a variable's values, and replace the missing ones by NaN.

    Args:
        name: The variable's name, for messages.
        stored: Its values as stored, of any shape.
        attributes: Its attributes.
        is_netcdf: Whether the default fill of an integer type marks a missing value. In other
            formats it is a plausible reading.

    Returns:
        The values, and a warning if any were outside the valid range.
    """
    if stored.dtype.kind not in "fiu":
        return stored, []
    packed = stored.view(_get_intended_dtype(stored.dtype, attributes))
    values = _unpack_values(name, packed, attributes) if is_packed(attributes) else packed

    def read_attribute(key: str) -> NDArray[Any]:
        """Return the numbers in the attribute `key`, cast to compare exactly with `packed`."""
        numbers = _read_numbers(attributes, key)
        if stored.dtype.kind == "f" or numbers.dtype.name == stored.dtype.name:
            with np.errstate(over="ignore"):
                return numbers.astype(packed.dtype)
        return numbers

    is_missing = np.isin(packed, read_attribute("_FillValue"))
    is_missing |= np.isin(packed, read_attribute("missing_value"))
    if stored.dtype.kind == "f":
        is_missing |= stored == np.float64(DEFAULT_FLOAT_FILL)
    elif is_netcdf and "_FillValue" not in attributes:
        is_missing |= stored == DEFAULT_INTEGER_FILLS.get(stored.dtype.str[1:], np.nan)

    def find_violations(limits: NDArray[Any], comparison: np.ufunc) -> Mask:
        # Floating-point limits on packed integers are in unpacked units, as many archives write.
        compared = values if limits.dtype.kind == "f" and packed.dtype.kind != "f" else packed
        return comparison(compared[..., None], limits).any(axis=-1)

    valid_range = read_attribute("valid_range")
    is_invalid = ~is_missing & (
        find_violations(valid_range[:1], np.less)
        | find_violations(valid_range[1:], np.greater)
        | find_violations(read_attribute("valid_min"), np.less)
        | find_violations(read_attribute("valid_max"), np.greater)
    )
    warnings = []
    if count := is_invalid.sum():
        warnings.append(f"Read {count} value(s) of {name!r} as missing: outside its valid range.")
    is_missing |= is_invalid
    return (np.where(is_missing, np.nan, values) if is_missing.any() else values), warnings


def _read_numbers(attributes: Mapping[str, Any], key: str) -> NDArray[Any]:
    """Return a vector, which is empty if `key` is absent and NaN where it is not numeric."""
    values = np.ravel(attributes.get(key, []))
    if values.dtype.kind in "fiu":
        return values
    return pd.to_numeric(values.astype(str), errors="coerce")


def _get_intended_dtype(dtype: np.dtype[Any], attributes: Mapping[str, Any]) -> np.dtype[Any]:
    """Restore the signedness of `dtype`. Classic NetCDF stores unsigned integers as signed."""
    unsigned = np.ravel(attributes.get("_Unsigned", [])).astype(str).tolist()
    if unsigned == ["true"] or (dtype.itemsize == 1 and _has_unsigned_range(attributes)):
        return np.dtype(dtype.str.replace("i", "u"))
    return np.dtype(dtype.str.replace("u", "i")) if unsigned == ["false"] else dtype


def _has_unsigned_range(attributes: Mapping[str, Any]) -> bool:
    """Return whether integer limits such as 0 and 255 declare a byte to be unsigned."""
    keys = ["valid_range"] if "valid_range" in attributes else ["valid_min", "valid_max"]
    limits = np.concatenate([_read_numbers(attributes, key) for key in keys])
    return limits.dtype.kind in "iu" and limits.min() >= 0 and limits.max() > 127


def _unpack_values(name: str, packed: NDArray[Any], attributes: Mapping[str, Any]) -> NDArray[Any]:
    coefficients = {
        key: _read_numbers(attributes, key) for key in PACKING_ATTRIBUTES if key in attributes
    }
    for key, numbers in coefficients.items():
        if numbers.size != 1 or not np.isfinite(numbers).all():
            raise UserError(f"{key} of {name!r} must be one finite number, got {attributes[key]}")
    dtype = np.result_type(np.float32, packed, *coefficients.values())
    values = packed.astype(dtype)
    values *= coefficients.get("scale_factor", [1])[0]
    values += coefficients.get("add_offset", [0])[0]
    return values
