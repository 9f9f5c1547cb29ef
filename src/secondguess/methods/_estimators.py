"""Building a scikit-learn estimator from settings, and storing a fitted one as an array.

Only `build_estimator` imports or calls what the settings name, and only fitting calls it. skops
restores a stored estimator, after checking every type in it against a list of trusted ones.
"""

import hashlib
import inspect
import pkgutil
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from zipfile import BadZipFile

import numpy as np

from secondguess.core.arrays import Array
from secondguess.core.code_references import is_file_reference, load_function, resolve_reference
from secondguess.core.errors import UserError

CLASS_KEY = "class"
"""Marks a mapping among the parameters as an object, whose other keys are its arguments."""

_trusted_types: list[Any] = []
_trusted_digests: set[bytes] = set()


def build_estimator(reference: Any, parameters: Mapping[str, Any], seed: int) -> Any:
    """Return a new estimator, in which `seed` replaces each `random_state` that is None.

    Args:
        reference: A dotted name or `FILE.py:name` of a class or a function; either of those
            itself; or an estimator, which is cloned.
        parameters: The arguments of the class or function, or of the estimator's `set_params`.
        seed: An integer below 2³².

    Raises:
        UserError: If a name or a parameter is unknown, or the result is not an estimator.
    """
    from sklearn.base import clone

    estimator = _build_object(reference, parameters)
    if not all(hasattr(estimator, name) for name in ("fit", "predict", "get_params")):
        raise UserError(
            f"estimator: {type(estimator).__name__} is not a scikit-learn regressor, which has "
            "`fit`, `predict` and `get_params`"
        )
    seeds = {
        key: seed
        for key, value in estimator.get_params().items()
        if key.rpartition("__")[2] == "random_state" and value is None
    }
    return clone(estimator).set_params(**seeds)


def serialize_estimator(estimator: Any) -> Array:
    """Return the bytes of a fitted `estimator` in skops's format."""
    import skops.io

    return np.frombuffer(skops.io.dumps(estimator), np.uint8)


def deserialize_estimator(content: Array) -> Any:
    """Return the estimator in the result of `serialize_estimator`.

    Raises:
        UserError: If it holds a type that is not trusted, or cannot be restored.
    """
    return _load_bytes(content.tobytes())


def trust_content(content: Array) -> None:
    """Trust all types in `content`, which this process fitted, but not in any other content."""
    _trusted_digests.add(hashlib.sha256(content).digest())


def trust_types(*types: Any) -> None:
    """Let saved `sklearn` models use `types` in this process.

    scikit-learn's own estimators and kernels are always trusted, except for trees.

    Args:
        *types: Classes or functions, or their dotted names. A saved model can then run them.
    """
    _trusted_types.extend(types)


def _build_object(reference: Any, parameters: Mapping[str, Any]) -> Any:
    from sklearn.base import BaseEstimator, clone

    factory = _import_name(reference) if isinstance(reference, str) else reference
    arguments = {key: _build_value(value) for key, value in parameters.items()}
    try:
        if isinstance(factory, BaseEstimator):
            return clone(factory).set_params(**arguments)
        return factory(**arguments)
    except (TypeError, ValueError) as error:
        raise UserError(f"estimator: cannot build {reference!r}: {error}") from None


def _build_value(value: Any) -> Any:
    """Return `value`, with an object in place of each mapping that has `CLASS_KEY`."""
    if type(value) in (list, tuple):
        return type(value)(map(_build_value, value))
    if isinstance(value, Mapping) and CLASS_KEY in value:
        arguments = dict(value)
        return _build_object(arguments.pop(CLASS_KEY), arguments)
    return value


def _import_name(name: str) -> Any:
    if is_file_reference(name):
        return load_function(resolve_reference(name))
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"estimator: cannot import {name!r} ({error}); expected a name such as "
            "sklearn.linear_model.BayesianRidge, or FILE.py:name"
        ) from None


@lru_cache(maxsize=8)  # each chunk of rows needs the estimator again
def _load_bytes(content: bytes) -> Any:
    import skops.io
    from sklearn.gaussian_process import kernels

    kernel_types = [
        member
        for _, member in inspect.getmembers(kernels, inspect.isclass)
        if issubclass(member, kernels.Kernel)
    ]
    try:
        if hashlib.sha256(content).digest() in _trusted_digests:
            return skops.io.loads(content, skops.io.get_untrusted_types(data=content))
        return skops.io.loads(content, [*kernel_types, *_trusted_types])
    except skops.io.exceptions.UntrustedTypesFoundException as error:
        raise UserError(
            f"the saved estimator was not loaded. {str(error).splitlines()[0]} If you trust the "
            "model, first pass these names to secondguess.methods.sklearn.trust_types"
        ) from None
    except (ImportError, AttributeError, KeyError, BadZipFile) as error:
        raise UserError(
            f"the estimator cannot be restored ({error}); each class and function in it must be "
            "importable by name"
        ) from None
