"""The numba type behind ``lanes``: an LLVM vector, with Python's operators."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16


INDEX = ir.IntType(32)
FLOAT, WORD, FLAG = types.float64, types.uint64, types.boolean
_ELEMENTS = {FLOAT: ir.DoubleType(), WORD: ir.IntType(64), FLAG: ir.IntType(1)}


class Vector(types.Type):
    def __init__(self, element: Any, width: int = WIDTH) -> None:
        self.element, self.width = element, width
        super().__init__(f"Vector({element}, {width})")

    def of(self, element: Any) -> "Vector":
        return Vector(element, self.width)

    @property
    def layout(self) -> Any:
        return ir.VectorType(_ELEMENTS[self.element], self.width)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, kind.layout)


LANES, WORDS, MASK = map(Vector, _ELEMENTS)


def common(*kinds: Any) -> Vector | None:
    """The one vector type among ``kinds``, if all the others are scalars."""
    vectors = {kind for kind in kinds if not isinstance(kind, types.Number | types.Boolean)}
    return vector if len(vectors) == 1 and isinstance(vector := vectors.pop(), Vector) else None


def convert(context: Any, builder: Any, value: Any, kind: Any, target: Any) -> Any:
    """``value`` as the type ``target``; a scalar goes into every lane."""
    if kind == target or not isinstance(target, Vector):
        return context.cast(builder, value, kind, target)
    empty = ir.Constant(target.layout, ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, target.element), INDEX(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(INDEX, target.width), None))


def pieces(builder: Any, value: Any, width: int) -> list[Any]:
    """The vector ``value``, cut into vectors of ``width`` lanes."""
    places = (list(range(at, at + width)) for at in range(0, value.type.count, width))
    return [builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(INDEX, width), piece)) for piece in places]


def call(builder: Any, name: str, *values: Any, returns: Any = None, suffix: str = "") -> Any:
    """Call the LLVM intrinsic ``name``, for the type that it returns or else that of the first value."""
    layout = returns if isinstance(returns, ir.VectorType) else values[0].type
    vector = isinstance(layout, ir.VectorType)
    overload = f"v{layout.count}{layout.element.intrinsic_name}" if vector else layout.intrinsic_name
    signature = ir.FunctionType(returns or layout, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{overload}{suffix}")
    return builder.call(function, values)


class _VolatileStore(ir.StoreInstr):
    def descr(self, text: list[str]) -> None:
        super().descr(text)
        text[-1] = text[-1].replace("store", "store volatile", 1)


def plain_store(builder: Any, value: Any, address: Any) -> None:
    """A store that LLVM leaves alone. It would mask one that updates some lanes, which is slow on AMD's processors."""
    builder.store(value, address, align=8).__class__ = _VolatileStore


def _operator(function: Any, elements: tuple[Any, ...], emit: Callable[..., Any], result: Any = None) -> None:
    """Define a binary operator between vectors of ``elements`` and vectors or scalars."""

    def result_type(left: Any, right: Any) -> Vector | None:
        kind = common(left, right)
        return kind.of(result or kind.element) if kind and kind.element in elements else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind: Any = common(*signature.args)
        operands = (convert(context, builder, *pair, kind) for pair in zip(values, signature.args, strict=True))
        return emit(builder, kind.element == FLOAT, *operands)

    type_callable(function)(lambda context: result_type)
    lower_builtin(function, Vector, Vector)(lower)
    for scalar in (types.Number, types.Boolean):
        lower_builtin(function, Vector, scalar)(lower)
        lower_builtin(function, scalar, Vector)(lower)


def _arithmetic(name: str, elements: tuple[Any, ...], on_floats: str, on_bits: str) -> None:
    def emit(builder: Any, floats: bool, left: Any, right: Any) -> Any:
        return getattr(builder, on_floats if floats else on_bits)(left, right)

    for spelling in (f"__{name}__", f"__i{name}__"):
        _operator(getattr(operator, spelling), elements, emit)


def _comparison(name: str, symbol: str) -> None:
    def emit(builder: Any, floats: bool, left: Any, right: Any) -> Any:
        on_floats = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        return (on_floats if floats else builder.icmp_unsigned)(symbol, left, right)

    _operator(getattr(operator, name), (FLOAT, WORD), emit, FLAG)


def _unary(function: Any, element: Any, emit: Callable[[Any, Any], Any]) -> None:
    type_callable(function)(lambda context: lambda value: value if getattr(value, "element", None) == element else None)
    lower_builtin(function, Vector)(lambda context, builder, signature, values: emit(builder, values[0]))


for _name in ("add", "sub", "mul"):
    _arithmetic(_name, (FLOAT, WORD), f"f{_name}", _name)
_arithmetic("truediv", (FLOAT,), "fdiv", "")
for _name, _method in {"and": "and_", "or": "or_", "xor": "xor", "lshift": "shl", "rshift": "lshr"}.items():
    _arithmetic(_name, (WORD, FLAG), "", _method)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _comparison(_name, _symbol)
_unary(operator.neg, FLOAT, lambda builder, value: builder.fneg(value))
_unary(abs, FLOAT, lambda builder, value: call(builder, "fabs", value))
_unary(operator.invert, FLAG, lambda builder, value: builder.not_(value))
