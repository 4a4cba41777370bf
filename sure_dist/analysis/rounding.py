"""Print a mean to the digits that its standard error supports."""

import math


def rounded(mean: float, se: float, *others: float) -> list[str]:
    """``mean``, ``se`` and any ``others``, all to the place of the second significant digit of ``se``.

    With no standard error to go by, they get six significant digits. NaN is an empty text.
    """
    values = (mean, se, *others)
    if not 0 < se < math.inf:
        return [_plain(value) for value in values]
    place = int(f"{se:.1e}".partition("e")[2]) - 1
    if math.isfinite(mean) and mean:
        place = max(place, math.floor(math.log10(abs(mean))) - 15)  # A float has no more digits than that.
    return [_at_place(value, place) if math.isfinite(value) else _plain(value) for value in values]


def _plain(value: float) -> str:
    return "" if math.isnan(value) else f"{value + 0.0:.6g}"


def _at_place(value: float, place: int) -> str:
    value = round(value, -place) + 0.0
    if -12 <= place <= 6:
        return f"{value:.{max(0, -place)}f}"
    return f"{value:.{max(0, math.floor(math.log10(abs(value))) - place)}e}" if value else "0"
