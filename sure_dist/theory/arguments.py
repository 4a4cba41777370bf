"""Checks on the arguments of the public functions."""

import numpy as np
from numpy.typing import ArrayLike

from sure_dist.errors import InputError
from sure_dist.numerics.arrays import Array

LARGEST = 1e100


def numbers(name: str, given: ArrayLike, least: float = -LARGEST, most: float = LARGEST, whole: bool = False) -> Array:
    """``given`` as an array of floats, each in a closed range."""
    try:
        values = np.asarray(given)
    except ValueError:
        raise InputError(f"{name} must be a regular array of numbers; its rows differ in length.") from None
    if values.dtype.kind not in "iuf" and type(given) is not int:
        raise InputError(f"{name} must be numeric, not {given!r:.60}.")
    wrong = ~np.asarray((values >= least) & (values <= most))
    if not wrong.any():
        values = values.astype(float, copy=False)
        wrong = values != np.floor(values) if whole else wrong
    if wrong.any():
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{name} must be {kind} from {least:g} to {most:g}, not {values[wrong].flat[0]}.")
    return values


def number(name: str, given: float, least: float = 0.0, most: float = LARGEST, whole: bool = False) -> float:
    values = numbers(name, given, least, most, whole)
    if values.ndim:
        raise InputError(f"{name} must be one number, not an array of shape {values.shape}. Loop over its values.")
    return float(values)


def count(name: str, given: int, least: int = 1) -> int:
    return int(number(name, given, least, 1e15, whole=True))


def vector(name: str, given: ArrayLike, least: float = -LARGEST, most: float = LARGEST, whole: bool = False) -> Array:
    """One number counts as a vector of one."""
    values = np.atleast_1d(numbers(name, given, least, most, whole))
    if values.ndim != 1 or not values.size:
        raise InputError(f"{name} must be a list of one or more numbers, not an array of shape {values.shape}.")
    return values
