"""The limits on what a family is given, whether by a simulation or by a user's data."""

MAX_DRAWS = 10**6
MAX_DESIGN_VALUES = 10**8
MAX_SIGNAL_TO_NOISE = 1e12  # Beyond this, rounding in mean + noise swallows the noise.
