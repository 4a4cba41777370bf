"""The parameters of a user's study, read from the signature of its function."""

import copy
import inspect
import math
import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import PlainValidator

from sure_dist.errors import InputError
from sure_dist.studies.parameters import REQUIRED, Cell, Parameter

BATCH = 1000
MAX_BATCH = 10**6

_MUTABLE = (list, dict, set, np.ndarray)
_Argument = inspect.Parameter


class Signature:
    """How to call ``function(rng, **parameters)``. ``batch`` is None if it computes one replication a call."""

    def __init__(self, name: str, function: Any) -> None:
        expected = f"Write it as def {name}(rng, ...), with the parameters of the job after rng."
        if not callable(function) or inspect.isclass(function):
            raise InputError(f"A study is a function, and {name} is not. {expected}")
        found = list(inspect.signature(function).parameters.values())
        self.takes_any = any(argument.kind is _Argument.VAR_KEYWORD for argument in found)
        found = [
            argument for argument in found if argument.kind not in (_Argument.VAR_KEYWORD, _Argument.VAR_POSITIONAL)
        ]
        if not found or found[0].name == "batch" or any(argument.name == "rng" for argument in found[1:]):
            raise InputError(f"{name} must take the random generator first. {expected}")
        if found[0].kind is _Argument.KEYWORD_ONLY or any(a.kind is _Argument.POSITIONAL_ONLY for a in found[1:]):
            raise InputError(f"{name} must take rng by position and the rest by keyword. {expected}")
        self.arguments = {argument.name: argument for argument in found[1:]}
        self.reserved = {found[0].name, "batch"}
        self.batch = _batch_size(name, self.arguments.pop("batch")) if "batch" in self.arguments else None

    def parameter(self, name: str, data: bool) -> Parameter | None:
        if name in self.reserved or not (name in self.arguments or self.takes_any):
            return None
        argument = self.arguments.get(name) or _Argument("extra", _Argument.KEYWORD_ONLY, default=None)
        declared = _declared_number(argument)
        number = declared or _number_like(argument.default)
        convert = partial(_canonical, number=number, strict=declared is not None)
        default = REQUIRED
        if argument.default is not argument.empty:
            try:
                default = convert(argument.default)
            except ValueError:
                default = None  # No job could spell this default, so it stays with the function.
        # A default such as mean=0 or scale=1 does not show that only whole numbers will do.
        rounds = number is int and (declared is int or default not in (0, 1))
        kind: Any = Annotated[int if rounds else Any, PlainValidator(convert)]
        return Parameter(kind, "your function takes it", default, data)

    def keywords(self, cell: Cell) -> Callable[[], dict[str, Any]]:
        """What to pass in each call. Mutable values are copied, so that no call can change them for the next."""
        defaults = {name: argument.default for name, argument in self.arguments.items()}
        values: dict[str, Any] = {name: value for name, value in defaults.items() if isinstance(value, _MUTABLE)}
        for name, value in cell.items():
            if value is not None:
                as_tuple = isinstance(defaults.get(name), tuple) and isinstance(value, list)
                values[name] = tuple(value) if as_tuple else value
        if self.batch is not None:
            values["batch"] = self.batch
        copiers = {name: _copier(value) for name, value in values.items() if isinstance(value, (*_MUTABLE, tuple))}
        if not copiers:
            return lambda: values
        return lambda: values | {name: copier(values[name]) for name, copier in copiers.items()}


def _copier(value: Any) -> Callable[[Any], Any]:
    flat = isinstance(value, list | tuple) and all(isinstance(item, int | float | str) for item in value)
    return copy.copy if flat else copy.deepcopy


def _batch_size(name: str, argument: _Argument) -> int:
    size = BATCH if argument.default is argument.empty or argument.default is None else argument.default
    if type(size) is not int or not 1 <= size <= MAX_BATCH:
        raise InputError(f"The default of batch in {name} is its batch size: a whole number from 1 to {MAX_BATCH:,}.")
    return size


def _declared_number(argument: _Argument) -> type | None:
    """``int`` or ``float``, if the annotation is that, or an optional one, or a sequence of them."""
    annotation = argument.annotation
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    words = set(re.findall(r"\w+", text.lower())) - {"typing", "collections", "abc", "optional", "none"}
    words -= {"list", "tuple", "sequence"}
    return int if words == {"int"} else float if words == {"float"} else None


def _number_like(default: Any) -> type | None:
    if isinstance(default, list | tuple):
        kinds = set(map(_number_like, default))
        return kinds.pop() if len(kinds) == 1 else None
    return float if isinstance(default, float) else int if type(default) is int else None


def _canonical(value: Any, number: type | None, strict: bool) -> Any:
    """One form for equal values: whole numbers are ints unless ``number`` is float. ``strict`` refuses other types."""
    if isinstance(value, list | tuple):
        return [_canonical(item, number, strict) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bool | str) and not strict:
        return value
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or (isinstance(value, float) and math.isnan(value))
    ):
        raise ValueError("It must be a number." if strict else "It must be a number, a string, a boolean or a list.")
    is_whole = isinstance(value, int) or (value.is_integer() and abs(value) < 2**63)
    if strict and number is int and not is_whole:
        raise ValueError("It must be a whole number, as its annotation is int.")
    return int(value) if is_whole and number is not float else float(value) + 0.0
