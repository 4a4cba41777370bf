"""Numbered streams as NumPy generators, for users' own code."""

import hashlib
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence

from sure_dist.numerics.keys import Key


class _Seeds(ISpawnableSeedSequence):
    """What ``rng.spawn`` draws on. A real seed sequence is slow to make, so it is made only for code that spawns."""

    entropy = 0
    sequence: np.random.SeedSequence | None = None
    used = False

    def __getstate__(self) -> dict[str, Any]:
        self.used = True  # A copy of the generator is being made, perhaps for another process to draw from.
        return vars(self)

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        self.used = True
        return np.random.SeedSequence(self.entropy).generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> Any:
        self.sequence, self.used = self.sequence or np.random.SeedSequence(self.entropy), True
        return self.sequence.spawn(n_children)


class Generators:
    """One PCG64 generator, moved from stream to stream: that takes a tenth of the time of making a new one.

    The state and increment of a stream are the SHA-256 of the key and its number.
    """

    def __init__(self, key: Key) -> None:
        self._key, self._seeds = key.astype("<u8").tobytes(), _Seeds()
        self._bits = np.random.PCG64(self._seeds)  # type: ignore[arg-type]
        self._generator = np.random.Generator(self._bits)
        self._seeds.used = False

    @property
    def drawn(self) -> bool:
        """Whether the open stream has been drawn from, or any stream has been spawned from or copied."""
        return self._seeds.used or self._bits.state["state"]["state"] != self._seeds.entropy >> 128

    def open(self, number: int) -> np.random.Generator:
        """The start of stream ``number``. This ends the stream that was open before."""
        entropy = int.from_bytes(hashlib.sha256(self._key + number.to_bytes(8)).digest())
        self._seeds.entropy, self._seeds.sequence = entropy, None
        self._bits.state = {
            "bit_generator": "PCG64",
            "state": {"state": entropy >> 128, "inc": entropy & (2**128 - 1) | 1},
            "has_uint32": 0,
            "uinteger": 0,
        }
        return self._generator
