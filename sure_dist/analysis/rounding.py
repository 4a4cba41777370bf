"""Print a mean to the digits that its standard error supports."""

import math
from itertools import repeat

import numpy as np

from sure_dist.numerics.arrays import Array


def rounded(mean: float, se: float, *others: float) -> list[str]:
    """``mean``, ``se`` and any ``others``, all to the place of the second significant digit of ``se``.

    With no standard error to go by, they get six significant digits, or up to 15 if large. NaN is an empty text,
    and so is the error of a quantile that is surely infinite.
    """
    if not 0 < se < math.inf:
        return [_plain(value) for value in (mean, math.nan if math.isinf(mean) and se == 0 else se, *others)]
    place = int(f"{se:.1e}".partition("e")[2]) - 1
    return [_at_place(value, place) for value in (mean, se, *others)]


def rounded_columns(means: Array, errors: Array, *others: Array) -> list[list[str]]:
    """``rounded`` for each line of these columns. Nearly every line needs only a format, which is far quicker."""
    numbers = np.array([means, errors, *others], float)
    with np.errstate(all="ignore"):
        logarithms = np.log10(errors / 0.995)  # From 0.995 on, two digits give 1.0.
        places = np.floor(logarithms) - 1
        plain = (places >= -12) & (places <= 0) & (abs(logarithms - np.round(logarithms)) > 1e-9)
        plain &= ~(abs(numbers) >= 10 ** (15 + places)).any(axis=0)
    texts = np.full(numbers.shape, "", object)
    for place in np.unique(places[plain]):
        chosen = plain & (places == place) & ~np.isnan(numbers)
        texts[chosen] = list(map(float.__format__, numbers[chosen].tolist(), repeat(f"z.{-int(place)}f")))
    if not plain.all():
        texts.T[~plain] = list(map(rounded, *numbers[:, ~plain].tolist()))
    return texts.tolist()


def _plain(value: float) -> str:
    if 1e5 <= abs(value) < 1e15:
        return f"{round(value, 1):.15g}"
    return "" if math.isnan(value) else f"{value + 0.0:.6g}"


def _at_place(value: float, place: int) -> str:
    """``value`` to the nearest 10^place, with an exponent if that is very large or small."""
    if not math.isfinite(value):
        return _plain(value)
    exponent = math.floor(math.log10(abs(value))) if value else place
    place = max(place, exponent - 15)  # A float has no more digits than that.
    if -12 <= place <= 6:
        return f"{round(value, -place) + 0.0:.{max(0, -place)}f}"
    if exponent < place:
        value, exponent = round(value, -place), place
    return f"{value:.{exponent - place}e}" if value else "0"
