"""The operations whose machine code differs between processors, against NumPy."""

import numba
import numpy as np
import pytest

from sure_dist.numerics.bulk import NORMAL_LINES, fill_normals
from sure_dist.numerics.keys import stream_key
from sure_dist.numerics.lanes import (
    WIDTH,
    lane_numbers,
    least_lane,
    load,
    load_first,
    store,
    store_first,
    store_selected,
)
from sure_dist.numerics.streams import normal_pair, open_stream


@numba.njit
def positives_first(lines):
    out, counts = np.zeros_like(lines), np.empty(len(lines), np.int64)
    for line in range(len(lines)):
        values = load(lines, line * WIDTH)
        counts[line] = store_selected(out, line * WIDTH, values > 0.0, values)
    return out, counts


def test_every_mask_selects_its_lanes_in_order():
    chosen = (np.arange(2**WIDTH)[:, None] >> np.arange(WIDTH) & 1).astype(bool)
    lines = np.where(chosen, 1, -1) * np.random.default_rng(0).uniform(1, 2, chosen.shape)
    out, counts = positives_first(lines)
    np.testing.assert_array_equal(out[np.arange(WIDTH) < counts[:, None]], lines[chosen])
    np.testing.assert_array_equal(counts, chosen.sum(axis=1))


@numba.njit
def copy_first(values, count):
    loaded, stored = np.empty(WIDTH), np.zeros(2 * WIDTH)
    store(loaded, 0, load_first(values, 1, count))
    store_first(stored, 0, count, load(values, 1))
    return loaded, stored, least_lane(load(values, 1))


@pytest.mark.parametrize("count", [-WIDTH, -1, 0, 1, 5, WIDTH - 1, WIDTH, WIDTH + 1])
def test_partial_loads_and_stores_stop_at_their_count(count):
    values = np.random.default_rng(count + WIDTH).uniform(1, 2, 2 * WIDTH)
    loaded, stored, least = copy_first(values, count)
    np.testing.assert_array_equal(loaded, values[1 : WIDTH + 1] * (np.arange(WIDTH) < count))
    np.testing.assert_array_equal(stored, np.append(loaded, np.zeros(WIDTH)))
    assert least == values[1 : WIDTH + 1].min()


@numba.njit
def normals_both_ways(key, count):
    filled, singly = np.zeros(count + 4 * WIDTH), np.empty(count + 2 * WIDTH)
    stream = open_stream(key, 0, 0, lane_numbers())
    fill_normals(stream, 2.0, filled, 3, count, np.empty(NORMAL_LINES * WIDTH))
    for at in range(0, count, 2 * WIDTH):
        first, second, stream = normal_pair(stream)
        store(singly, at, 2.0 * first)
        store(singly, at + WIDTH, 2.0 * second)
    return filled, singly[:count]


@pytest.mark.parametrize("count", [0, 1, WIDTH, WIDTH + 1, NORMAL_LINES * WIDTH, 2 * NORMAL_LINES * WIDTH + 5])
def test_normals_in_passes_are_those_drawn_singly(count):
    filled, singly = normals_both_ways(stream_key("passes"), count)
    np.testing.assert_array_equal(filled, np.pad(singly, (3, 4 * WIDTH - 3)))
