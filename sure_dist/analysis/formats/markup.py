"""Tables for a manuscript, in Markdown and in LaTeX. Whatever users have named things, it stays text."""

import math
import re
import textwrap
import unicodedata
from functools import lru_cache

from sure_dist.analysis.formats.layout import Entry, Layout
from sure_dist.analysis.results import printable

_PAGE_ROWS = 30  # With its head and foot, a table of so many fits a page of the article class at 12 points.
_FOOT_CHARACTERS = 75  # A line of so many fits that page's width.

# An underscore between two letters or digits never starts emphasis, so the usual names stay easy to read.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$^@]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})

_SYMBOLS = {
    "α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "varepsilon", "ζ": "zeta", "η": "eta", "θ": "theta",
    "ι": "iota", "κ": "kappa", "λ": "lambda", "μ": "mu", "µ": "mu", "ν": "nu", "ξ": "xi", "π": "pi", "ρ": "rho",
    "ς": "varsigma", "σ": "sigma", "τ": "tau", "υ": "upsilon", "φ": "varphi", "χ": "chi", "ψ": "psi", "ω": "omega",
    "Γ": "Gamma", "Δ": "Delta", "Θ": "Theta", "Λ": "Lambda", "Ξ": "Xi", "Π": "Pi", "Σ": "Sigma", "Φ": "Phi",
    "Ψ": "Psi", "Ω": "Omega", "∞": "infty", "≤": "leq", "≥": "geq", "≠": "neq", "±": "pm", "×": "times", "·": "cdot",
    "√": "surd",
}  # fmt: skip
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
# LaTeX's command for each of Unicode's combining accents.
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)


def as_markdown(layout: Layout) -> str:
    """A pipe table, and its caption and each footnote as a paragraph."""
    rows = [[*map(_markdown, labels), *map(str, entries)] for labels, entries in layout.rows]
    columns = []
    for column, right in zip(zip(map(_markdown, layout.header), *rows, strict=True), layout.to_right, strict=True):
        width = max(3, *map(len, column))
        texts = [text.rjust(width) if right else text.ljust(width) for text in column]
        columns.append([texts[0], "-" * (width - 1) + ":" if right else ":" + "-" * (width - 1), *texts[1:]])
    table = "".join(f"| {' | '.join(line)} |\n" for line in zip(*columns, strict=True))
    paragraphs = [f"{layout.comparison} {layout.caption}".strip(), *layout.footnotes.lines]
    return table + "".join(f"\n{_markdown(paragraph)}\n" for paragraph in paragraphs)


def as_latex(layout: Layout) -> str:
    """A ``tabular`` that needs only booktabs. The caption is a comment, for the author to place.

    LaTeX lets a long one run off the page, so that is cut into several, each with the head and the foot.
    """
    stubs, width = len(layout.stubs), len(layout.header)
    alignment = "".join("r" if right else "l" for right in layout.to_right)
    head = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
    if layout.across:
        head.append("& " * stubs + rf"\multicolumn{{{width - stubs}}}{{c}}{{{_latex(layout.across)}}} \\")
        head.append(rf"\cmidrule(l){{{stubs + 1}-{width}}}")
    head += [" & ".join(map(_latex_label, [*layout.stubs, *layout.heads])) + r" \\", r"\midrule"]
    rows = [" & ".join([*map(_latex_label, labels), *map(_entry, entries)]) + r" \\" for labels, entries in layout.rows]
    foot = [r"\bottomrule"]
    foot += [rf"\multicolumn{{{width}}}{{l}}{{\rlap{{\footnotesize {line}}}}} \\" for line in _foot_lines(layout)]
    foot.append("\\end{tabular}\n")

    count = max(1, math.ceil(len(rows) / _PAGE_ROWS))
    parts = [rows[i * len(rows) // count : (i + 1) * len(rows) // count] for i in range(count)]
    comment = f"% Needs \\usepackage{{booktabs}}. {_latex(layout.caption)}\n"
    if count > 1:
        comment += f"% Pages may break between these {count} parts, unless they are inside a table environment.\n"
    return comment + "\n\\bigskip\n".join("\n".join([*head, *part, *foot]) for part in parts)


def _foot_lines(layout: Layout) -> list[str]:
    lines = [_latex(layout.comparison)] if layout.comparison else []
    for letter, text in [*layout.footnotes.texts.items(), *(("", text) for text in layout.footnotes.unmarked)]:
        first, *rest = map(_latex, textwrap.wrap(printable(text), _FOOT_CHARACTERS, break_on_hyphens=False))
        lines += [_raised(letter) + first, *rest]
    return lines


def _raised(letters: str) -> str:
    return rf"\textsuperscript{{{letters}}}" if letters else ""


@lru_cache(maxsize=2**12)
def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text)).translate(_ENTITIES)


def _entry(entry: Entry) -> str:
    se = f" ({_number(entry.se)})" if entry.se else ""
    note = rf" {{\footnotesize [{entry.note}]}}" if entry.note else ""
    return _number(entry.estimate) + se + _raised(entry.marks) + note


def _number(text: str) -> str:
    """A rounded number with a true minus sign, ∞ and power of ten."""
    digits, _, exponent = re.sub("^-", "$-$", text).replace("inf", r"$\infty$").partition("e")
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
