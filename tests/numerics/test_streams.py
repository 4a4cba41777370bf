"""The generators against their published answers, and the elementary functions against NumPy."""

import numpy as np
import pytest
from numba import njit

from sure_dist.numerics.elementary import cosine_and_sine, exp, log
from sure_dist.numerics.keys import stream_key
from sure_dist.numerics.lanes import WIDTH, lane, load, splat, store
from sure_dist.numerics.streams import next_word, threefry


def words(text):
    return np.array([int(word, 16) for word in text.split()], np.uint64)


@njit
def encrypt(key, counter):
    a, b, c, d = threefry(key, splat(counter[0]), splat(counter[1]), splat(counter[2]), splat(counter[3]))
    return lane(a, 0), lane(b, 5), lane(c, 10), lane(d, WIDTH - 1)


@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [  # From the known-answer file of the Random123 library.
        ("0 0 0 0", "0 0 0 0", "09218ebde6c85537 55941f5266d86105 4bd25e16282434dc ee29ec846bd2e40b"),
        (f"{'f' * 16} " * 4, f"{'f' * 16} " * 4, "29c24097942bba1b 0371bbfb0f6f4e11 3c231ffa33f83a1c cd29113fde32d168"),
        (
            "243f6a8885a308d3 13198a2e03707344 a4093822299f31d0 082efa98ec4e6c89",
            "452821e638d01377 be5466cf34e90c6c be5466cf34e90c6c c0ac29b7c97c50dd",
            "a7e8fde591651bd9 baafd0c30138319b 84a5c1a729e685b9 901d406ccebc1ba4",
        ),
    ],
)
def test_threefry_gives_its_known_answers(counter, key, expected):
    assert list(encrypt(words(key), words(counter))) == words(expected).tolist()


def test_xoshiro_gives_its_reference_sequence():
    @njit
    def sequence(out):
        stream = splat(1), splat(2), splat(3), splat(4)
        for i in range(len(out)):
            word, stream = next_word(stream)
            out[i] = lane(word, i)
        return out

    assert sequence(np.empty(7, np.uint64)).tolist() == [
        41943041,
        58720359,
        3588806011781223,
        3591011842654386,
        9228616714210784205,
        9973669472204895162,
        14011001112246962877,
    ]


def test_elementary_functions_agree_with_numpy():
    @njit
    def apply(x, out):
        size = x.shape[1]
        for at in range(0, size, WIDTH):
            cosine, sine = cosine_and_sine(load(x, 2 * size + at))
            for row, value in enumerate((log(load(x, at)), exp(load(x, size + at)), cosine, sine)):
                store(out, row * size + at, value)
        return out

    units = np.random.default_rng(0).uniform(-1, 1, (3, 1000 * WIDTH))
    x = np.array([np.exp(700 * units[0] ** 9), 700 * units[1] ** 3, np.pi / 4 * units[2]])
    found = apply(x, np.empty((4, x.shape[1])))
    np.testing.assert_allclose(found[[0, 2, 3]], [np.log(x[0]), np.cos(x[2]), np.sin(x[2])], rtol=4e-15)
    np.testing.assert_allclose(found[1], np.exp(x[1]), rtol=1e-13)


def test_a_key_ignores_how_a_number_is_written_and_nothing_else():
    key = stream_key(1, {"n": 2, "a": [0.0, 0.5]})
    assert np.array_equal(key, stream_key(1.0, {"a": [-0.0, 0.5], "n": 2.0}))
    others = [(2, {"n": 2, "a": [0, 0.5]}), (1, {"n": "2", "a": [0, 0.5]}), (True, {"n": 2, "a": [0, 0.5]})]
    assert not any(np.array_equal(key, stream_key(*labels)) for labels in others)
