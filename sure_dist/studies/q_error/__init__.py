"""Excess optimism beyond squared error: generalised linear models judged by Efron's Q measures."""
