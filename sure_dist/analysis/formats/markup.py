"""Tables for a manuscript, in Markdown and in LaTeX. Whatever users have named things, it stays text."""

import re
import unicodedata
from functools import lru_cache

from sure_dist.analysis.formats.layout import Entry, Layout
from sure_dist.analysis.results import printable

# An underscore between two letters or digits never starts emphasis, so the usual names stay easy to read.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$^@]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})

_GREEK = "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma tau"
_SYMBOLS = (
    dict(zip("αβγδεζηθικλμνξοπρςστυφχψω", f"{_GREEK} upsilon varphi chi psi omega".split(), strict=True))
    | dict(
        zip(
            "ΓΔΘΛΞΠΣΦΨΩ", ["Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Phi", "Psi", "Omega"], strict=True
        )
    )
    | {"∞": "infty", "≤": "leq", "≥": "geq", "≠": "neq", "±": "pm", "×": "times", "·": "cdot", "√": "surd", "µ": "mu"}
)
_LATEX = (
    {symbol: f"$\\{name}$" for symbol, name in _SYMBOLS.items()}
    | {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*-'"}  # No optional argument to \\, and no ligature.
    | {digit: f"$^{i}$" for i, digit in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
    | {digit: f"$_{i}$" for i, digit in enumerate("₀₁₂₃₄₅₆₇₈₉")}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
    | {"ο": "$o$", "−": "$-$", "–": "--", "—": "---", "ß": r"\ss{}", "ø": r"\o{}", "æ": r"\ae{}", "ł": r"\l{}"}
)
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)


def as_markdown(layout: Layout) -> str:
    """A pipe table, and its caption as a paragraph."""
    rows = [[*map(_markdown, labels), *map(str, entries)] for labels, entries in layout.rows]
    columns = []
    for column, right in zip(zip(map(_markdown, layout.header), *rows, strict=True), layout.to_right, strict=True):
        width = max(3, *map(len, column))
        texts = [text.rjust(width) if right else text.ljust(width) for text in column]
        columns.append([texts[0], "-" * (width - 1) + ":" if right else ":" + "-" * (width - 1), *texts[1:]])
    table = "".join(f"| {' | '.join(line)} |\n" for line in zip(*columns, strict=True))
    return f"{table}\n{_markdown(f'{layout.comparison} {layout.caption}'.strip())}\n"


def as_latex(layout: Layout) -> str:
    """A ``tabular`` that needs only booktabs. The caption is a comment, for the author to place."""
    stubs, width = len(layout.stubs), len(layout.header)
    lines = [f"% Needs \\usepackage{{booktabs}}. {_latex(layout.caption)}"]
    lines += [f"\\begin{{tabular}}{{{''.join('lr'[right] for right in layout.to_right)}}}", r"\toprule"]
    if layout.across:
        lines.append("& " * stubs + rf"\multicolumn{{{width - stubs}}}{{c}}{{{_latex(layout.across)}}} \\")
        lines.append(rf"\cmidrule(l){{{stubs + 1}-{width}}}")
    lines += [" & ".join(map(_latex_label, [*layout.stubs, *layout.heads])) + r" \\", r"\midrule"]
    lines += [
        " & ".join([*map(_latex_label, labels), *map(_entry, entries)]) + r" \\" for labels, entries in layout.rows
    ]
    lines.append(r"\bottomrule")
    if layout.comparison:
        lines.append(rf"\multicolumn{{{width}}}{{l}}{{\rlap{{\footnotesize {_latex(layout.comparison)}}}}} \\")
    return "\n".join([*lines, r"\end{tabular}", ""])


@lru_cache(maxsize=2**12)
def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text)).translate(_ENTITIES)


def _entry(entry: Entry) -> str:
    numbers = _number(entry.estimate) + f" ({_number(entry.se)})" * bool(entry.se)
    return numbers + rf" {{\footnotesize [{entry.note}]}}" * bool(entry.note)


def _number(text: str) -> str:
    digits, _, exponent = text.replace("inf", r"$\infty$").replace("-", "$-$", text.startswith("-")).partition("e")
    return digits + rf"${{}}\times 10^{{{int(exponent)}}}$" if exponent else digits


@lru_cache(maxsize=2**12)
def _latex_label(text: str) -> str:
    return _number(text) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?(e[-+][0-9]+)?", text) else _latex(text)


def _latex(text: str) -> str:
    return "".join(map(_character, unicodedata.normalize("NFC", printable(text))))


def _character(character: str) -> str:
    """One that pdfLaTeX's standard fonts lack is named by its code point, so that the table always compiles."""
    if character in _LATEX or character.isascii():
        return _LATEX.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"{{[U+{ord(character):04X}]}}"
