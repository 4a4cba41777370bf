"""Arithmetic in job files. The text is parsed and walked, never run."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from sure_dist.errors import InputError

_BINARY: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
}
_UNARY: dict[type, Callable[[float], float]] = {ast.USub: operator.neg, ast.UAdd: operator.pos}
_FUNCTIONS: dict[str, Callable[[float], float]] = {
    "sqrt": math.sqrt,
    "log": math.log,
    "exp": math.exp,
    "floor": math.floor,
    "ceil": math.ceil,
    "abs": abs,
}
_MAX_LENGTH = 300

Evaluate = Callable[[Mapping[str, Any]], float]


class Formula:
    """``text`` is the formula with its spacing normalised, and ``names`` are the keys that it uses."""

    def __init__(self, source: Any) -> None:
        if not isinstance(source, str) or len(source) > _MAX_LENGTH:
            raise InputError(f'A formula is text of up to {_MAX_LENGTH} characters, such as "2 * n ** -0.5".')
        try:
            tree = ast.parse(source.strip(), mode="eval").body
        except (SyntaxError, ValueError):
            raise InputError('It is not arithmetic. Write something like "2 * n ** -0.5".') from None
        self.names: set[str] = set()
        self._evaluate = self._compile(tree)
        self.text = ast.unparse(tree)

    def __call__(self, values: Mapping[str, Any]) -> float:
        try:
            result = self._evaluate(values)
        except (ArithmeticError, ValueError):
            result = math.nan
        if not math.isfinite(result):
            given = ", ".join(f"{name} = {values[name]}" for name in sorted(self.names))
            raise InputError(
                f"It has no finite value{' at ' + given if given else ''}. Change it, or exclude that cell."
            )
        return result

    def _compile(self, node: ast.expr) -> Evaluate:
        match node:
            case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
                return lambda values: float(number)
            case ast.Name(id=name):
                self.names.add(name)
                return lambda values: float(values[name])
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _UNARY:
                return self._apply(_UNARY[type(sign)], operand)
            case ast.BinOp(left=left, op=symbol, right=right) if type(symbol) in _BINARY:
                return self._apply(_BINARY[type(symbol)], left, right)
            case ast.Call(func=ast.Name(id=function), args=[argument], keywords=[]) if function in _FUNCTIONS:
                return self._apply(_FUNCTIONS[function], argument)
        raise InputError(
            f"{ast.unparse(node)} is not allowed. Use numbers, other keys, + - * / // % and ** (for powers), "
            f"and the functions {', '.join(_FUNCTIONS)}."
        )

    def _apply(self, function: Callable[..., float], *nodes: ast.expr) -> Evaluate:
        operands = [self._compile(node) for node in nodes]
        return lambda values: float(function(*(operand(values) for operand in operands)))
