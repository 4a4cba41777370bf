"""The fingerprint of code follows its meaning, and nothing else."""

import ast
from pathlib import Path

import sure_dist
from sure_dist.plugins.identity import fingerprint

SOURCE = r"""
import numpy as np
from . import other as o

class A(B, flag=True):
    x: int = 0x10

    async def f(self, a, /, b=None, *c, d=1e3, **e) -> "A":
        try:
            with a as (g, h):
                yield [i async for i in b if i][1:, ...], {**e, None: 2j}, u"é\N{MELTING FACE}", b"b"
        except* ValueError:
            pass
        match d:
            case [None, *rest] | {"k": A(x=1), **rest}:
                return lambda: f"a" "b{a!r:>{b}}" f"{c = }{d:}{e:{a}.{b}f}" ""
"""


def code(source):
    return fingerprint("mine.py", source.encode())


def test_the_fingerprint_is_the_same_in_every_version_of_python():
    assert code(SOURCE) == "c06b7ffae356866bd0d90987d99d13d127ae9b5c4b9c03f99dfacd52000fe0c6"


def test_comments_docstrings_and_layout_do_not_count():
    plain = "def f(x):\n    return g(x, 'a', 1000)\nclass A:\n    pass\n"
    edited = (
        '"""Mine."""\r\ndef f( x ):  # Why.\r\n\t"""What."""\r\n\treturn (g(x,\r\n "a", 1_000,))\r\nclass A: "Doc."'
    )
    assert code(plain) == code(edited)
    for path in sorted(Path(sure_dist.__file__).parent.glob("engine/*.py")):
        source = path.read_text("utf-8")
        assert code(source) == code(ast.unparse(ast.parse(source))), path


def test_whatever_can_change_a_value_counts():
    values = ["1", "1.0", "True", "'1'", "b'1'", "None", "0", "''", "()", "[]", "[[]]", "[[], []]", "[[[]]]", "-1"]
    values += ["a - b", "b - a", "(a - b) - c", "a - (b - c)", "a[1:]", "a[:1]", "f(a=1)", "f(a, 1)", "f'{a}'"]
    values += ["f'{a} '", "f'{a!r}'", "{**a}", "{a: a}", "'# a'", "'# b'", "+".join("1" * 900), "0x" + "f" * 5000]
    sources = [f"x = {value}" for value in values] + ["if a:\n b\n c", "if a:\n b\nc", "if a:\n b\nelse:\n c"]
    assert len(set(map(code, sources))) == len(sources)


def test_data_and_broken_code_count_byte_for_byte():
    assert fingerprint("a.csv", b"1 # a") != fingerprint("a.csv", b"1 # b")
    assert code("def (: # a") != code("def (: # b")
