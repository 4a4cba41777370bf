"""Whether values that were computed twice agree to rounding, as they do on two kinds of processor."""

from collections.abc import Mapping

import numpy as np

from sure_dist.engine.jobs.plan import Work
from sure_dist.store.blocks import Origin
from sure_dist.store.journal import Journal

TOLERANCE = 1e-8
SEARCH_TOLERANCE = 1e-4
"""For users' code on another processor. A numerical search finds a minimum only to the square root of the rounding."""
_NOISE = 1e-12  # A difference of two equal numbers is only rounding, and has no size of its own.

Values = Mapping[str, np.ndarray]


def on_other_processor(journal: Journal, now: Origin) -> bool:
    """Whether any stored value may come from another kind of processor than ``now``."""
    return {origin.processor for origin in journal.origins} != {now.processor}


def tolerance_for(work: Work, other_processor: bool) -> float:
    return SEARCH_TOLERANCE if work.has_user_code and other_processor else TOLERANCE


def disagreements(stored: Values, now: Values, tolerance: float = TOLERANCE) -> dict[str, np.ndarray]:
    """For each variable, whether each replication of one cell differs by more than rounding. A missing one is NaN."""
    sizes = {name: _size(values) for name, values in stored.items()}
    noise = _NOISE * min(max(sizes.values(), default=0), 1e4)
    found = {}
    for name in sorted(stored.keys() | now.keys()):
        old, new = stored.get(name, np.nan), now.get(name, np.nan)
        with np.errstate(over="ignore"):
            found[name] = ~np.isclose(new, old, tolerance, tolerance * sizes.get(name, 0) + noise, equal_nan=True)
    return found


def flips_allowed(replications: int) -> int:
    """Rounding may decide a tie the other way, and so change a replication altogether. That is rare."""
    return 0 if replications < 100 else 1 + replications // 1000


def _size(values: np.ndarray) -> float:
    """The median, since a few huge values must not excuse the others."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.median(sizes)) if len(sizes) else 0.0
