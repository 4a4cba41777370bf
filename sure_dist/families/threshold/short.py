"""Draws about short centres, in tiles: every coordinate is drawn, and a network sorts each lane."""

import numpy as np

from sure_dist.families.base import Tiles
from sure_dist.families.threshold.formulas import add_terms, best_of_sorted
from sure_dist.families.tiles import drawn, report
from sure_dist.numerics.arrays import Array
from sure_dist.numerics.jit import kernel
from sure_dist.numerics.lanes import WIDTH, load, splat, store
from sure_dist.numerics.sorting import BLOCK, pad_blocks, sort_blocks
from sure_dist.numerics.workspace import aligned_lines

LONGEST_SORTED = 2**10
"""Longer rows are split sooner than a network sorts them. Changing this changes bootstrap results."""


def scan_tiles(tiles: Tiles, garrote: bool, controlled: bool, sigma: float) -> None:
    """The control variate is at the anchor if ``controlled``, and otherwise ⟨centre, noise⟩.

    Thresholds are multiplied by ``sigma``.
    """
    _scan(*tiles, garrote, controlled, float(sigma))


@kernel
def _scan(
    centres: Array,
    anchors: Array,
    variances: Array,
    noise: Array,
    found: Array,
    garrote: bool,
    controlled: bool,
    sigma: float,
) -> None:
    tiles, steps, n, _ = noise.shape
    sizes, inverses = aligned_lines(n + BLOCK), aligned_lines(n)
    for tile in range(tiles):
        anchor = load(anchors, tile * WIDTH) if controlled else splat(np.inf)
        precision = 1.0 / load(variances, tile * WIDTH)
        for step in range(steps):
            for i in range(n):
                store(sizes, i * WIDTH, abs(drawn(centres, noise, tile, step, i)[0]))
            sort_blocks(sizes, pad_blocks(sizes, n))
            threshold = best_of_sorted(sizes, n, splat(0.0), garrote, inverses)
            sums = (splat(0.0), splat(0.0), splat(0.0))
            for i in range(n):
                value, error = drawn(centres, noise, tile, step, i)
                sums = add_terms(sums, value, error, threshold, anchor, garrote)
            product, df, fixed_df = sums
            for i in range(0 if controlled else n):
                product -= load(centres, (tile * n + i) * WIDTH) * drawn(centres, noise, tile, step, i)[1]
            report(found, tile, step, threshold * sigma, product * precision - (df - fixed_df), df)
