"""Sentences that the commands and the report share. It imports nothing, so that every command still starts quickly."""


def cap_lines(capped: int) -> list[str]:
    """A line on the ``capped`` cells of a job with a target precision, if there are any."""
    cells = "cell" if capped == 1 else "cells"
    return [f"{capped:,} {cells} reached the cap on replications before the precision."] if capped else []
