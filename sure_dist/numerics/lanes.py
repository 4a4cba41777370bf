"""Vector values for kernels: ``WIDTH`` numbers that every operation handles at once.

A kernel reads like scalar code, and LLVM maps it to the vector instructions that the processor has. Nothing is left to
the auto-vectoriser, and every operation is exactly rounded, so results do not depend on the processor.

``Lanes`` hold float64, ``Words`` uint64 and a ``Mask`` booleans. Operators work between a vector and a vector or a
scalar. ``select``, ``fma``, ``sqrt``, ``floor``, ``copysign``, ``minimum`` and ``maximum`` take plain scalars too, so a
formula can be written once for both. None of this can be called from Python.

With AVX2 a vector fills four of the sixteen registers. So a hot loop should keep no more than three vectors alive, and
a long formula runs sooner as a few passes over an array in the cache than as one.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen, config

from sure_dist.numerics.vector_type import (
    FLOAT,
    INDEX,
    LANES,
    MASK,
    WIDTH,
    WORD,
    WORDS,
    Vector,
    call,
    common,
    convert,
    pieces,
    plain_store,
)

Lanes: TypeAlias = Any
Words: TypeAlias = Any
Mask: TypeAlias = Any

_CHOSEN_FEATURES = getattr(config, "CPU_FEATURES", None)
_FEATURES = codegen.get_host_cpu_features() if _CHOSEN_FEATURES is None else _CHOSEN_FEATURES
_AVX_512 = "+avx512f" in _FEATURES

PART = 8 if _AVX_512 else 4
PAIR = 2 * PART
"""The lanes in one register, and in two. No result may depend on them."""

intrinsic: Callable[[Any], Any] = extending.intrinsic  # To a type checker, its functions take any arguments.


def _elementwise(emit: Callable[..., Any], *kinds: Any) -> Any:
    """Type and lower a function of floats that is a vector if any of its arguments is."""
    target = common(*kinds) or types.float64

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(convert(context, builder, *pair, target) for pair in zip(values, kinds, strict=True)))

    return (target(*kinds), lower) if getattr(target, "element", target) == types.float64 else None


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, rounded once."""
    return _elementwise(lambda builder, *values: call(builder, "fma", *values), a, b, c)


@intrinsic
def sqrt(typing: Any, a: Any) -> Any:
    return _elementwise(lambda builder, value: call(builder, "sqrt", value), a)


@intrinsic
def floor(typing: Any, a: Any) -> Any:
    return _elementwise(lambda builder, value: call(builder, "floor", value), a)


@intrinsic
def copysign(typing: Any, size: Any, sign: Any) -> Any:
    return _elementwise(lambda builder, *values: call(builder, "copysign", *values), size, sign)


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
    target = common(chosen, other) or (condition.of(FLOAT) if isinstance(condition, Vector) else FLOAT)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values[1:], (chosen, other), strict=True)
        return builder.select(values[0], *(convert(context, builder, *pair, target) for pair in pairs))

    return target(condition, chosen, other), lower


@intrinsic
def polynomial(typing: Any, x: Any, coefficients: Any) -> Any:
    """The polynomial with a tuple of ``coefficients``, the constant term first.

    This is Horner's rule in x² for the even and the odd terms, which the processor can run side by side.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        terms = [convert(context, builder, c, coefficients.dtype, x) for c in cgutils.unpack_tuple(builder, values[1])]
        square = builder.fmul(values[0], values[0])
        for power in reversed(range(len(terms) - 2)):
            terms[power] = call(builder, "fma", terms[power + 2], square, terms[power])
        return call(builder, "fma", terms[1], values[0], terms[0])

    return x(x, coefficients), lower


@intrinsic
def splat(typing: Any, scalar: Any) -> Any:
    """``scalar`` in every lane: ``Lanes`` from a float, ``Words`` from an integer."""
    target = LANES if isinstance(scalar, types.Float) else WORDS
    return target(scalar), lambda context, builder, _, values: convert(context, builder, values[0], scalar, target)


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """The ``Words`` 0, 1, ..., WIDTH - 1."""
    return WORDS(), lambda *_: ir.Constant(WORDS.layout, list(range(WIDTH)))


@intrinsic
def reinterpret(typing: Any, vector: Any) -> Any:
    """The same bits as the other type: ``Words`` from ``Lanes``, or ``Lanes`` from ``Words``."""
    target = vector.of(WORD if vector.element == FLOAT else FLOAT)
    return target(vector), lambda context, builder, _, values: builder.bitcast(values[0], target.layout)


@intrinsic
def lane(typing: Any, vector: Any, number: Any) -> Any:
    """The scalar in one lane."""
    return vector.element(vector, types.intp), lambda context, builder, _, values: builder.extract_element(*values)


def _by_halves(builder: Any, combine: Callable[[Any, Any], Any], value: Any) -> Any:
    while value.type.count > 1:
        value = combine(*pieces(builder, value, value.type.count // 2))
    return builder.extract_element(value, INDEX(0))


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum over the lanes, by halves."""
    return types.float64(LANES), lambda context, builder, _, values: _by_halves(builder, builder.fadd, values[0])


@intrinsic
def least_lane(typing: Any, vector: Any) -> Any:
    """The least of the lanes, which must not be NaN."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _by_halves(builder, lambda x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y), values[0])

    return types.float64(LANES), lower


@intrinsic
def any_lane(typing: Any, mask: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call(builder, "vector.reduce.or", values[0], returns=ir.IntType(1))

    return types.boolean(MASK), lower


def _stored_in(array: Any) -> Vector:
    if array.layout != "C" or array.dtype not in (types.float64, types.uint64, types.int64):
        raise TypeError(f"vectors need a C-contiguous array of 64-bit numbers, not {array}")
    return LANES if array.dtype == types.float64 else WORDS


def _address(context: Any, builder: Any, kind: Any, layout: Any, array: Any, offset: Any) -> Any:
    # Vectors that leave the registers go to the stack, where they would straddle cache lines. llvmlite prints the
    # alignment only beside another attribute, and numba's functions never unwind.
    builder.function.attributes.add("nounwind")
    builder.function.attributes.alignstack = 64
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), layout.as_pointer())


def _load(array: Any, width: int) -> Any:
    kind = Vector(_stored_in(array).element, width)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, kind.layout, *values), align=8)

    return kind(array, types.intp), lower


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """``array.ravel()[offset : offset + WIDTH]``. Bounds are not checked."""
    return _load(array, WIDTH)


@intrinsic
def load_part(typing: Any, array: Any, offset: Any) -> Any:
    """``PART`` values, for a loop with too many vectors alive. They mix only with their like, and scalars."""
    return _load(array, PART)


@intrinsic
def load_pair(typing: Any, array: Any, offset: Any) -> Any:
    """``PAIR`` values, likewise."""
    return _load(array, PAIR)


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write ``vector`` to ``array.ravel()``, from ``offset``. Bounds are not checked."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        plain_store(builder, values[2], _address(context, builder, array, vector.layout, *values[:2]))

    return types.none(array, types.intp, Vector(_stored_in(array).element, vector.width)), lower


def _whole_or_masked(
    context: Any, builder: Any, count: Any, whole: Callable[[], Any], masked: Callable[..., Any]
) -> None:
    """Emit ``masked(the lanes below count)``, or ``whole()`` for a full vector where masks are slow."""
    numbers = ir.Constant(WORDS.layout, list(range(WIDTH)))

    def partly() -> None:
        masked(builder.icmp_signed("<", numbers, convert(context, builder, count, types.intp, WORDS)))

    if _AVX_512:
        return partly()
    with builder.if_else(builder.icmp_signed(">=", count, count.type(WIDTH)), likely=True) as (full, short):
        with full:
            whole()
        with short:
            partly()
    return None


@intrinsic
def load_first(typing: Any, array: Any, offset: Any, count: Any) -> Any:
    """Like ``load``, but reads no more than ``count`` values. The other lanes are zero."""
    kind = _stored_in(array)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, array, kind.layout, *values[:2])
        result, zeros = cgutils.alloca_once(builder, kind.layout), ir.Constant(kind.layout, None)

        def masked(mask: Any) -> None:
            operands = (address, INDEX(8), mask, zeros)
            builder.store(call(builder, "masked.load", *operands, returns=kind.layout, suffix=".p0"), result)

        _whole_or_masked(
            context, builder, values[2], lambda: builder.store(builder.load(address, align=8), result), masked
        )
        return builder.load(result)

    return kind(array, types.intp, types.intp), lower


@intrinsic
def store_first(typing: Any, array: Any, offset: Any, count: Any, vector: Any) -> Any:
    """Like ``store``, but writes no more than ``count`` values."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, array, vector.layout, *values[:2])

        def masked(mask: Any) -> None:
            call(builder, "masked.store", values[3], address, INDEX(8), mask, returns=ir.VoidType(), suffix=".p0")

        _whole_or_masked(context, builder, values[2], lambda: plain_store(builder, values[3], address), masked)

    return types.none(array, types.intp, types.intp, _stored_in(array)), lower


def _selected_first(context: Any, builder: Any, part: Any, bits: Any) -> Any:
    """The lanes of ``part`` whose ``bits`` are set, then others. AVX2 permutes by halves of a lane, from a table."""
    halves = ir.VectorType(INDEX, 2 * PART)
    orders = [sorted(range(2 * PART), key=lambda half: not chosen >> half // 2 & 1) for chosen in range(2**PART)]
    table = ir.Constant(ir.ArrayType(halves, len(orders)), [halves(order) for order in orders])
    table = context.insert_unique_const(builder.module, "selected_first", table)
    order, source = builder.load(builder.gep(table, [INDEX(0), bits]), align=4), builder.bitcast(part, halves)
    if "+avx2" in _FEATURES:  # LLVM does not see that the loop below is this one instruction.
        signature = ir.FunctionType(halves, [halves, halves])
        permute = cgutils.get_or_insert_function(builder.module, signature, "llvm.x86.avx2.permd")
        return builder.bitcast(builder.call(permute, [source, order]), part.type)
    result = ir.Constant(halves, ir.Undefined)
    for half in map(INDEX, range(2 * PART)):
        moved = builder.extract_element(source, builder.extract_element(order, half))
        result = builder.insert_element(result, moved, half)
    return builder.bitcast(result, part.type)


@intrinsic
def store_selected(typing: Any, array: Any, offset: Any, mask: Any, vector: Any) -> Any:
    """Write the lanes where ``mask`` is true one after another from ``offset``, and return how many they are.

    The rest of the ``WIDTH`` values from ``offset`` may be overwritten too.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count = ir.IntType(64)(0)
        for chosen, part in zip(*(pieces(builder, value, PART) for value in values[2:]), strict=True):
            address = _address(context, builder, array, part.type, values[0], builder.add(values[1], count))
            bits = builder.zext(builder.bitcast(chosen, ir.IntType(PART)), count.type)
            if _AVX_512:  # AMD's processors are slow to compress into memory, or into a register of zeros.
                packed = call(builder, "experimental.vector.compress", part, chosen, part)
            else:
                packed = _selected_first(context, builder, part, bits)
            builder.store(packed, address, align=8)
            count = builder.add(count, builder.ctpop(bits))
        return count

    return types.int64(array, types.intp, MASK, _stored_in(array)), lower


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Ask for ``array.ravel()[offset]`` in the second-level cache. That is only a hint, so any offset is safe."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        read, locality, data = map(INDEX, (0, 2, 1))
        layout = ir.FunctionType(ir.VoidType(), [address.type, INDEX, INDEX, INDEX])
        function = cgutils.get_or_insert_function(builder.module, layout, "llvm.prefetch.p0")
        builder.call(function, [address, read, locality, data])

    return types.none(array, types.intp), lower
