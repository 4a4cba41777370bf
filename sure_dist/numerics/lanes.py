"""Vector values for kernels: ``WIDTH`` numbers that every operation handles at once.

A kernel reads like scalar code, and LLVM maps it to the vector instructions that the processor has. Nothing is left to
the auto-vectoriser, and every operation is exactly rounded, so results do not depend on the processor.

``Lanes`` hold float64, ``Words`` uint64 and a ``Mask`` booleans. Operators work between a vector and a vector or a
scalar. ``select``, ``fma``, ``sqrt``, ``floor``, ``copysign``, ``minimum`` and ``maximum`` take plain scalars too, so a
formula can be written once for both. None of this can be called from Python.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16

Lanes: TypeAlias = Any
Words: TypeAlias = Any
Mask: TypeAlias = Any

intrinsic: Callable[[Any], Any] = extending.intrinsic  # To a type checker, its functions take any arguments.

_ELEMENTS = {types.float64: ir.DoubleType(), types.uint64: ir.IntType(64), types.boolean: ir.IntType(1)}
_INDEX = ir.IntType(32)


class _Vector(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"Vector({element})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, _layout(kind))


_LANES, _WORDS, _MASK = map(_Vector, _ELEMENTS)


def _layout(kind: _Vector) -> Any:
    return ir.VectorType(_ELEMENTS[kind.element], WIDTH)


def _common(*kinds: Any) -> _Vector | None:
    """The one vector type among ``kinds``, if all the others are scalars."""
    vectors = {kind for kind in kinds if not isinstance(kind, types.Number | types.Boolean)}
    return vector if len(vectors) == 1 and isinstance(vector := vectors.pop(), _Vector) else None


def _convert(context: Any, builder: Any, value: Any, kind: Any, target: Any) -> Any:
    """``value`` as the type ``target``; a scalar goes into every lane."""
    if kind == target or not isinstance(target, _Vector):
        return context.cast(builder, value, kind, target)
    empty = ir.Constant(_layout(target), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, target.element), _INDEX(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INDEX, WIDTH), None))


def _call(builder: Any, name: str, *values: Any, returns: Any = None) -> Any:
    """Call the LLVM intrinsic ``name`` that suits the type of the first value."""
    layout = values[0].type
    vector = isinstance(layout, ir.VectorType)
    suffix = f"v{WIDTH}{layout.element.intrinsic_name}" if vector else layout.intrinsic_name
    signature = ir.FunctionType(returns or layout, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}"), values)


def _operator(function: Any, kinds: tuple[_Vector, ...], emit: Callable[..., Any], result: Any = None) -> None:
    """Define a binary operator between vectors of ``kinds`` and vectors or scalars."""

    @type_callable(function)
    def infer(context: Any) -> Any:
        return lambda left, right: (result or kind) if (kind := _common(left, right)) in kinds else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = _common(*signature.args)
        operands = (_convert(context, builder, *pair, kind) for pair in zip(values, signature.args, strict=True))
        return emit(builder, kind == _LANES, *operands)

    lower_builtin(function, _Vector, _Vector)(lower)
    for scalar in (types.Number, types.Boolean):
        lower_builtin(function, _Vector, scalar)(lower)
        lower_builtin(function, scalar, _Vector)(lower)


def _arithmetic(name: str, kinds: tuple[_Vector, ...], on_floats: str, on_bits: str) -> None:
    def emit(builder: Any, floats: bool, left: Any, right: Any) -> Any:
        return getattr(builder, on_floats if floats else on_bits)(left, right)

    for spelling in (f"__{name}__", f"__i{name}__"):
        _operator(getattr(operator, spelling), kinds, emit)


def _comparison(name: str, symbol: str) -> None:
    def emit(builder: Any, floats: bool, left: Any, right: Any) -> Any:
        on_floats = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        return (on_floats if floats else builder.icmp_unsigned)(symbol, left, right)

    _operator(getattr(operator, name), (_LANES, _WORDS), emit, _MASK)


def _unary(function: Any, kind: _Vector, emit: Callable[[Any, Any], Any]) -> None:
    type_callable(function)(lambda context: lambda value: kind if value == kind else None)
    lower_builtin(function, kind)(lambda context, builder, signature, values: emit(builder, values[0]))


for _name in ("add", "sub", "mul"):
    _arithmetic(_name, (_LANES, _WORDS), f"f{_name}", _name)
_arithmetic("truediv", (_LANES,), "fdiv", "")
for _name, _method in {"and": "and_", "or": "or_", "xor": "xor", "lshift": "shl", "rshift": "lshr"}.items():
    _arithmetic(_name, (_WORDS, _MASK), "", _method)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _comparison(_name, _symbol)
_unary(operator.neg, _LANES, lambda builder, value: builder.fneg(value))
_unary(abs, _LANES, lambda builder, value: _call(builder, "fabs", value))
_unary(operator.invert, _MASK, lambda builder, value: builder.not_(value))


def _elementwise(emit: Callable[..., Any], *kinds: Any) -> Any:
    """Type and lower a function of floats that is a vector if any of its arguments is."""
    target = _common(*kinds) or types.float64

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_convert(context, builder, *pair, target) for pair in zip(values, kinds, strict=True)))

    return (target(*kinds), lower) if target in (_LANES, types.float64) else None


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, rounded once."""
    return _elementwise(lambda builder, *values: _call(builder, "fma", *values), a, b, c)


@intrinsic
def sqrt(typing: Any, a: Any) -> Any:
    return _elementwise(lambda builder, value: _call(builder, "sqrt", value), a)


@intrinsic
def floor(typing: Any, a: Any) -> Any:
    return _elementwise(lambda builder, value: _call(builder, "floor", value), a)


@intrinsic
def copysign(typing: Any, size: Any, sign: Any) -> Any:
    return _elementwise(lambda builder, *values: _call(builder, "copysign", *values), size, sign)


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """``a if a < b else b``, so ``b`` where either is NaN."""
    return _elementwise(lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y), a, b)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """``a if a > b else b``, so ``b`` where either is NaN."""
    return _elementwise(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y), a, b)


@intrinsic
def select(typing: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """``chosen if condition else other``, without a branch."""
    target = _common(chosen, other) or (_LANES if condition == _MASK else types.float64)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values[1:], (chosen, other), strict=True)
        return builder.select(values[0], *(_convert(context, builder, *pair, target) for pair in pairs))

    return target(condition, chosen, other), lower


@intrinsic
def splat(typing: Any, scalar: Any) -> Any:
    """``scalar`` in every lane: ``Lanes`` from a float, ``Words`` from an integer."""
    target = _LANES if isinstance(scalar, types.Float) else _WORDS
    return target(scalar), lambda context, builder, _, values: _convert(context, builder, values[0], scalar, target)


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """The ``Words`` 0, 1, ..., WIDTH - 1."""
    return _WORDS(), lambda *_: ir.Constant(_layout(_WORDS), list(range(WIDTH)))


@intrinsic
def reinterpret(typing: Any, vector: Any) -> Any:
    """The same bits as the other type: ``Words`` from ``Lanes``, or ``Lanes`` from ``Words``."""
    target = _WORDS if vector == _LANES else _LANES
    return target(vector), lambda context, builder, _, values: builder.bitcast(values[0], _layout(target))


@intrinsic
def any_lane(typing: Any, mask: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, "vector.reduce.or", values[0], returns=ir.IntType(1))

    return types.boolean(_MASK), lower


@intrinsic
def lane(typing: Any, vector: Any, number: Any) -> Any:
    """The scalar in one lane."""
    return vector.element(vector, types.intp), lambda context, builder, _, values: builder.extract_element(*values)


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum over the lanes, by halves."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, half = values[0], WIDTH // 2
        while half:
            halves = [ir.Constant(ir.VectorType(_INDEX, half), list(range(at, at + half))) for at in (0, half)]
            value = builder.fadd(*(builder.shuffle_vector(value, value, indices) for indices in halves))
            half //= 2
        return builder.extract_element(value, _INDEX(0))

    return types.float64(_LANES), lower


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), _layout(_stored_in(kind)).as_pointer())


def _stored_in(array: Any) -> _Vector:
    if array.layout != "C" or array.dtype not in (types.float64, types.uint64, types.int64):
        raise TypeError(f"vectors need a C-contiguous array of 64-bit numbers, not {array}")
    return _LANES if array.dtype == types.float64 else _WORDS


def _first(context: Any, builder: Any, count: Any) -> Any:
    """The mask of the lanes below ``count``."""
    numbers = ir.Constant(_layout(_WORDS), list(range(WIDTH)))
    return builder.icmp_signed("<", numbers, _convert(context, builder, count, types.intp, _WORDS))


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """``array.ravel()[offset : offset + WIDTH]``. Bounds are not checked."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=8)

    return _stored_in(array)(array, types.intp), lower


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """``array.ravel()[offset : offset + WIDTH] = vector``. Bounds are not checked."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=8)

    return types.none(array, types.intp, _stored_in(array)), lower


@intrinsic
def load_first(typing: Any, array: Any, offset: Any, count: Any) -> Any:
    """Like ``load``, but reads no more than ``count`` values. The other lanes are zero."""
    kind = _stored_in(array)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, zeros = _address(context, builder, array, *values[:2]), ir.Constant(_layout(kind), None)
        operands = [address, _INDEX(8), _first(context, builder, values[2]), zeros]
        return _masked(builder, "load", zeros.type, zeros.type, operands)

    return kind(array, types.intp, types.intp), lower


@intrinsic
def store_first(typing: Any, array: Any, offset: Any, count: Any, vector: Any) -> Any:
    """Like ``store``, but writes no more than ``count`` values."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, array, *values[:2])
        operands = [values[3], address, _INDEX(8), _first(context, builder, values[2])]
        _masked(builder, "store", values[3].type, ir.VoidType(), operands)

    return types.none(array, types.intp, types.intp, _stored_in(array)), lower


def _masked(builder: Any, action: str, layout: Any, returns: Any, operands: list[Any]) -> Any:
    name = f"llvm.masked.{action}.v{WIDTH}{layout.element.intrinsic_name}.p0"
    signature = ir.FunctionType(returns, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


@intrinsic
def polynomial(typing: Any, x: Any, coefficients: Any) -> Any:
    """The polynomial with a tuple of ``coefficients``, the constant term first, by Horner's rule."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        terms = [_convert(context, builder, c, coefficients.dtype, x) for c in cgutils.unpack_tuple(builder, values[1])]
        value = terms.pop()
        for term in reversed(terms):
            value = _call(builder, "fma", value, values[0], term)
        return value

    return x(x, coefficients), lower


@intrinsic
def store_selected(typing: Any, array: Any, offset: Any, mask: Any, vector: Any) -> Any:
    """Write the lanes where ``mask`` is true one after another from ``offset``, and return how many they are."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, array, *values[:2])
        _call(builder, "masked.compressstore", values[3], address, values[2], returns=ir.VoidType())
        return builder.zext(builder.ctpop(builder.bitcast(values[2], ir.IntType(WIDTH))), ir.IntType(64))

    return types.int64(array, types.intp, _MASK, _stored_in(array)), lower
