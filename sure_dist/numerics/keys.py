"""Stream keys: 256 bits that name one family of random streams."""

import hashlib
import json
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Key: TypeAlias = NDArray[np.uint64]


def stream_key(*labels: Any) -> Key:
    """The key for ``labels``, which are anything that JSON can hold. 2 and 2.0 are the same label."""
    text = json.dumps(_whole_as_integer(labels), sort_keys=True)
    return np.frombuffer(hashlib.sha256(text.encode()).digest(), "<u8").astype(np.uint64)


def _whole_as_integer(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _whole_as_integer(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_whole_as_integer(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
