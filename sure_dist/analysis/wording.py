"""Text that the commands and the report share. It imports nothing heavy, so that every command still starts quickly."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def without_escapes(text: str) -> str:
    """Spell out, as JSON does, the characters that could command a terminal. Tabs and line ends stay."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def cap_lines(capped: int) -> list[str]:
    """A line on the ``capped`` cells of a job with a target precision, if there are any."""
    cells = "cell" if capped == 1 else "cells"
    return [f"{capped:,} {cells} reached the cap on replications before the precision."] if capped else []
