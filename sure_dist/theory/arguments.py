"""Checks on the arguments of the public functions."""

import numpy as np
from numpy.typing import ArrayLike

from sure_dist.errors import ParameterError
from sure_dist.numerics.arrays import Array

LARGEST = 1e100
MAX_COUNT = 10**15


def numbers(name: str, given: ArrayLike, least: float = -LARGEST, most: float = LARGEST, whole: bool = False) -> Array:
    """``given`` as a new array of floats, each in a closed range."""
    try:
        values = np.asarray(given)
        # Huge integers and tables of mixed types arrive as objects. Text and complex numbers must not be converted.
        values = values.astype(float, casting="unsafe" if values.dtype == object else "same_kind")
    except (TypeError, ValueError, OverflowError):
        raise ParameterError(f"{name} must be a real number or a regular array of them: {given!r:.60}", name) from None
    wrong = ~((values >= least) & (values <= most)) | (whole and values != np.floor(values))
    if wrong.any():
        kind = "whole number" if whole else "positive number" if least > 0 else "number"
        raise ParameterError(f"{name} must be a {kind} from {least:g} to {most:g}, not {values[wrong][0]}.", name)
    return values


def number(name: str, given: float, least: float = 0.0, most: float = LARGEST, whole: bool = False) -> float:
    values = numbers(name, given, least, most, whole)
    if values.ndim:
        raise ParameterError(f"{name} must be one number, not an array of shape {values.shape}.", name)
    return float(values)


def count(name: str, given: int, least: int = 1) -> int:
    return int(number(name, given, least, MAX_COUNT, whole=True))


def vector(name: str, given: ArrayLike, least: float = -LARGEST, most: float = LARGEST, whole: bool = False) -> Array:
    """One number counts as a vector of one."""
    values = np.atleast_1d(numbers(name, given, least, most, whole))
    if values.ndim != 1 or not values.size:
        raise ParameterError(
            f"{name} must be a list of one or more numbers, not an array of shape {values.shape}.", name
        )
    return values
