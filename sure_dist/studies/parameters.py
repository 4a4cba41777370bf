"""The declaration of a study's parameters, and the types that they share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError

from sure_dist.errors import InputError
from sure_dist.inputs.names import choose

Cell: TypeAlias = Mapping[str, Any]
"""Every parameter of a study at one point of the sweep, validated, with defaults filled in."""

REQUIRED: Any = ...


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def whole(least: int, most: int | None = None) -> Any:
    """An integer in a closed range. 2.0 counts as 2."""
    return Annotated[int, Field(strict=True, ge=least, le=most), BeforeValidator(_whole)]


def number(**bounds: Any) -> Any:
    """A finite float, with any of the bounds ``gt``, ``ge``, ``lt`` and ``le``. Adding 0.0 turns −0.0 into 0.0."""
    return Annotated[float, Field(strict=True, allow_inf_nan=False, **bounds), AfterValidator(lambda x: x + 0.0)]


def one_of(names: Iterable[str], kind: str) -> Any:
    """One of ``names``, in any letter case."""
    valid = tuple(names)
    return Annotated[TEXT, AfterValidator(lambda name: choose(name, valid, kind))]


TEXT: Any = Annotated[str, Field(strict=True, min_length=1)]


@dataclass(frozen=True)
class Parameter:
    """``kind`` is a type for pydantic. A ``default`` of None means that the parameter may be absent.

    The ``data`` parameters alone key the data stream, so cells that differ only in the others see the same data.
    """

    kind: Any
    description: str
    default: Any = REQUIRED
    data: bool = True

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.kind)

    @property
    def integer(self) -> bool:
        """Whether ranges for this parameter are rounded."""
        return getattr(self.kind, "__origin__", self.kind) is int

    def convert(self, value: Any) -> Any:
        """``value`` in its one canonical form, or an ``InputError`` that says what was expected."""
        try:
            return self._adapter.validate_python(value)
        except ValidationError as error:
            first = error.errors()[0]
            if cause := first.get("ctx", {}).get("error"):
                raise InputError(str(cause)) from None
            raise InputError(first["msg"].replace("Input should", "It must", 1) + ".") from None
