"""The errors that sure-dist reports to its users without a traceback."""


class SureDistError(Exception):
    """Something went wrong that the message explains in full. Commands exit 1."""


class InputError(SureDistError, ValueError):
    """Bad input: the message names the cause and the cure. Commands exit 2."""


class ParameterError(InputError):
    """Values that have no meaning together. ``keys`` names the parameters at fault."""

    def __init__(self, message: str, *keys: str) -> None:
        super().__init__(message)
        self.keys = keys
