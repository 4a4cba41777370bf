"""Decode a text file, and propose the separator between its columns."""

import re
from collections import Counter
from dataclasses import replace
from itertools import islice, takewhile

from charset_normalizer import from_bytes

from sure_dist.errors import InputError
from sure_dist.inputs.tables.cells import is_number, missing_marks
from sure_dist.inputs.tables.layout import HEAD
from sure_dist.inputs.tables.parsing import parse
from sure_dist.inputs.tables.table import Options, Table

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # With more to choose from, short files are garbled.
_SEPARATORS = "\t;|,"  # A tie goes to the earlier one: commas also occur inside numbers and names.
_DECIMAL_COMMA = re.compile(r"-?\d+(,\d+)?([eE][-+]?\d+)?")
_UNLIKE_TWO_INTEGERS = re.compile(r"[^,]*|.*,0\d+|-0,.*|.*[eE].*")  # No comma; 1,05; -0,5; an exponent.
_RECODE = "Save it as CSV in UTF-8 or as .xlsx or, in estimate, name its encoding with --encoding."
_COMMENT = re.compile(r"#( |$)")
_NOT_A_ROW = re.compile(r"\s*|sep=.|```\w*|(?=[-=+|:\s]*$).*[-=]{5}.*")  # Excel's hint, Markdown's fence, a rule.


def read_delimited(source: str, content: bytes, options: Options) -> Table:
    lines, encoding = _decode(source, content, options.encoding)
    lines = _without_preamble(lines, options)
    separator = options.sep or _separator(source, list(islice(lines.values(), HEAD)), options)
    if separator == " ":
        lines = {number: line.replace("\t", " ").strip() for number, line in lines.items()}
    return parse(source, lines, replace(options, sep=separator, encoding=encoding))


def _decode(source: str, content: bytes, encoding: str | None) -> tuple[dict[int, str], str]:
    """The lines that hold something, by number, and their encoding."""
    if encoding is None:
        # No text is too odd to be a table, and what is valid in UTF-8 is never meant as anything else.
        matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
        encoding = min((match.encoding for match in matches), key=_ENCODINGS.index, default="utf_8")
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise InputError(f"Cannot read {source} ({error}). {_RECODE}") from None
    if "\0" in text:
        raise InputError(f"{source} is not text in {encoding}: it holds zero bytes. {_RECODE}")
    lines = (text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text).split("\n")
    return {number: line for number, line in enumerate(lines, 1) if not _NOT_A_ROW.fullmatch(line)}, encoding


def _without_preamble(lines: dict[int, str], options: Options) -> dict[int, str]:
    """Less the lines to skip, or else the comments at the top. numpy.savetxt writes its header as the last of those."""
    skip, response = options.skip, (options.response or "").casefold()
    if skip is None:
        skip = max(takewhile(lambda number: _COMMENT.match(lines[number]), lines), default=0)
        names_response = response and not is_number(response) and response in lines.get(skip, "").casefold()
        if names_response and any(map(is_number, re.split(rf"[\s{_SEPARATORS}]", lines.get(skip + 1, "")))):
            skip -= 1
    if _COMMENT.match(lines.get(skip + 1, "")):
        lines[skip + 1] = lines[skip + 1][2:]
    return {number: line for number, line in lines.items() if number > skip}


def _separator(source: str, lines: list[str], options: Options) -> str:
    """The one that cuts most lines into the same number of cells. For a single column, any that the lines lack."""
    lines = [re.sub(r'"[^"]*"', "q", line).strip(" ") for line in lines]
    below = [line for line in lines[1:] if line.lower() not in missing_marks(options)]
    if below and all(map(_DECIMAL_COMMA.fullmatch, below)) and options.decimal != ".":
        if options.decimal or ("," not in lines[0] and not is_number(lines[0])):
            return ";"  # One column of numbers with decimal commas.
        numbers = [lines[0], *below]
        with_comma = next((line for line in numbers if "," in line), None)
        if with_comma and _DECIMAL_COMMA.fullmatch(lines[0]) and any(map(_UNLIKE_TWO_INTEGERS.fullmatch, numbers)):
            raise InputError(
                f"{source}: {with_comma[:60]} could be one number with a decimal comma, or two numbers. "
                "Add a first row with a name for each column or, in estimate, give --decimal , or --sep ,"
            )

    def agreement(separator: str | None) -> int:
        widths = Counter(len(line.split(separator)) for line in lines)
        return max((times for width, times in widths.items() if width > 1), default=0)

    best = max(_SEPARATORS, key=agreement)
    if 2 * agreement(best) < len(lines):
        return " " if 2 * sum(len(line.split()) > 1 for line in lines) > len(lines) else ";"
    # Spaces are the separator after all if they part numbers within cells, or if tabs only align the columns.
    crowded = 2 * sum(" " in line and any(map(_holds_numbers, line.split(best))) for line in lines) > len(lines)
    tabs = {line.rstrip().count("\t") for line in lines if "\t" in line and any(map(is_number, line.split()))}
    aligned = best == "\t" and len(tabs) > 1
    lead = agreement(None) - agreement(best)
    return " " if (crowded and lead >= 0) or (aligned and lead > 0) else best


def _holds_numbers(cell: str) -> bool:
    return len(cell.split()) > 1 and all(map(is_number, cell.split())) and not is_number(cell.strip())
