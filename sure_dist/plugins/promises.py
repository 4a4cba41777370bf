"""The contract of users' code, by the names that ``sure-dist check`` prints."""

from enum import StrEnum

from sure_dist.errors import InputError


class Promise(StrEnum):
    SHAPES = "shapes"
    UNCHANGED = "inputs unchanged"
    REPEATABLE = "repeatable"
    USES_RNG = "draws from rng"
    ROWS = "batch equals its rows"
    LINEAR = "linear, if declared"
    SMOOTH = "smooth, if declared"
    DF = "df matches the covariance"
    MINIMUM = "tuning finds the minimum"
    RUNS = "whole replications run"


class Breach(InputError):
    """A broken promise. It may come to light anywhere, so it says which one it is."""

    def __init__(self, promise: Promise, message: str) -> None:
        super().__init__(promise, message)
        self.promise = promise

    def __str__(self) -> str:
        return self.args[1]
